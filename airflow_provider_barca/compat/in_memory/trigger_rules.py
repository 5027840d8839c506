"""Airflow's trigger rules. Its own code for them needs the database."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from airflow_provider_barca.compat.in_memory.records import FINISHED, Instance
from airflow_provider_barca.errors import BarcaError

READY = "ready"


def judge(rule: str, upstream: Sequence[Instance]) -> str | None:
    """Give `READY`, the state that the task gets without running, or None if it must wait."""
    if not upstream or rule == "always":
        return READY
    count = Counter(ti.state for ti in upstream)
    succeeded = count["success"]
    skipped = count["skipped"]
    failed = count["failed"] + count["upstream_failed"]
    is_all_skipped = skipped == len(upstream)

    def when_done(verdict: str) -> str | None:
        return verdict if all(state in FINISHED for state in count) else None

    match rule:
        case "all_success":
            return "upstream_failed" if failed else "skipped" if skipped else when_done(READY)
        case "all_failed":
            return "skipped" if succeeded or skipped else when_done(READY)
        case "all_skipped":
            return "skipped" if succeeded or failed else when_done(READY)
        case "all_done":
            return when_done(READY)
        case "all_done_min_one_success":
            return "skipped" if skipped else when_done(READY if succeeded else "upstream_failed")
        case "all_done_setup_success":
            setups = {ti.state for ti in upstream if ti.task.is_setup}
            if not setups or "success" in setups:
                return when_done(READY)
            return when_done("skipped" if setups == {"skipped"} else "upstream_failed")
        case "one_success":
            return READY if succeeded else when_done("skipped" if is_all_skipped else "upstream_failed")
        case "one_failed":
            return READY if failed else when_done("skipped")
        case "one_done":
            return READY if succeeded or count["failed"] else when_done("skipped")
        case "none_failed":
            return "upstream_failed" if failed else when_done(READY)
        case "none_failed_min_one_success":
            if failed:
                return "upstream_failed"
            return when_done(READY if succeeded else "skipped" if is_all_skipped else "upstream_failed")
        case "none_skipped":
            return "skipped" if skipped else when_done(READY)
    raise BarcaError(f"The trigger rule {rule} needs a real scheduler. Use `airflow dags test`.")
