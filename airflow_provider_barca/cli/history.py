"""`airflow barca history`"""

from __future__ import annotations

from argparse import Namespace

from airflow_provider_barca.catalog.history import Version, newest_versions
from airflow_provider_barca.cli.console import command, parse_partition, print_table, wants_json
from airflow_provider_barca.cli.values import to_json
from airflow_provider_barca.compat.stores import open_catalog, open_directory, open_store
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.partitions import Selector, partition_id
from airflow_provider_barca.store.preview import size_text


@command
def run(args: Namespace) -> None:
    store = open_store()
    selector = Selector.of(parse_partition(args.partition))
    dataset = open_directory(store).full_name(args.name)
    results = (
        result
        for result in open_catalog(dataset, store).results(expected=args.limit + 1)
        if any(map(selector.matches, result.stands_for or [{}]))
    )
    if not (versions := newest_versions(results, args.limit)):
        raise BarcaError(f"The Dataset {dataset!r} has no result for {selector}. See `airflow barca status {dataset}`.")
    if wants_json(args):
        print(to_json([version.as_json() | {"schema_changes": version.changes} for version in versions]))
    else:
        print_table(("Stored (UTC)", "Run", "Partition", "Rows", "Size", "Cache", "Schema"), map(_cells, versions))


def _cells(version: Version) -> list[str]:
    return [
        f"{version.stored_at:%Y-%m-%d %H:%M:%S}",
        version.first.producer.run_id,
        partition_id(version.first.partition),
        "" if version.rows is None else f"{version.rows:,}",
        size_text(version.size_bytes),
        "hit" if version.is_cache_hit else "",
        "; ".join(version.changes),
    ]
