"""Which partitions a result covers, when the events that started its run differ in a dimension."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import chain

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.partitions import Partition, make_partition, partition_id, partition_order, value_text

MAX_COVERED = 100_000


def covered(partition: Partition, inputs: Iterable[list[Partition]], starting: Iterable[Partition]) -> list[Partition]:
    """The partitions that a step would have made if each event had had its own run; none if they agree."""
    values = defaultdict(set)
    for each in starting:
        for name, value in each.items():
            values[name].add(value_text(value))
    if not (varied := {name: seen for name, seen in values.items() if len(seen) > 1 and name not in partition}):
        return []
    found: list[Partition] = []
    for span in inputs:
        carried = ({name: v for name, v in each.items() if value_text(v) in varied.get(name, ())} for each in span)
        if distinct := _distinct(filter(None, carried)):
            found = _distinct(_joined(found, distinct)) if found else distinct
    _check_count(len(found))
    return sorted((make_partition(partition | each) for each in found), key=partition_order)


def asked_of(dimensions: Collection[str], partition: Partition, spans: list[list[Partition]]) -> list[Partition]:
    """What a run would have asked of a Dataset with these dimensions, if each event had had its own run."""
    own, spans = within(dimensions, partition), [[within(dimensions, each) for each in span] for span in spans]
    asked = covered(own, spans, chain.from_iterable(spans)) or [own]
    shared = set.intersection(*map(set, asked))
    return [within(shared, each) for each in asked]


def within(dimensions: Collection[str], partition: Partition) -> Partition:
    return {name: value for name, value in partition.items() if name in dimensions}


def _joined(left: list[Partition], right: list[Partition]) -> list[Partition]:
    """Each pair that agrees on the dimensions that all have. One without a partner stays as it is."""
    shared = set.intersection(*map(set, left + right))
    sides: dict[str, tuple[list[Partition], list[Partition]]] = defaultdict(lambda: ([], []))
    for side, partitions in enumerate((left, right)):
        for each in partitions:
            sides[partition_id(within(shared, each))][side].append(each)
    _check_count(sum(len(ours) * len(theirs) for ours, theirs in sides.values()))
    return [a | b for ours, theirs in sides.values() for a in ours or [{}] for b in theirs or [{}]]


def _distinct(partitions: Iterable[Partition]) -> list[Partition]:
    return list({partition_id(each): each for each in partitions}.values())


def _check_count(count: int) -> None:
    if count > MAX_COVERED:
        raise BarcaError(
            f"The events that started this run come to {count:,} partitions, and one result covers at most "
            f"{MAX_COVERED:,}. Name the result's dimensions with partition_on=, or start a run for each partition "
            "with `airflow barca replay`."
        )
