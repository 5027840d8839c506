"""What the steps of a task's own run have made. The parts of a mapped result are in their XComs until it is whole."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from airflow_provider_barca.catalog.catalog import Catalog
from airflow_provider_barca.compat.internals import index_states, stored_rows
from airflow_provider_barca.compat.xcom_rows import decode_row
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact, Label, Producer, as_whole
from airflow_provider_barca.store.batch import artifacts_in
from airflow_provider_barca.store.lineage import Lineage
from airflow_provider_barca.store.partitions import partition_id
from airflow_provider_barca.store.rank import Arrival, Rank
from airflow_provider_barca.store.reading import is_none
from airflow_provider_barca.store.store import Store

if TYPE_CHECKING:
    from airflow_provider_barca.datasets.context import StepContext

PARTS_KEY = "barca_parts"
"""The XCom in which a map index lists its artifacts, if its return value does not."""

COLLECTOR_SUFFIX = "__collect"
"""After a mapped step's id, that of the task which publishes its whole results."""

ENDED_WELL = {"success", "skipped", "removed"}
FAILED = {"failed", "upstream_failed"}
_PARTS_SAMPLED = 20
"""Each index that read them all would make a clear quadratic. The collector does."""


def options_of(task: Any) -> Any:
    """The `StepOptions` of a Dag's task, or None if it is not a step."""
    return task.partial_kwargs.get("step_options") if task.is_mapped else getattr(task, "step_options", None)


def made_upstream(catalog: Catalog, run: StepContext) -> list[Artifact]:
    """The results that steps before this one have made of the Dataset in this run."""
    steps = [
        step
        for step in run.task.get_flat_relatives(upstream=True)
        if (options := options_of(step)) and catalog.dataset in options.datasets(step.dag_id, step.task_id).values()
    ]
    entered = catalog.of_run(run.producer.run_id) if steps else []
    made = [result for result in entered if result.producer.dag_id == run.producer.dag_id]
    # The task that enters a mapped step's results runs beside this one.
    for step in (step for step in steps if step.get_needs_expansion()):
        states = index_states(step.dag_id, run.producer.run_id, step.task_id)
        for parts in whole_groups(made_by_indexes(step, states, run), states):
            if parts[0].dataset == catalog.dataset:
                present = [part for part in parts if not is_none(part)]
                made.append(replace(as_whole(parts[0], present), gathered=present) if parts[0].parts > 1 else parts[0])
    return list({partition_id(result.partition): result for result in made}.values())


def made_by_indexes(step: Any, states: dict[int, str | None], run: StepContext) -> list[Artifact]:
    """The artifacts of each map index that succeeded, in their order."""
    by_index: dict[int, list[Artifact]] = {}
    for key in ("return_value", PARTS_KEY):
        for row in stored_rows(step.dag_id, run.producer.run_id, step.task_id, key):
            artifacts = artifacts_in(value := decode_row(row, lambda: run.store))
            if key == PARTS_KEY or artifacts:
                by_index[value["map_index"] if key == PARTS_KEY else artifacts[0].producer.map_index] = artifacts
    succeeded = sorted(index for index, state in states.items() if state == "success")
    if lacking := [index for index in succeeded if index not in by_index]:
        raise marked_success_error(step.task_id, lacking)
    return [artifact for index in succeeded for artifact in by_index[index]]


def marked_success_error(task_id: str, indexes: Sequence[int] = ()) -> BarcaError:
    return BarcaError(
        f"{task_id}{_listed(indexes)} counts as a success but left no result, as when a failed task is marked success. "
        "Clear it with its downstream tasks."
    )


def whole_groups(artifacts: Iterable[Artifact], states: dict[int, str | None]) -> list[list[Artifact]]:
    """Group parts by result, and leave out each result that an index which has not ended well may belong to."""
    has_ended_well = set(states.values()) <= ENDED_WELL
    groups = [parts for parts in by_result(artifacts) if has_ended_well or len(parts) >= parts[0].parts]
    for parts in groups:
        check_same_versions(parts, parts[0].store)
    return groups


def label_of_all(parts: Sequence[Label], producer: Producer, store: Store) -> Label:
    """The label of the result that these parts make. It was read when the first of them was."""
    ranks = [part.rank for part in parts if part.rank]
    lineages = list(map(store.load_lineage, parts))
    arrival = Arrival.of_all(rank.arrival for rank in ranks)
    position = arrival.position if arrival else min(rank.position for rank in ranks)
    return replace(
        Label(producer, dataset=parts[0].dataset, partition=parts[0].partition, code_version=parts[-1].code_version),
        rank=Rank(position, min(rank.read_at for rank in ranks), "arrival" if arrival else ranks[0].rule, arrival),
        lineage=Lineage.of_all({id(lineage): lineage for lineage in lineages}.values()),
    )


def by_result(artifacts: Iterable[Artifact]) -> list[list[Artifact]]:
    groups = defaultdict(list)
    for artifact in artifacts:
        groups[artifact.dataset, partition_id(artifact.partition)].append(artifact)
    return list(groups.values())


def check_against_other_parts(label: Label, run: StepContext) -> None:
    """For an index that is cleared: fail before its work if it has read other data than the parts that were left."""
    ours = label.producer
    if label.parts > 1 and ours.clears:
        rows = stored_rows(ours.dag_id, ours.run_id, ours.task_id, limit=_PARTS_SAMPLED)
        others = artifacts_in([decode_row(row, lambda: run.store) for row in rows])
        for parts in by_result(
            each for each in others if partition_id(each.partition) == partition_id(label.partition)
        ):
            check_same_versions([*parts, label], run.store)


def check_same_versions(parts: Sequence[Label], store: Store) -> None:
    """A clear reads again, so the indexes that were cleared may have read other data than the rest."""
    if len({part.producer.clears for part in parts}) < 2:
        return
    read = [(part, store.load_lineage(part).versions) for part in sorted(parts, key=lambda part: part.producer.clears)]
    last = {name: version for _, versions in read for name, version in versions.items()}
    behind = {part.producer.map_index: name for part, its in read for name in its if its[name] != last[name]}
    if behind:
        raise BarcaError(
            f"The parts of {parts[0].dataset} have read different versions of {min(behind.values()).split('|')[0]}, so "
            f"they do not belong together. Clear all the map indexes of {parts[0].producer.task_id}, with its "
            f"downstream tasks. These have the older version: {_listed(sorted(behind))}."
        )


def _listed(indexes: Sequence[int]) -> str:
    mapped = [str(index) for index in indexes if index >= 0]
    return f"[{', '.join(mapped[:20])}{', ...' * (len(mapped) > 20)}]" if mapped else ""
