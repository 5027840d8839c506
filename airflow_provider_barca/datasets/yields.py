"""Which results a Dataset yields to a run."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from airflow_provider_barca.catalog.catalog import Catalog, Found, results_in
from airflow_provider_barca.catalog.entries import Entry, outranks
from airflow_provider_barca.catalog.format1 import merged_error
from airflow_provider_barca.compat.stores import open_catalog, open_directory
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.events import event_artifact
from airflow_provider_barca.datasets.inputs import Taken
from airflow_provider_barca.datasets.parts import COLLECTOR_SUFFIX
from airflow_provider_barca.datasets.schedule import runs_at_most_daily
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.lineage import StartingInput
from airflow_provider_barca.store.partitions import (
    ByPartition,
    Partition,
    Selector,
    joined,
    partition_id,
    partition_order,
    within,
)


def for_run(dataset: str, run: StepContext) -> Taken:
    """What a bare `BarcaDataset` yields."""
    catalog = open_catalog(dataset, run.store)
    if results := _starting_results(catalog, run):
        sources = [each for r in results for each in (StartingInput(dataset, r.partition), *r.read_lineage().sources)]
        is_outdated = any((best := catalog.standing(each.partition)) and outranks(best, each) for each in results)
        return Taken.of(results, sources=sources, is_outdated=is_outdated)
    if run.is_test:
        return newest_tested_or_real(dataset, run)
    catalog = _before_run(catalog, run)
    own = _made_in_run(dataset, run)
    asked = _asked_of(dataset, (own[0] if own else catalog.newest() or catalog.select(Selector())[0]).dimensions, run)
    selector = Selector.of({name: list({each[name]: None for each in asked}) for name in asked[0]})
    taken = _selected(catalog, selector, own, run)
    if len(asked) == 1:
        return taken
    by_partition = ByPartition((each, result) for result in taken.results for each in result.stands_for)
    if lacking := next((partition for partition in asked if not by_partition.agreeing(partition)), None):
        raise catalog.lack_of(Selector.of(lacking))
    wanted = {id(result): result for partition in asked for result in by_partition.agreeing(partition)}
    return Taken.of(list(wanted.values()), selection=taken.selection, read_at=taken.read_at)


def selected(dataset: str, selector: Selector, run: StepContext) -> Taken:
    real = open_catalog(dataset, run.store)
    if not run.is_test:
        return _selected(_before_run(real, run), selector, _made_in_run(dataset, run), run)
    found = _last_stored_of_each(each.find(selector) for each in (open_catalog(dataset, run.store, tested=True), real))
    return Taken.of(results_in(selector.narrow_to_last(found)) or real.select(selector), selection=selector.canonical)


def newest_tested_or_real(dataset: str, run: StepContext) -> Taken:
    """For `airflow tasks test`: the date that it was given, if the Dataset has it, else the newest result."""
    catalogs = [open_catalog(dataset, run.store, tested=tested) for tested in (True, False)]
    day = run.dag_run.logical_date
    if day and (dated := _last_stored_of_each(each.find(Selector.of({"ds": day.date()})) for each in catalogs)):
        return Taken.of(results_in(dated))
    if results := [result for catalog in catalogs if (result := catalog.newest())]:
        return Taken.of([max(results, key=lambda result: result.stored_at)])
    raise BarcaError(
        f"{open_directory(run.store).unknown(dataset)} To test that first: "
        f"airflow tasks test {dataset.replace('.', ' ', 1) if '.' in dataset else 'DAG TASK'}"
    )


def _made_in_run(dataset: str, run: StepContext) -> list[Artifact]:
    return [*run.made_upstream(dataset), *run.made_by_earlier_calls[dataset]]


def _before_run(catalog: Catalog, run: StepContext) -> Catalog:
    """Hide what the run's cleared or later steps made the time before, or a running total would add it twice."""
    ours = run.producer
    if not ours.clears:
        return catalog
    from_here_on = {ours.task_id, *run.task.get_flat_relative_ids(upstream=False)}
    has_succeeded = cache(catalog.task_states.succeeded)

    def is_superseded(result: Artifact) -> bool:
        its = result.producer
        if (its.dag_id, its.run_id) != (ours.dag_id, ours.run_id) or its.clears >= ours.clears:
            return False
        return its.task_id.removesuffix(COLLECTOR_SUFFIX) in from_here_on or not has_succeeded(its)

    return catalog.without(is_superseded)


def _starting_results(catalog: Catalog, run: StepContext) -> list[Artifact]:
    """Of the Dataset's events that started the run, the result of the greatest rank for each partition."""
    announced = (event_artifact(event.extra, run.store) for event in run.events if event.asset == catalog.dataset)
    worst_first = sorted((_whole_of(each, catalog) for each in announced if each), key=Entry.of, reverse=True)
    best = {partition_id(result.partition): result for result in worst_first}
    return sorted(best.values(), key=lambda result: partition_order(result.partition))


def _whole_of(announced: Artifact, catalog: Catalog) -> Artifact:
    """Format 1 had an event for each part of a result, and for merged results."""
    if announced.covers:
        raise merged_error(announced, "Its event started this run, which cannot take it apart")
    if announced.parts == 1:
        return announced
    for result in catalog.of_run(announced.producer.run_id):
        if partition_id(result.partition) == partition_id(announced.partition):
            return result
    raise BarcaError(
        f"This run was started by {announced.producer}, which is one part of a result that is not whole. Once it is, "
        "clear this task."
    )


def _asked_of(dataset: str, dimensions: list[str], run: StepContext) -> list[Partition]:
    """The values of these dimensions that the run is for: one set, or several for a step that takes a whole batch."""
    own = within(dimensions, run.partition)
    if "ts" in dimensions and "ts" in run.context and not (own and runs_at_most_daily(run.context["dag"])):
        own["ts"] = run.context["ts"]
    varied = {name for event in run.events for name in event.partition if name in dimensions} - own.keys()
    spans = [[within(varied, each) for each in span] for span in run.starting_partitions.values()]
    asked = [own | each for each in joined(spans)] or [own]
    shared = set.intersection(*map(set, asked))
    if dimensions and not shared:
        first = dimensions[0]
        raise BarcaError(
            f"The Dataset {dataset!r} is partitioned by {', '.join(dimensions)}, and this run has no such "
            f"dimension. Say which partitions to read: .partition({first}=...), .between({first}=(a, b)), "
            f".last({first!r}) or .all()."
        )
    return [within(shared, each) for each in asked]


def _selected(catalog: Catalog, selector: Selector, own: list[Artifact], run: StepContext) -> Taken:
    """`own` are the results that the run itself has made. They count for it, whether or not they stand."""
    found, read_at = run.pins.fixed(catalog.dataset, selector.canonical, lambda: catalog.find(selector))
    if made := [(result.partition, result) for result in own if selector.matches(result.partition)]:
        alike = [each for each in found if each[0].keys() == made[0][0].keys()]
        found = selector.narrow_to_last(list({partition_id(each[0]): each for each in [*alike, *made]}.values()))
    if not found:
        raise catalog.lack_of(selector)
    return Taken.of(results_in(found), selection=selector.canonical, read_at=read_at)


def _last_stored_of_each(selections: Iterable[list[Found]]) -> list[Found]:
    in_order = sorted((each for found in selections for each in found), key=lambda each: each[1].stored_at)
    return list({partition_id(partition): (partition, result) for partition, result in in_order}.values())
