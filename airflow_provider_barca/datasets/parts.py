"""The parts of a mapped result. They are in their map indexes' XComs until it is whole."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from airflow_provider_barca.compat.internals import stored_rows
from airflow_provider_barca.compat.task_states import PARTS_KEY
from airflow_provider_barca.compat.xcom_rows import decode_row, row_of
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact, ArtifactStore, Label, Producer, as_whole
from airflow_provider_barca.store.batch import Batch, artifacts_in
from airflow_provider_barca.store.lineage import Lineage
from airflow_provider_barca.store.partitions import Partition, partition_id
from airflow_provider_barca.store.rank import Arrival, Rank
from airflow_provider_barca.store.reading import is_none
from airflow_provider_barca.store.store import Store

COLLECTOR_SUFFIX = "__collect"
"""After a mapped step's id, that of the task which publishes its whole results."""

ENDED_WELL = {"success", "skipped", "removed"}
FAILED = {"failed", "upstream_failed"}
_PARTS_SAMPLED = 20
"""Each index that read them all would make a clear quadratic. The collector does."""


class Made(NamedTuple):
    """What the indexes of a mapped step have done so far."""

    states: dict[int, str | None]
    artifacts: list[Artifact]
    """Those of the indexes that succeeded, in their order."""
    skipped: list[Partition]
    """The partitions of the calls that were skipped. One that is not known has no dimension."""


def options_of(task: Any) -> Any:
    """Give the `StepOptions` of a Dag's task, or None if it is not a step."""
    return task.partial_kwargs.get("step_options") if task.is_mapped else getattr(task, "step_options", None)


def pushed_by(task: Any, key: str, run: StepContext, limit: int | None = None) -> list[Any]:
    """Pull the XComs of a task's instances in the run, as references."""
    rows = stored_rows(task.dag_id, run.producer.run_id, task.task_id, key, limit)
    return [decode_row(row, lambda: run.store) for row in rows]


def parts_row(producer: Producer, artifacts: list[Artifact], skipped: list[Partition]) -> dict[str, Any]:
    """Make the value that a step pushes under `PARTS_KEY`."""
    place = [producer.loop_pass, producer.map_index]
    return {"attempt": producer.attempt, "place": place, "artifacts": artifacts, "skipped": skipped}


def made_by_indexes(step: Any, states: dict[int, str | None], run: StepContext, own: Any = None) -> Made:
    """`states` are those of a loop's last pass. `own` is the `parts_row` of an index that is about to succeed."""
    values = pushed_by(step, "return_value", run)
    returned = [parts_row(each[0].producer, each, []) for each in map(artifacts_in, values) if each]
    rows = {tuple(row["place"]): row for row in [*returned, *pushed_by(step, PARTS_KEY, run), *([own] if own else [])]}
    last_pass = max((its_pass for its_pass, _ in rows), default=0)
    has_run = "success" in states.values()
    if lacking := sorted(at for at, state in states.items() if state == "success" and (last_pass, at) not in rows):
        raise marked_success_error(step.task_id, lacking)
    skipped: list[Partition] = [
        {} for at, state in states.items() if state == "skipped" and (last_pass, at) not in rows
    ]
    passes: dict[tuple[str | None, str], dict[int, dict[int, Artifact]]] = defaultdict(lambda: defaultdict(dict))
    for (its_pass, index), row in sorted(rows.items()):
        state = states.get(index) if its_pass == last_pass and (has_run or not last_pass) else "success"
        skipped += row["skipped"] if its_pass == last_pass and state in ENDED_WELL else []
        for artifact in row["artifacts"] if state == "success" else ():
            passes[artifact.dataset, partition_id(artifact.partition)][its_pass][index] = artifact
    # A later pass replaces a result, as does an index's later call for the same partition.
    artifacts = [artifact for by_pass in passes.values() for artifact in by_pass[max(by_pass)].values()]
    return Made(states, sorted(artifacts, key=lambda artifact: artifact.producer.map_index), skipped)


def whole_of(label: Label, parts: Sequence[Artifact], store: Store) -> Artifact:
    """Store the result that lists these parts. An index that returned None is no part."""
    present = [replace(part, small_json=None) for part in parts if not is_none(part)]
    label = label.label if isinstance(label, Artifact) else label
    return as_whole(store.save_row(row_of(Batch(present), lambda part: part), label), present)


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
    """Make the label of the result that these parts make. It was read when the first of them was."""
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
        others = artifacts_in(pushed_by(run.task, "return_value", run, limit=_PARTS_SAMPLED))
        for parts in by_result(
            each for each in others if partition_id(each.partition) == partition_id(label.partition)
        ):
            check_same_versions([*parts, label], run.store)


def check_same_versions(parts: Sequence[Label], store: ArtifactStore) -> None:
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
