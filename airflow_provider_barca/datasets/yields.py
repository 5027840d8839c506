"""Which artifacts a Dataset yields to a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from airflow_provider_barca.batch import Batch
from airflow_provider_barca.datasets.events import event_artifact
from airflow_provider_barca.datasets.origins import refuse_fragments
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.catalog import Catalog
from airflow_provider_barca.store.entries import Entry, results_of
from airflow_provider_barca.store.merged import Found, artifacts_of
from airflow_provider_barca.store.partitions import Selector, partition_id
from airflow_provider_barca.stores import open_catalog, open_directory

if TYPE_CHECKING:
    from airflow_provider_barca.datasets.run import Run


def for_run(dataset: str, run: Run) -> Batch:
    """What a bare `BarcaDataset` yields."""
    if started_by := starting_artifacts(dataset, run):
        return Batch.of(started_by)
    if run.is_test:
        return newest_tested_or_real(dataset, run)
    return _pinned(dataset, "the run's partition", run, lambda catalog: _agreeing_with_run(catalog, run))


def selected(dataset: str, selector: Selector, run: Run) -> Batch:
    if not run.is_test:
        return _pinned(dataset, repr(selector), run, lambda catalog: catalog.select_some(selector))
    catalogs = [open_catalog(dataset, run.store, tested=tested) for tested in (True, False)]
    newest = _last_stored_of_each(catalog.find(selector) for catalog in catalogs)
    return Batch.of(artifacts_of(selector.narrow_to_last(newest)) or catalogs[1].select_some(selector))


def starting_artifacts(dataset: str, run: Run) -> list[Artifact]:
    """Of the Dataset's events that started the run, the newest result of each partition."""
    found = (event_artifact(event.extra, run.store) for event in run.events if event.asset == dataset)
    artifacts = {Entry.of(artifact): artifact for artifact in found if artifact}
    newest: dict[str, Found] = {}
    for entries in results_of(sorted(artifacts)):
        own: dict[str, Found] = {}
        for part in (artifacts[entry] for entry in sorted(entries, key=lambda entry: entry.map_index)):
            for partition in part.stands_for or [{}]:
                own.setdefault(partition_id(partition), Found(partition, [])).result.append(part)
        newest.update({name: found for name, found in own.items() if name not in newest})
    return artifacts_of(newest.values())


def newest_tested_or_real(dataset: str, run: Run) -> Batch:
    """For `airflow tasks test`: the date that it was given, if the Dataset has it, else the newest result."""
    catalogs = [open_catalog(dataset, run.store, tested=tested) for tested in (True, False)]
    day = run.dag_run.logical_date
    if day and (dated := _last_stored_of_each(each.find(Selector.of({"ds": day.date()})) for each in catalogs)):
        return Batch.of(artifacts_of(dated))
    if results := [result for catalog in catalogs if (result := catalog.newest())]:
        last_stored = max(results, key=lambda result: result[0].stored_at)
        return Batch.of(last_stored)
    raise BarcaError(
        f"{open_directory(run.store).unknown(dataset)} To test that first: "
        f"airflow tasks test {dataset.replace('.', ' ', 1) if '.' in dataset else 'DAG TASK'}"
    )


def _agreeing_with_run(catalog: Catalog, run: Run) -> list[Artifact]:
    newest = catalog.newest() or catalog.select_some(Selector())
    if not (dimensions := newest[0].dimensions):
        return newest
    if shared := {name: value for name, value in run.partition.items() if name in dimensions}:
        return catalog.select_some(Selector.of(shared))
    first = min(dimensions)
    raise BarcaError(
        f"The Dataset {catalog.dataset!r} is partitioned by {', '.join(sorted(dimensions))}, and this run has no such "
        f"dimension. Say which partitions to read: .partition({first}=...), .between({first}=(a, b)), "
        f".last({first!r}) or .all()."
    )


def _pinned(dataset: str, question: str, run: Run, find: Callable[[Catalog], list[Artifact]]) -> Batch:
    def references() -> list[object]:
        return [artifact.reference() for artifact in refuse_fragments(find(open_catalog(dataset, run.store)))]

    return Batch.of(Artifact.parse(each, run.store) for each in run.pinned(f"{dataset}\n{question}", references))


def _last_stored_of_each(selections: Iterable[list[Found]]) -> list[Found]:
    in_order = sorted((each for found in selections for each in found), key=lambda each: each.result[0].stored_at)
    return list({partition_id(each.partition): each for each in in_order}.values())
