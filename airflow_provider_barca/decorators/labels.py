"""Which partition a step's result belongs to, and how many map indexes share it."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from airflow.sdk.definitions.xcom_arg import PlainXComArg, XComArg

from airflow_provider_barca.datasets.merging import covered
from airflow_provider_barca.datasets.origins import kept_by, source_of
from airflow_provider_barca.datasets.run import Run, agreed
from airflow_provider_barca.datasets.yields import starting_origins
from airflow_provider_barca.decorators.arguments import Arguments
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.reading import read_as_returned
from airflow_provider_barca.store.artifact import Artifact, Label
from airflow_provider_barca.store.partitions import Partition, make_partition, value_text

log = logging.getLogger(__name__)


def label_for(partition_on: Sequence[str] | None, arguments: Arguments, run: Run) -> Label:
    """The label that all of a step's artifacts have, but for their Datasets."""
    if partition_on is None:
        partition = {name: value for name, value in run.partition.items() if _is_carried(name, value, arguments)}
        covers = covered(partition, arguments.spans, run.starting_partitions)
        if len(covers) == 1 and (run.producer.map_count == 1 or _takes_only_a_part(arguments, run)):
            partition, covers = covers[0], []
    else:
        partition = make_partition({name: _value_of(name, arguments, run) for name in partition_on})
        covers = []
    parts = 1 if run.is_test else _parts(partition, arguments, run)
    label, origins = Label(run.producer, partition=partition, parts=parts, covers=covers), arguments.origins
    if origins and parts > 1 and any(each.producer.map_count > 1 for each in arguments.upstream):
        # The other parts of this result may stem from other files of the run, and each part is judged for them all.
        sources = set(map(source_of, origins))
        origins = origins | {key: each for key, each in starting_origins(run).items() if source_of(key) in sources}
    if covers:
        log.warning(
            "The events that started this run differ in %s, so this step makes one result for %d partitions, which "
            "can only be read together. To get a run for each value, schedule the Dag on when_complete(..., per=...).",
            *(", ".join(name for name in label.dimensions if name not in partition), len(covers)),
        )
    return replace(label, origins=kept_by(label, origins))


def _takes_only_a_part(arguments: Arguments, run: Run) -> bool:
    """Whether each map index has its dimensions from one part of one mapped task, so that none covers another's."""
    sources = list(run.expansion.values()) if isinstance(run.expansion, Mapping) else []
    is_over_one_task = len(sources) == 1 and isinstance(sources[0], PlainXComArg)
    return is_over_one_task and sum(map(any, arguments.spans)) == 1 and not any(a.covers for a in arguments.upstream)


def _is_carried(name: str, value: Any, arguments: Arguments) -> bool:
    return any(name in each and value_text(each[name]) == value_text(value) for each in arguments.partitions)


def _value_of(name: str, arguments: Arguments, run: Run) -> Any:
    parameter = arguments.signature.parameters.get(name)
    candidates = (
        read_as_returned(arguments.value_of(name)),
        run.partition.get(name),
        None if parameter is None or parameter.default is inspect.Parameter.empty else parameter.default,
        agreed(arguments.partitions).get(name),
        run.context.get(name) if name == "ds" else None,
    )
    for value in candidates:
        if value is not None:
            return value
    raise BarcaError(
        f"partition_on names {name!r}, but the step has no such argument, the run's partition has no such dimension, "
        f"and its inputs do not agree on one. Pass {name}=..., or start the run with the conf "
        f'{{"partition": {{"{name}": ...}}}}.'
    )


def _parts(partition: Partition, arguments: Arguments, run: Run) -> int:
    """
    At most this many map indexes share the partition. Once that many have succeeded, its result is whole.

    The bound is exact where the expansion shows it. Otherwise the result counts when the whole task is done.
    """
    count, expansion = run.producer.map_count, run.expansion
    if count == 1 or not partition or expansion is None:
        return count

    def listed(source: Any) -> list[Any] | None:
        items = source.resolve(run.context) if isinstance(source, XComArg) else source
        return items if isinstance(items, list | tuple) else None  # type: ignore[return-value]

    def may_equal(item: Any, name: str) -> bool:
        # A template, a missing value or a task's output may turn out to be anything.
        if item is None or isinstance(item, XComArg | Artifact) or "{" in str(item):
            return True
        return value_text(make_partition({name: item})[name]) == value_text(partition[name])

    if not isinstance(expansion, Mapping):
        rows = listed(expansion)
        if rows is None or not all(isinstance(row, Mapping) for row in rows):
            return count
        return sum(all(may_equal(row.get(name), name) for name in partition) for row in rows)
    part: Any = arguments.value_of(next(iter(expansion))) if len(expansion) == 1 else None
    is_sibling = isinstance(part, Artifact) and part.producer.run_id == run.producer.run_id
    if is_sibling and part.partition and part.partition.items() <= partition.items():
        return min(count, part.parts)  # One index for each part of a mapped upstream, in that part's partition.
    share = Fraction(1)
    for name in partition.keys() & expansion.keys():
        if items := listed(expansion[name]):
            share *= Fraction(sum(may_equal(item, name) for item in items), len(items))
    return int(count * share)
