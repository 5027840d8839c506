"""
Merged results: those of a run whose events differed in a dimension.

Such a result lacks that dimension, and stands for all the partitions that it `covers`. It cannot be taken apart, so a
reader gets all of it, or an error.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact, Label
from airflow_provider_barca.store.partitions import Partition, partition_id, partition_order

_NAMED = 10


class Found(NamedTuple):
    """A partition and its newest result, which is its own or a merged one."""

    partition: Partition
    result: list[Artifact]


def artifacts_of(found: Iterable[Found]) -> list[Artifact]:
    """What holds these partitions and nothing else, in their order."""
    artifacts: dict[object, Artifact] = {}
    wanted: dict[object, list[Partition]] = defaultdict(list)
    for partition, result in sorted(found, key=lambda each: partition_order(each.partition)):
        for artifact in result:
            identity = artifact.producer, artifact.stored_at, artifact.key
            artifacts[identity] = artifact
            if artifact.covers:
                wanted[identity].append(partition)
    columns = {name for artifact in artifacts.values() for name in artifact.partition}
    for each, partitions in wanted.items():
        merged = artifacts[each]
        if len(partitions) < len(merged.covers):
            raise refusal(merged, f"It is the newest result for {_some(partitions)}, and that cannot be taken out")
        if lacking := columns - merged.partition.keys() - {name for name, _ in merged.schema or ()}:
            raise refusal(merged, f"It has no column {min(lacking)!r}, so it cannot stand beside the other partitions")
    return list(artifacts.values())


def refusal(merged: Label, problem: str) -> BarcaError:
    run, dimension = merged.producer, next(name for name in merged.dimensions if name not in merged.partition)
    return BarcaError(
        f"Run {run.run_id} was started by several events at once, and made one result of {merged.dataset} for "
        f"{_some(merged.covers)} together. {problem}. To make a result for each of those partitions, replay the "
        f"Dataset or drop that starts the Dag: airflow barca replay NAME --dag {run.dag_id} --partition "
        f"{dimension}=FIRST..LAST. If the step's results are not meant to have {dimension}, say so with partition_on=."
    )


def _some(partitions: Sequence[Partition]) -> str:
    if len(partitions) <= _NAMED:
        return ", ".join(map(partition_id, partitions))
    return f"{len(partitions):,} partitions from {partition_id(partitions[0])} to {partition_id(partitions[-1])}"
