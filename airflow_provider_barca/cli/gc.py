"""`airflow barca gc`"""

from __future__ import annotations

import re
import time
from argparse import Namespace
from typing import Any

from airflow_provider_barca.cli.console import command, confirm, print_table, progress, require_terminal, wants_json
from airflow_provider_barca.cli.values import to_json
from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.gc.plan import GcPlanner, Plan
from airflow_provider_barca.gc.sweep import sweep
from airflow_provider_barca.store.preview import size_text
from airflow_provider_barca.store.store import Store

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


@command
def run(args: Namespace) -> None:
    store = open_store()
    cutoff = max(time.time() - _seconds(args.older_than), 0)
    asks = not (args.dry_run or args.yes)
    if asks:
        require_terminal("gc asks before it removes anything")

    def make_plan(within: Plan | None = None) -> Plan:
        return GcPlanner(store, cutoff, progress, is_sole_deployment=args.sole_deployment).plan(within)

    plan = make_plan()
    if asks and any(_kinds(plan).values()):
        confirm(f"Remove {_summary(plan)} from {store.objects.locate('')}?", "Nothing was removed.")
        plan = make_plan(within=plan)  # The answer may have been long in coming.
    _report(plan if args.dry_run else sweep(store, plan, progress), store, args)


def _seconds(age: str) -> int:
    # There is no "m": whoever meant months by it would lose nearly everything.
    if not (given := re.fullmatch(rf"([0-9]{{1,9}})({'|'.join(_SECONDS)})", age)):
        raise BarcaError(f"--older-than takes a number and one of {', '.join(_SECONDS)}, such as 30d, not {age!r}.")
    return int(given[1]) * _SECONDS[given[2]]


def _kinds(plan: Plan) -> dict[str, list[Any]]:
    records = plan.records + plan.pickle_records + plan.sink_records
    return {"artifacts": plan.files, "leftovers": plan.leftovers, "records": records}


def _size(plan: Plan) -> int:
    return sum(item.size for items in _kinds(plan).values() for item in items)


def _summary(plan: Plan) -> str:
    counts = (f"{len(items):,} {kind[:-1] if len(items) == 1 else kind}" for kind, items in _kinds(plan).items())
    return "{}, {} and {} ({})".format(*counts, size_text(_size(plan)))


def _report(plan: Plan, store: Store, args: Namespace) -> None:
    locate = store.objects.locate
    if wants_json(args):
        listed = {
            kind: [{"path": locate(item.key), "size_bytes": item.size} for item in items]
            for kind, items in _kinds(plan).items()
        }
        print(to_json({"dry_run": args.dry_run, "size_bytes": _size(plan), **listed}))
        return
    if args.dry_run and (items := _kinds(plan)["artifacts"] + _kinds(plan)["leftovers"]):
        print_table(("Size", "Path"), ((size_text(item.size), locate(item.key)) for item in items))
    print(f"{'Would remove' if args.dry_run else 'Removed'} {_summary(plan)}.")
