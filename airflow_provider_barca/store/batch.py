"""Several results on their way between tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.partitions import ByPartition, Partition
from airflow_provider_barca.utils.nesting import find


class Batch(list[Any]):
    """Artifacts or deliveries whose number is not known beforehand. A step that takes one gets a lone one as itself."""

    @classmethod
    def of(cls, items: Iterable[Any]) -> Batch:
        """A batch whose tables gain their partitions as columns."""
        return cls(item.with_dimensions() if isinstance(item, Artifact) else item for item in items)


@dataclass(frozen=True)
class PerPartition:
    """The output of a step that was called once for each of its run's partitions."""

    calls: list[tuple[Partition, Any]]
    is_item: bool = False
    """Whether a map index was given it to work on. That index is called only for these partitions."""

    @property
    def values(self) -> list[Any]:
        return [value for _, value in self.calls]

    def map(self, function: Callable[[Any], Any]) -> PerPartition:
        return replace(self, calls=[(partition, function(value)) for partition, value in self.calls])

    @cached_property
    def by_partition(self) -> ByPartition[Any]:
        return ByPartition(self.calls)


class MappedOutputs(list[Any]):
    """
    The outputs of a mapped task's indexes, where each may be for other partitions.

    :ivar gaps: the partitions of calls that gave no output, each with the result that says so, if there is one.
    """

    def __init__(self, outputs: Iterable[Any], gaps: Iterable[tuple[Partition, Artifact | None]] = ()) -> None:
        super().__init__(each for each in outputs if not (is_per_partition(each) and not each.calls))
        self.gaps = list(gaps)


def is_per_partition(value: Any) -> bool:
    return isinstance(value, PerPartition)


def artifacts_in(value: Any) -> list[Artifact]:
    found = find(value, lambda item: isinstance(item, Artifact | PerPartition))
    return [each for item in found for each in (artifacts_in(item.values) if is_per_partition(item) else [item])]
