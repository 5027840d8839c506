"""`airflow barca status`"""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import suppress
from typing import Any

from airflow_provider_barca.catalog.history import Version, age_text, newest_versions
from airflow_provider_barca.cli.console import command, print_table, progress, wants_json
from airflow_provider_barca.cli.health import backlogs, watcher_faults
from airflow_provider_barca.cli.stale import show_stale
from airflow_provider_barca.cli.values import rows_in, to_json
from airflow_provider_barca.compat.database.session import DATABASE_ERRORS
from airflow_provider_barca.compat.stores import open_catalog, open_directory, open_store
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.partitions import partition_id
from airflow_provider_barca.store.preview import cell_text, first_rows, has_rows, printable, size_text
from airflow_provider_barca.store.store import Store

RECENT = 10
"""Cache hits are counted among this many results, so that the cost does not grow with the history."""


@command
def run(args: Namespace) -> None:
    store = open_store()
    dataset = open_directory(store).full_name(args.name) if args.name else None
    if args.stale:
        show_stale(dataset, store, args)
    elif dataset:
        _show_one(dataset, store, args)
    elif args.sample:
        raise BarcaError("--sample shows the rows of one Dataset. Give its name too.")
    else:
        _show_all(store, args)
    sys.stdout.flush()
    _warn(dataset)


def _warn(dataset: str | None) -> None:
    """Print watcher faults and missed events on standard error, which a script that reads the JSON can ignore."""
    with suppress(BarcaError, *DATABASE_ERRORS):  # The rest needs no database, and `doctor` reports its lack.
        for warning in (*watcher_faults(), *map(str, backlogs(dataset))):
            print(printable(warning), file=sys.stderr)


def _recent(dataset: str, store: Store) -> list[Version]:
    return newest_versions(open_catalog(dataset, store).results(expected=RECENT + 1), RECENT)


def _as_json(recent: list[Version]) -> dict[str, Any]:
    hits = sum(version.is_cache_hit for version in recent)
    return {**recent[0].as_json(), "recent_results": len(recent), "recent_cache_hits": hits}


def _cells(recent: list[Version]) -> dict[str, str]:
    newest = recent[0]
    return {
        "Dataset": newest.first.dataset or "",
        "Partition": partition_id(newest.first.partition),
        "Format": newest.first.format,
        "Rows": "" if newest.rows is None else f"{newest.rows:,}",
        "Columns": "" if newest.first.schema is None else f"{len(newest.first.schema):,}",
        "Size": size_text(newest.size_bytes),
        "Age": age_text(newest.stored_at),
        "Cache hits": f"{sum(version.is_cache_hit for version in recent)} of {len(recent)}",
    }


def _show_all(store: Store, args: Namespace) -> None:
    names = progress(open_directory(store).names(), "Reading Datasets")
    found = [recent for name in names if (recent := _recent(name, store))]
    if wants_json(args):
        print(to_json([_as_json(recent) for recent in found]))
    elif found:
        print_table(_cells(found[0]), (_cells(recent).values() for recent in found))
    else:
        print(f"The store {store.objects.locate('')} has no results yet.")


def _show_one(dataset: str, store: Store, args: Namespace) -> None:
    if not (recent := _recent(dataset, store)):
        raise open_directory(store).unknown(dataset)
    newest = recent[0].first
    sample = first_rows(newest, args.sample) if args.sample and has_rows(newest) else None
    if wants_json(args):
        print(to_json(_as_json(recent) | ({} if sample is None else {"sample": rows_in(sample)})))
        return
    facts = _cells(recent) | {"Made by": str(newest.producer), "Path": newest.path}
    for label, fact in facts.items():
        if fact:
            print(f"{label:<12}{printable(fact)}")
    if newest.schema:
        print()
        print_table(("Column", "Type"), newest.schema)
    if sample is not None:
        print()
        print_table(sample.column_names, zip(*(map(cell_text, column) for column in sample.columns), strict=True))
