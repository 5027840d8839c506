"""How many instances a mapped task has, or a task in a mapped task group."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from airflow.sdk.definitions._internal.types import is_arg_set
from airflow.sdk.definitions.xcom_arg import ConcatXComArg, MapXComArg, PlainXComArg, ZipXComArg

from airflow_provider_barca.compat.in_memory.records import FINISHED, RETURN_KEY, Instance, Run


def expand(run: Run, task: Any) -> None:
    """Make the task's instances match its input, which after a clear may have another length."""
    instances = run.of(task.task_id)
    length = map_length(run, task)
    first = instances[0]
    if first.map_index < 0:
        if not length:
            first.state = "upstream_failed" if length is None else "skipped"
            return
        first.map_index = 0
    if length is not None:
        for ti in instances[length:]:
            ti.state = "removed"
        run.instances += [Instance(run, task, index) for index in range(len(instances), length)]


def map_length(run: Run, task: Any) -> int | None:
    """Count the task's indexes, or give None if an input is missing."""
    if task.task_id in run.fixed_lengths:
        return run.fixed_lengths[task.task_id]
    if task.is_mapped:
        expansion = task._get_specified_expand_input().value
    else:
        expansion = task.get_closest_mapped_task_group()._expand_input.value
    return _combined(run, expansion.values() if isinstance(expansion, dict) else [expansion], math.prod)


def _length(run: Run, source: Any) -> int | None:
    match source:
        case MapXComArg():
            return _length(run, source.arg)
        case ZipXComArg():
            return _combined(run, source.args, max if is_arg_set(source.fillvalue) else min)
        case ConcatXComArg():
            return _combined(run, source.args, sum)
        case PlainXComArg():
            upstream = run.of(source.operator.task_id)
            if not source.operator.get_needs_expansion():
                return upstream[0].mapped_length
            if source.operator.is_mapped and all(ti.state in FINISHED for ti in upstream):
                return sum(RETURN_KEY in ti.xcoms for ti in upstream)
            return None
    return len(source)


def _combined(run: Run, sources: Iterable[Any], combine: Callable[[Any], int]) -> int | None:
    lengths = [_length(run, source) for source in sources]
    return None if None in lengths else combine(lengths)
