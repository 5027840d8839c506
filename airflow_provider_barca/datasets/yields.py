"""Which artifacts a Dataset yields to a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import chain
from typing import TYPE_CHECKING

from airflow_provider_barca.batch import Batch
from airflow_provider_barca.datasets.events import SUPERSEDED, event_artifact
from airflow_provider_barca.datasets.merging import asked_of, within
from airflow_provider_barca.datasets.origins import Origins, of_artifacts, placed, refuse_fragments, shared_origins
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.catalog import Catalog
from airflow_provider_barca.store.entries import Entry, results_of
from airflow_provider_barca.store.merged import Found, artifacts_of
from airflow_provider_barca.store.partitions import Selector, partition_id, value_text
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
    artifacts, superseded = {}, {}
    for asset, extra in run.events:
        if asset == dataset and (artifact := event_artifact(extra, run.store)):
            artifacts[entry := Entry.of(artifact)], superseded[entry] = artifact, set(extra.get(SUPERSEDED, ()))
    newest: dict[str, Found] = {}
    for entries in results_of(sorted(artifacts)):
        own: dict[str, Found] = {}
        for entry in sorted(entries, key=lambda entry: entry.map_index):
            for partition in artifacts[entry].stands_for or [{}]:
                if (name := partition_id(partition)) not in superseded[entry]:
                    own.setdefault(name, Found(partition, [])).result.append(artifacts[entry])
        newest.update({name: found for name, found in own.items() if name not in newest})
    return artifacts_of(newest.values())


def starting_origins(run: Run) -> Origins:
    """All the files and parts that started the run."""
    dropped = [(asset, extra) for asset, extra in run.events if "_barca_watcher" in extra and "file" in extra]
    files = [placed({asset: extra["file"]["key"]}, extra["partition"]) for asset, extra in dropped]
    results = (starting_artifacts(asset, run) for asset in {event.asset for event in run.events})
    return shared_origins([*files, *map(of_artifacts, results)])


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
    asked = asked_of(dimensions, run.partition, run.starting_spans)
    if shared := asked[0].keys():
        found: dict[str, list[Found]] = {partition_id(partition): [] for partition in asked}
        for each in catalog.find(Selector.of({name: list({value_text(p[name]) for p in asked}) for name in shared})):
            found.get(partition_id(within(shared, each.partition)), []).append(each)
        if lacking := next((partition for partition in asked if not found[partition_id(partition)]), None):
            raise catalog.lack_of(Selector.of(lacking))
        return artifacts_of(chain.from_iterable(found.values()))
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
