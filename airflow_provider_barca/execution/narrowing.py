"""Of what other steps made for a whole batch, the share of one call."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from airflow_provider_barca.execution.calls import Gates
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.batch import Batch, MappedOutputs, PerPartition, artifacts_in, is_per_partition
from airflow_provider_barca.store.partitions import ByPartition, Partition, within
from airflow_provider_barca.utils.nesting import find, holds, like


class _Absent(Exception):
    """An upstream step made nothing for the partition."""


class _Mapping:
    """A mapped task's outputs, indexed by the partitions of their calls."""

    def __init__(self, outputs: MappedOutputs, varied: set[str]) -> None:
        placed = [(at, output) for output in outputs for at in partitions_in(output) or [{}]]
        names = {name for at, _ in placed for name in at} if placed else varied
        known = [(within(names, at), each) for at, each in outputs.gaps if not placed or names <= at.keys()]
        self.span = [at for at, _ in [*placed, *known] if at]
        self.outputs = ByPartition(placed)
        self.gaps = ByPartition(known)


class Narrowing:
    def __init__(self, gates: Gates | None) -> None:
        self._needs_all = gates is not None
        self._made = [ByPartition((at, at) for at in each) for each in (gates.made if gates else ())]
        self._skipped = ByPartition((at, at) for at in (gates.skipped if gates else ()))
        self._mappings: dict[int, _Mapping] = {}

    def spans(self, outputs: list[Any], varied: set[str]) -> list[list[Partition]]:
        """List the partitions that each output has. A call's partition agrees with one of every span."""
        spans = []
        optional: dict[frozenset[str], list[Partition]] = defaultdict(list)
        for output in outputs:
            if isinstance(output, MappedOutputs):
                self._mappings[id(output)] = _Mapping(output, varied)
            span = self._mappings[id(output)].span if id(output) in self._mappings else partitions_in(output)
            if span and (self._needs_all or holds(output, _is_item)):
                spans.append(span)
            elif span:
                optional[frozenset(span[0])] += span
        return [*spans, *optional.values()]

    def to(self, partition: Partition, arguments: Any, carriers: list[Any]) -> tuple[Any, list[Any]] | None:
        """Give the call's arguments and carriers, or None if it is not to be made."""
        if self._skipped.agreeing(partition) or not all(made.agreeing(partition) for made in self._made):
            return None
        found: list[Artifact] = []
        try:
            return self._narrowed(arguments, partition, found), [*self._narrowed(carriers, partition, found), *found]
        except _Absent:
            return None

    def _narrowed(self, value: Any, partition: Partition, carriers: list[Artifact]) -> Any:
        """Calls that `partition` does not tell apart come as a batch."""
        if mapping := self._mappings.get(id(value)):
            outputs = {id(each): each for each in mapping.outputs.agreeing(partition)}.values()
            gaps = [] if outputs else mapping.gaps.agreeing(partition)
            if self._needs_all and mapping.span and not (outputs or gaps):
                raise _Absent
            carriers.extend(filter(None, gaps))
            return [self._narrowed(output, partition, carriers) for output in outputs]
        if isinstance(value, PerPartition):
            if not (results := value.by_partition.agreeing(partition)):
                if self._needs_all or value.is_item:
                    raise _Absent
                return None
            is_told_apart = value.is_item or value.calls[0][0].keys() <= partition.keys()
            return results[0] if is_told_apart and len(results) == 1 else Batch.of(results)
        if not holds(value, lambda item: isinstance(item, PerPartition | MappedOutputs)):
            return value
        if _is_of_several_outputs(value):  # Its keys may differ from call to call.
            value = {key: item for key, item in value.items() if item.by_partition.agreeing(partition)} or value
        if isinstance(value, dict):
            return {key: self._narrowed(item, partition, carriers) for key, item in value.items()}
        return like(value, [self._narrowed(item, partition, carriers) for item in value])


def partitions_in(output: Any) -> list[Partition]:
    return [partition for each in find(output, is_per_partition) for partition, _ in each.calls]


def _is_of_several_outputs(value: Any) -> bool:
    if not (isinstance(value, dict) and all(is_per_partition(each) and not each.is_item for each in value.values())):
        return False
    return len({result.producer.task_id for each in value.values() for result in artifacts_in(each.values[:1])}) == 1


def _is_item(value: Any) -> bool:
    return isinstance(value, PerPartition) and value.is_item
