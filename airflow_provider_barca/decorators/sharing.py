"""How many map indexes share a partition. One that is alone in it publishes its result at once."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from airflow.sdk import XComArg

from airflow_provider_barca.compat.sdk import MappedArgument, PlainXComArg, list_behind
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.parts import check_against_other_parts
from airflow_provider_barca.store.artifact import Artifact, Label
from airflow_provider_barca.store.batch import PerPartition
from airflow_provider_barca.store.partitions import Partition, agree, make_partition, value_text


def as_part(run: StepContext, label: Label, arguments: Mapping[str, Any]) -> Label:
    """The count is exact where the expansion shows it. Otherwise any index that fails holds the result back."""
    parts = _sharing(label.partition, arguments, run) if label.partition else run.producer.map_count
    check_against_other_parts(label := replace(label, parts=parts), run)
    return label


def _sharing(partition: Partition, arguments: Mapping[str, Any], run: StepContext) -> int:
    count = run.producer.map_count
    expansion = run.expansion if run.task.is_mapped else _lists_of_group(run.task)
    if not isinstance(expansion, Mapping):
        rows = _listed(expansion, run)
        if rows is None or not all(isinstance(row, Mapping) for row in rows):
            return count
        return sum(all(_may_be_in(partition, name, row.get(name)) for name in partition) for row in rows)
    if run.task.is_mapped and len(expansion) == 1:
        ((name, source),) = expansion.items()
        part = arguments.get(name)
        is_of_one_step = isinstance(source, PlainXComArg) and isinstance(part, Artifact)
        if is_of_one_step and _is_part_within(part, partition, run):
            return min(count, part.parts)  # type: ignore[union-attr]
    share = Fraction(1)
    for name in partition.keys() & expansion.keys():
        if items := _listed(expansion[name], run):
            share *= Fraction(sum(_may_be_in(partition, name, item) for item in items), len(items))
    return int(count * share)


def _is_part_within(part: Any, partition: Partition, run: StepContext) -> bool:
    """Whether there is one index for each part of a mapped upstream, in that part's partition."""
    is_sibling = part.producer.run_id == run.producer.run_id and part.producer.map_index >= 0
    return is_sibling and bool(part.partition) and part.partition.items() <= partition.items()


def _lists_of_group(task: Any) -> dict[str, Any]:
    """Give each of a mapped task group's lists under one parameter that takes its item."""
    given = inspect.signature(task.python_callable).bind_partial(*task.op_args, **task.op_kwargs).arguments
    behind = {name: list_behind(value) for name, value in given.items() if isinstance(value, MappedArgument)}
    by_list = {found[0]: (name, found[1]) for name, found in behind.items() if found}
    return dict(by_list.values())


def _listed(source: Any, run: StepContext) -> Any:
    items = source.resolve(run.context) if isinstance(source, XComArg) else source
    return items if isinstance(items, list | tuple) else None


def _may_be_in(partition: Partition, name: str, item: Any) -> bool:
    if isinstance(item, PerPartition):
        return any(agree(its, partition) and _may_be_in(partition, name, value) for its, value in item.calls)
    # A template, a missing value or a task's output may turn out to be anything.
    if item is None or isinstance(item, XComArg | Artifact) or "{" in str(item):
        return True
    return value_text(make_partition({name: item})[name]) == value_text(partition[name])
