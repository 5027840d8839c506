"""`airflow barca status --stale`"""

from __future__ import annotations

import shlex
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from airflow_provider_barca.catalog.catalog import Catalog
from airflow_provider_barca.cli.console import print_table, progress, wants_json
from airflow_provider_barca.cli.values import to_json
from airflow_provider_barca.compat.database.task_instances import attempt_states
from airflow_provider_barca.compat.stores import open_catalog, open_directory
from airflow_provider_barca.store.partitions import Selector, partition_id, value_text
from airflow_provider_barca.store.store import Store


def show_stale(dataset: str | None, store: Store, args: Namespace) -> None:
    names = [dataset] if dataset else progress(open_directory(store).names(), "Reading Datasets")
    stale = [each for name in names for each in _marked_failed(open_catalog(name, store))]
    if wants_json(args):
        print(to_json(stale))
    elif stale:
        rows = ([each["dataset"], partition_id(each["partition"]), each["reason"], each["command"]] for each in stale)
        print_table(("Dataset", "Partition", "Why", "To retract it"), rows)
    else:
        print("No result is stale.")


def _marked_failed(catalog: Catalog) -> Iterator[dict[str, Any]]:
    """Yield the standing results whose task is failed. Each was entered on a success, so was marked failed since."""
    standing = {(result.key, result.stored_at): result for _, result in catalog.find(Selector())}.values()
    parts = [(result, result.read_parts()) for result in standing]
    states = attempt_states(part.producer.attempt for _, its_parts in parts for part in its_parts)
    for result, its_parts in parts:
        if failed := next((part.producer for part in its_parts if states.get(part.producer.attempt) == "failed"), None):
            options = [f"--partition={name}={value_text(value)}" for name, value in sorted(result.partition.items())]
            yield {
                "dataset": catalog.dataset,
                "partition": result.partition,
                "run_id": failed.run_id,
                "reason": f"{failed} was since marked failed",
                "command": shlex.join(
                    ["airflow", "barca", "retract", catalog.dataset, "--run-id", failed.run_id, *options]
                ),
            }
