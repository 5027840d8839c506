"""The results of a mapped step for which no map index ran. They are empty, so that the one before does not stand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from airflow.sdk.definitions.xcom_arg import XComArg

from airflow_provider_barca.compat.internals import expansion_of, index_states, is_skipped_by, tasks_read_by
from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.inputs import is_input
from airflow_provider_barca.datasets.parts import label_of_all, options_of
from airflow_provider_barca.decorators.ancestors import Ancestors
from airflow_provider_barca.execution.arguments import Arguments
from airflow_provider_barca.execution.dimensions import dimensions_for, label_with
from airflow_provider_barca.execution.splitting import Call, split
from airflow_provider_barca.store.artifact import Artifact, Label
from airflow_provider_barca.store.batch import artifacts_in
from airflow_provider_barca.store.lineage import Lineage, first_lost
from airflow_provider_barca.store.partitions import Selector, agree, make_partition, partition_id, within
from airflow_provider_barca.utils.nesting import holds, substitute
from airflow_provider_barca.xcom.outputs import count_items, is_task_output, resolve_by_reference


def labels_of_empty_mappings(step: Any, states: dict[int, str | None], run: StepContext) -> list[Label]:
    """One for each call whose list was empty. Its partition lacks any dimension that the items would have given."""
    is_wholly_empty = "success" not in states.values() and _maps_over_nothing(step, run)
    if not (is_wholly_empty or (run.varied and "success" in states.values())):
        return []
    options = options_of(step)
    function = step.python_callable
    labels: list[Label] = []
    keywords = step.partial_kwargs["op_kwargs"] if step.is_mapped else step.op_kwargs
    literal = {name: value for name, value in keywords.items() if not holds(value, is_task_output)}
    args = [None if holds(value, is_task_output) else value for value in ([] if step.is_mapped else step.op_args)]
    steps, plain = _unmapped_tasks_behind(step)
    outputs = [resolve_by_reference(XComArg(each), run.context) for each in steps]
    lists = {task.task_id for source in expansion_of(step) for task, _ in XComArg.iter_xcom_references(source)}

    def render(value: Any) -> Any:
        fill = partial(run.context["task"].render_template, context=run.context)
        return fill(substitute(value, is_input, lambda source: source.rendered(fill, run)))

    for call in split(Call(run, args, literal, outputs), function, options, render):
        lengths = [each.length for each in artifacts_in(call.mapped_over) if each.producer.task_id in lists]
        if is_wholly_empty or (call.partition and 0 in lengths):
            with call.run.as_current():
                arguments = Arguments(function, call, Ancestors.behind(plain, run), options.partition_on)
                labels += _labels(step, arguments, call.run)
    return labels


def labels_of_vanished(step: Any, made: list[Label], empty: list[Label], run: StepContext) -> list[Label]:
    """
    Give the labels of `empty` that name a whole partition, and those of the partitions that have vanished.

    A run for a day or a file makes all of it. So if it no longer makes one store's partition, that is empty now.
    """
    names = set(options_of(step).partition_on or ())
    labels = {_place(label): label for label in empty if label.partition.keys() >= names}
    scopes = defaultdict(list)
    # A conf of the user's own may have chosen some of the items.
    for label in [*made, *empty] if all(name.startswith(("partition", "barca_")) for name in run.conf) else ():
        scope = within({"ts", *run.partition, *run.varied}, label.partition)
        if scope and scope.keys() < names and agree(scope, run.partition):
            scopes[_place(label := replace(label, partition=scope))].append(label)
    for siblings in scopes.values():
        ours = label_of_all(siblings, run.producer, run.store)
        for partition, earlier in open_catalog(ours.dataset or "", run.store).find(Selector.of(ours.partition)):
            if partition.keys() == names and _replaces(ours, earlier, step):
                labels[_place(earlier)] = replace(ours, partition=partition)
    taken = set(map(_place, made))
    return [label for place, label in labels.items() if place not in taken]


def _replaces(ours: Label, earlier: Artifact, step: Any) -> bool:
    assert ours.rank and earlier.rank and isinstance(ours.lineage, Lineage)
    producer_runs = {(part.producer.dag_id, part.producer.task_id) for part in earlier.read_parts()}
    return (
        ours.rank.rule in ("arrival", "period")
        and producer_runs == {(step.dag_id, step.task_id)}
        and (ours.rank.position, ours.rank.read_at) >= (earlier.rank.position, earlier.rank.read_at)
        and not first_lost(earlier.read_lineage().sources, ours.lineage.sources)
    )


def _labels(step: Any, arguments: Arguments, run: StepContext) -> Iterator[Label]:
    options = options_of(step)
    for dataset in options.datasets(step.dag_id, step.task_id).values():
        names = options.partition_on
        # With no item to go by, the dimensions that the step's results have had are a better guide than its inputs.
        if names is None and (newest := open_catalog(dataset, run.store).newest()):
            names = newest.dimensions if set(newest.dimensions) <= {"ts", *run.partition} else None
        dimensions = dimensions_for(names, arguments, run)
        partition = make_partition({name: value for name, value in dimensions.items() if value is not None})
        yield replace(label_with(partition, options.partition_on, step, arguments, run), dataset=dataset)


def _maps_over_nothing(task: Any, run: StepContext) -> bool:
    """Airflow skips such a task, as it does one that a branch or a skipped upstream task has ruled out."""
    sources = expansion_of(task)
    run_id = run.producer.run_id
    lists = {each.task_id: each for source in sources for each, _ in XComArg.iter_xcom_references(source)}
    needed = [*lists.values(), *(task.upstream_list if task.trigger_rule == "all_success" else ())]
    for upstream in {each.task_id: each for each in needed}.values():
        has_succeeded = "success" in index_states(task.dag_id, run_id, upstream.task_id).values()
        if not (has_succeeded or (upstream.get_needs_expansion() and _maps_over_nothing(upstream, run))):
            return False
    if any(is_skipped_by(upstream, task, run_id) for upstream in task.upstream_list):
        return False
    return any(count_items(source, run.context) == 0 for source in sources)


def _unmapped_tasks_behind(step: Any) -> tuple[list[Any], list[Any]]:
    """The steps, and the plain tasks, whose values reach this one directly or through other mapped steps."""
    found: dict[str, Any] = {}
    waiting = [step]
    while waiting:
        earlier = [task for task in tasks_read_by(waiting.pop()) if task.task_id not in found]
        found.update((task.task_id, task) for task in earlier)
        waiting += [task for task in earlier if options_of(task) and task.get_needs_expansion()]
    steps = [task for task in found.values() if options_of(task) and not task.get_needs_expansion()]
    return steps, [task for task in found.values() if not options_of(task)]


def _place(label: Label) -> tuple[str | None, str]:
    return label.dataset, partition_id(label.partition)
