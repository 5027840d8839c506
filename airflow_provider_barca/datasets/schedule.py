"""What a Dag's schedule says about a run: which Assets start it, and which tick its data belongs to."""

from __future__ import annotations

import datetime as dt
from typing import Any

from airflow_provider_barca.compat.internals import cron_tick, previous_run
from airflow_provider_barca.store.rank import INSTANT, in_utc, now

_WITHOUT_TICKS = {
    "NullTimetable",
    "OnceTimetable",
    "ContinuousTimetable",
    "AssetTriggeredTimetable",
    "PartitionedAssetTimetable",
    "PartitionedAtRuntime",
}
_ON_A_TICK = ("scheduled", "backfill")
_RUNS_ASKED = 50


def scheduled_assets(dag: Any) -> list[Any]:
    def leaves(condition: Any) -> list[Any]:
        parts = getattr(condition, "objects", None)
        return [leaf for part in parts for leaf in leaves(part)] if parts else [condition]

    return leaves(getattr(dag.timetable, "asset_condition", None))


def runs_at_most_daily(dag: Any) -> bool:
    if not (clock := _clock_of(dag)):
        return True
    if len(crons := _crons_of(clock)) == 1:
        from croniter import croniter  # type: ignore[import-untyped, unused-ignore]

        minutes, hours, *others = croniter.expand(crons[0][0])[0]
        return all(len(values) == 1 and values != ["*"] for values in [minutes, hours, *others[3:4]])
    moment = now()
    return bool(delta := _setting(clock, "delta")) and moment + delta >= moment + dt.timedelta(days=1)


def data_time(dag: Any, dag_run: Any) -> dt.datetime:
    """The time of the run's data, or with no timetable that of its trigger. It is never after the trigger."""
    dated = _clock_of(dag) and (dag_run.partition_date or dag_run.data_interval_end or dag_run.logical_date)
    return min(in_utc(dated or dag_run.run_after), in_utc(dag_run.run_after), now())


def last_tick(dag: Any, dag_run: Any) -> dt.datetime | None:
    """The schedule's last tick at or before the run's data."""
    if not (clock := _clock_of(dag)):
        return None
    moment = data_time(dag, dag_run)
    if dag_run.run_type in _ON_A_TICK:
        return moment
    if crons := _crons_of(clock):
        return max(in_utc(cron_tick(expression, zone, moment)) for expression, zone in crons)
    # Other schedules count from their own earlier runs.
    delta = _setting(clock, "delta")
    before = moment + INSTANT
    for _ in range(_RUNS_ASKED):
        if not (earlier := previous_run(dag.dag_id, before)):
            break
        tick = data_time(dag, earlier)
        before = earlier.logical_date
        if earlier.run_type in _ON_A_TICK and isinstance(delta, dt.timedelta):
            return moment - (moment - tick) % delta
        if earlier.run_type in _ON_A_TICK and tick <= moment:
            return tick
    return moment


def _clock_of(dag: Any) -> Any:
    clock = getattr(dag.timetable, "timetable", dag.timetable)  # A schedule on both Assets and time holds one.
    return None if type(clock).__name__ in _WITHOUT_TICKS else clock


def _crons_of(clock: Any) -> list[tuple[str, Any]]:
    each = _setting(clock, "timetables") or [clock]
    return [(cron, _setting(one, "timezone")) for one in each if (cron := _setting(one, "expression"))]


def _setting(timetable: Any, name: str) -> Any:
    """A Dag may use the timetables of `airflow.sdk`, or the older ones, whose settings are private."""
    return getattr(timetable, name, None) or getattr(timetable, f"_{name}", None)
