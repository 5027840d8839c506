"""From an operator's arguments, as the Dag wrote them, to the calls that its step makes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from airflow.sdk import XComArg

from airflow_provider_barca.compat.internals import expansion_of
from airflow_provider_barca.compat.sdk import PlainXComArg
from airflow_provider_barca.compat.xcom_rows import decode_row
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.inputs import is_input
from airflow_provider_barca.decorators.graph import ancestors_behind, gates_of, is_mapped_step, needs_all_upstream
from airflow_provider_barca.decorators.mapped_results import with_gaps
from airflow_provider_barca.decorators.sharing import as_part
from airflow_provider_barca.execution.calls import Call, Resolved, Step
from airflow_provider_barca.execution.splitting import split
from airflow_provider_barca.store.partitions import Partition, agreed
from airflow_provider_barca.store.reading import is_unread
from airflow_provider_barca.utils.nesting import find, holds, substitute
from airflow_provider_barca.xcom.outputs import MAPPED_OVER, is_task_output, resolve_by_reference
from airflow_provider_barca.xcom.tested import newest_rows


def calls_of(step: Step, written: Call, render: Callable[[Any], Any]) -> list[Call]:
    """Pull other tasks' outputs as references, and render the templates: once, or for each partition of a batch."""
    run = written.run
    given = _without_ordering_arguments(step, written)
    if run.is_test and not (run.events or isinstance(run.conf.get("partition"), Mapping)):
        run.partition = {**run.partition, **_partition_of_test_inputs(given, run)}
    run.add_dimensions()
    carriers: list[Any] = []

    def pull(output: Any) -> Resolved:
        value = resolve_by_reference(output, run.context)
        is_mapping = isinstance(output, PlainXComArg) and isinstance(value, list) and is_mapped_step(output.operator)
        if run.is_test or not (is_mapping and (run.varied or not value)):
            return Resolved(value)
        outputs = with_gaps(value, output.operator, run, needs_all=needs_all_upstream(run.task))
        if run.varied:
            return Resolved(outputs)
        carriers.extend(carrier for _, carrier in outputs.gaps if carrier)
        return Resolved(value)

    args, kwargs = substitute(given, is_task_output, pull)
    upstream = [task for task, _ in XComArg.iter_xcom_references([given, expansion_of(run.task)])]
    whole = replace(
        written,
        args=args,
        kwargs=kwargs,
        carriers=[*run.context.get(MAPPED_OVER, {}).values(), *carriers],
        ancestors=ancestors_behind(upstream, run),
        as_part=partial(as_part, run) if run.producer.map_count > 1 and not run.is_test else None,
    )
    if run.varied:
        return split(step, whole, render, gates_of(run.task, run))
    return [replace(whole, args=render(args), kwargs=render(kwargs), templates_dict=render(whole.templates_dict))]


def _without_ordering_arguments(step: Step, call: Call) -> list[Any]:
    """A task's output that is given to a parameter named `_like_this` only orders the tasks."""
    sources = call.run.expansion if isinstance(call.run.expansion, Mapping) else {}

    def passed(name: str, value: Any) -> Any:
        is_ordering = name.startswith("_") and (holds(value, is_task_output) or is_task_output(sources.get(name)))
        return None if is_ordering else value

    parameters = inspect.signature(step.function).parameters.values()
    names = [each.name for each in parameters if each.kind <= inspect.Parameter.VAR_POSITIONAL]
    args = [passed(names[min(index, len(names) - 1)], value) for index, value in enumerate(call.args)]
    return [args, {name: passed(name, value) for name, value in call.kwargs.items()}]


def _partition_of_test_inputs(arguments: Any, run: StepContext) -> Partition:
    partitions = [source.test_partition(run) for source in find(arguments, is_input)]
    for upstream in run.task.upstream_task_ids:
        for pushed in newest_rows(run.task.dag_id, upstream, "return_value"):
            partitions += [item.partition for item in find(decode_row(pushed.row, lambda: run.store), is_unread)]
    return agreed(partitions)
