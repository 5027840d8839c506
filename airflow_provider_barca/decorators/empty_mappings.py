"""A mapping over an empty list runs no index. Its result is empty, so that the one before does not stand."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from airflow.sdk import XComArg

from airflow_provider_barca.compat.internals import expansion_of, index_states, is_skipped_by
from airflow_provider_barca.compat.sdk import PlainXComArg
from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.inputs import is_input
from airflow_provider_barca.datasets.parts import Made, made_by_indexes, options_of
from airflow_provider_barca.decorators.graph import (
    ancestors_behind,
    gates_of,
    is_mapped_step,
    needs_all_upstream,
    step_of,
    tasks_behind_mappings,
)
from airflow_provider_barca.execution.arguments import Arguments
from airflow_provider_barca.execution.calls import Call, Step
from airflow_provider_barca.execution.dimensions import dimensions_for
from airflow_provider_barca.execution.labels import label_with
from airflow_provider_barca.execution.splitting import split
from airflow_provider_barca.store.artifact import Label
from airflow_provider_barca.store.partitions import ByPartition, make_partition
from airflow_provider_barca.utils.nesting import holds, substitute
from airflow_provider_barca.xcom.outputs import count_items, is_task_output, last_output


def labels_of_empty_mappings(task: Any, made: Made, run: StepContext) -> list[Label]:
    """Give one for each call that had no item. Its partition lacks any dimension that the items would have given."""
    has_run = "success" in made.states.values()
    if not (run.varied if has_run else _maps_over_nothing(task, run)):
        return []
    step = step_of(task)
    behind = tasks_behind_mappings(task)
    handled = [*(artifact.partition for artifact in made.artifacts), *made.skipped] if has_run else []
    for earlier in filter(is_mapped_step, behind):  # What it skipped is not empty.
        states = index_states(task.dag_id, run.producer.run_id, earlier.task_id)
        handled += made_by_indexes(earlier, states, run).skipped if "success" in states.values() else []
    by_partition = ByPartition((partition, partition) for partition in handled)
    labels: list[Label] = []
    for call in _calls_with_no_item(task, step, behind, run):
        if not by_partition.agreeing(call.partition):
            with call.run.as_current():
                labels += _labels(step, call)
    return labels


def _calls_with_no_item(task: Any, step: Step, behind: list[Any], run: StepContext) -> list[Call]:
    keywords = task.partial_kwargs["op_kwargs"] if task.is_mapped else task.op_kwargs
    whole = Call(
        run,
        args=[None if holds(value, is_task_output) else value for value in ([] if task.is_mapped else task.op_args)],
        kwargs={name: value for name, value in keywords.items() if not holds(value, is_task_output)},
        carriers=[last_output(each, run.context) for each in behind if options_of(each) and not is_mapped_step(each)],
        ancestors=ancestors_behind(behind, run),
    )

    def render(value: Any) -> Any:
        fill = partial(run.context["task"].render_template, context=run.context)
        return fill(substitute(value, is_input, lambda source: source.rendered(fill, run)))

    return split(step, whole, render, gates_of(task, run))


def _labels(step: Step, call: Call) -> Iterator[Label]:
    run = call.run
    arguments = Arguments(step, call)
    for dataset in step.datasets.values():
        names = step.options.partition_on
        # With no item to go by, the dimensions that the step's results have had are a better guide than its inputs.
        if names is None and (newest := open_catalog(dataset, run.store).newest()):
            names = tuple(newest.dimensions) if set(newest.dimensions) <= {"ts", *run.partition} else None
        dimensions = dimensions_for(names, arguments, run)
        partition = make_partition({name: value for name, value in dimensions.items() if value is not None})
        yield replace(label_with(partition, step, arguments, run), dataset=dataset)


def _maps_over_nothing(task: Any, run: StepContext) -> bool:
    """Airflow skips such a task, as it does one that a branch or a skipped upstream task has ruled out."""
    sources = expansion_of(task)
    run_id = run.producer.run_id
    lists = [each for source in sources for each, _ in XComArg.iter_xcom_references(source)]
    needed = [*lists, *(task.upstream_list if needs_all_upstream(task) else ())]
    empty = set()
    for upstream in {each.task_id: each for each in needed}.values():
        if "success" not in index_states(task.dag_id, run_id, upstream.task_id).values():
            if not (upstream.get_needs_expansion() and _maps_over_nothing(upstream, run)):
                return False
            empty.add(upstream.task_id)
    if any(is_skipped_by(upstream, task, run_id) for upstream in task.upstream_list):
        return False
    return any(
        (isinstance(source, PlainXComArg) and source.operator.task_id in empty) or not count_items(source, run.context)
        for source in sources
    )
