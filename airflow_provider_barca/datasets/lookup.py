"""`get`: results in a notebook or script."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from airflow.sdk import Asset

from airflow_provider_barca.catalog.catalog import Catalog, results_in
from airflow_provider_barca.compat.stores import open_catalog, open_directory, open_store
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact, parts_of, run_folder
from airflow_provider_barca.store.batch import Batch
from airflow_provider_barca.store.partitions import Selector, partition_id
from airflow_provider_barca.store.reading import load_as
from airflow_provider_barca.store.removals import removed_at
from airflow_provider_barca.utils.option_types import A_PARTITION, check_type


def get(
    name: str,
    as_type: Any = None,
    partition: Mapping[str, Any] | None = None,
    run_id: str | None = None,
    store: str | os.PathLike[str] | None = None,
) -> Any:
    """
    Load the result that stands for a Dataset, or for each of its partitions.

    :param name: a Dataset's name, or a bare task name where only one Dag has it.
    :param as_type: whatever a parameter could be annotated with. By default tables come as one pandas DataFrame.
    :param partition: the value, or a list of values, for some dimensions. By default, all partitions.
    :param run_id: load what that run produced, rather than the newest.
    :param store: a folder or an S3 URL, by default `[barca] store`.
    """
    return load(parts_of(find_results(name, partition, run_id, store)), as_type)


def load(artifacts: list[Artifact], as_type: Any = None) -> Any:
    if as_type is None and len(artifacts) > 1 and all(artifact.table_type for artifact in artifacts):
        import pandas

        as_type = pandas.DataFrame
    return load_as(Batch.of(artifacts), as_type)


def find_results(
    name: str,
    partition: Mapping[str, Any] | None = None,
    run_id: str | None = None,
    store: str | os.PathLike[str] | None = None,
    *,
    tested: bool = False,
) -> list[Artifact]:
    if not isinstance(name := name.name if isinstance(name, Asset) else name, str):
        raise BarcaError(f"get takes a whole Dataset or its name, not {name!r:.100}. Select with partition=.")
    check_type(Mapping | None, A_PARTITION, partition=partition)
    check_type(str | None, "a run's id", run_id=run_id)
    check_type(str | os.PathLike | None, "a folder or an S3 URL", store=store)
    opened = open_store(os.fspath(store) if store else None)
    selector = Selector.of(partition or {})
    catalog = open_catalog(open_directory(opened, tested=tested).full_name(name), opened, tested=tested)
    if run_id is None:
        return catalog.select(selector)
    return _of_run(catalog, run_id, selector)


def _of_run(catalog: Catalog, run_id: str, selector: Selector) -> list[Artifact]:
    dataset = catalog.dataset
    # Asked for by its run, a result of format 1 that was made from only some parts passes for nothing more.
    results = [replace(r, format1=r.format1 and replace(r.format1, is_fragment=False)) for r in catalog.of_run(run_id)]
    if artifacts := results_in([(p, each) for each in results for p in each.stands_for or [{}] if selector.matches(p)]):
        first = artifacts[0]
        is_one = first.partition.keys() == {name for name, values in selector.among.items() if len(values) == 1}
        if not is_one and catalog.objects.stat(catalog.thinned_key(first.producer)):
            raise BarcaError(
                f"`airflow barca gc` has removed some partitions that run {run_id!r} made of {dataset!r}. "
                f"Ask for one of those that are left, such as {partition_id(first.partition)}."
            )
        return artifacts
    if when := removed_at(catalog.objects, run_folder(dataset, run_id)):
        raise BarcaError(
            f"What run {run_id!r} made of {dataset!r} was removed by `airflow barca gc` on {when:%Y-%m-%d}. "
            "Clear the task in that run to store it again."
        )
    raise BarcaError(
        f"The Dataset {dataset!r} has no result of run {run_id!r} for {selector}. "
        "Check the run's id, and that the task succeeded in it."
    )
