"""`airflow barca retract`"""

from __future__ import annotations

import sys
from argparse import Namespace
from typing import Any

from airflow_provider_barca.cli.console import command, confirm, parse_partition, require_terminal, wants_json
from airflow_provider_barca.cli.values import to_json
from airflow_provider_barca.compat.database.events import emit_event
from airflow_provider_barca.compat.database.session import check_database
from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.datasets.events import event_extra
from airflow_provider_barca.datasets.lookup import find_results
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.partitions import partition_id, value_text
from airflow_provider_barca.store.preview import printable


@command
def run(args: Namespace) -> None:
    results = find_results(args.name, parse_partition(args.partition), args.run_id)
    catalog = open_catalog(results[0].dataset or "", results[0].store)
    plan = list(zip(results, catalog.next_after(results), strict=True))
    for result, successor in plan if args.dry_run or not args.yes else ():
        print(printable(_sentence(result, successor)), file=sys.stderr)
    if not args.dry_run:
        if not args.yes:
            require_terminal("retract asks before it changes anything")
            confirm("Retract?", "Nothing was retracted.")
            plan = list(zip(results, catalog.next_after(results), strict=True))  # The answer may have taken long.
        for result, successor in plan:
            check_database()  # First, so that nothing is retracted where no event can follow.
            if standing := catalog.retract(result, successor):
                key = standing.partition.get("partition_key")
                extra = event_extra(catalog.store.compact(standing))
                emit_event(catalog.dataset, extra, partition_key=None if key is None else value_text(key))
    if wants_json(args):
        print(to_json({"dry_run": args.dry_run, "retracted": [_as_json(*each) for each in plan]}))
    elif not args.dry_run:
        print(f"Retracted {len(plan):,}. If the step has sinks, clear it in the run that now stands to rewrite them.")


def _sentence(result: Artifact, successor: Artifact | None) -> str:
    which = f"{result.dataset} {partition_id(result.partition)}".rstrip()
    then = f"that of run {successor.producer.run_id} stands" if successor else "there is none"
    return f"{which}: the result of run {result.producer.run_id} stops counting, and {then}."


def _as_json(result: Artifact, successor: Artifact | None) -> dict[str, Any]:
    return {
        "dataset": result.dataset,
        "partition": result.partition,
        "run_id": result.producer.run_id,
        "standing_run_id": successor.producer.run_id if successor else None,
    }
