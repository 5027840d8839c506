"""What the Dag's graph says about a step: what it is, and what lies behind it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from typing import Any

from airflow.sdk import TriggerRule

from airflow_provider_barca.compat.internals import tasks_read_by
from airflow_provider_barca.compat.task_states import PARTS_KEY
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.parts import options_of, pushed_by
from airflow_provider_barca.execution.calls import Ancestors, Gates, Step
from airflow_provider_barca.execution.narrowing import partitions_in
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.batch import artifacts_in
from airflow_provider_barca.store.rank import in_utc


def step_of(task: Any, operator: Any = None) -> Step:
    """Describe a Dag's task. `operator` is the one that runs it, if it is running."""
    options = options_of(task)
    mapped = {each.node_id for each in task.iter_mapped_dependants()} if operator and not task.is_mapped else ()
    return Step(
        task.task_id,
        task.python_callable,
        options,
        options.datasets(task.dag_id, task.task_id),
        multiple_outputs=bool(operator and operator.multiple_outputs),
        mapped_over_by=sorted(mapped),
    )


def ancestors_behind(tasks: Iterable[Any], run: StepContext) -> Ancestors:
    """Find what the plain tasks among these were made from."""
    results: list[Artifact] = []
    read_times: list[dt.datetime] = []
    for task in [] if run.is_test else _behind_plain(tasks):
        if options_of(task):  # The parts of a mapped result have one rank, so for one partition the first will do.
            results += artifacts_in(pushed_by(task, "return_value", run, limit=None if run.varied else 1))
        else:
            started = run.pins.start_of(task.task_id) or run.dag_run.start_date or run.dag_run.run_after
            read_times.append(in_utc(started))
    return Ancestors(results, read_times)


def needs_all_upstream(task: Any) -> bool:
    """Tell whether the task is skipped if any task before it is."""
    return task.trigger_rule in (
        TriggerRule.ALL_SUCCESS,
        TriggerRule.NONE_SKIPPED,
        TriggerRule.ALL_DONE_MIN_ONE_SUCCESS,
    )


def gates_of(task: Any, run: StepContext) -> Gates | None:
    """Airflow passes a skip on for a whole task. These pass it on for one partition of a batch."""
    if not needs_all_upstream(task):
        return None
    gates = Gates([], [])
    group = task.get_closest_mapped_task_group()
    for upstream in filter(options_of, task.upstream_list) if run.varied else ():
        if not upstream.get_needs_expansion():
            gates.made.extend(filter(None, map(partitions_in, pushed_by(upstream, "return_value", run)[-1:])))
        elif upstream.is_mapped or upstream.get_closest_mapped_task_group() is not group:
            rows = pushed_by(upstream, PARTS_KEY, run)
            gates.skipped.extend(at for row in rows for at in row["skipped"] if at.keys() & run.varied)
    return gates


def tasks_behind_mappings(step: Any) -> list[Any]:
    """List the tasks whose values reach this one, directly or through mapped steps."""
    found: dict[str, Any] = {}
    waiting = [step]
    while waiting:
        earlier = [task for task in tasks_read_by(waiting.pop()) if task.task_id not in found]
        found.update((task.task_id, task) for task in earlier)
        waiting += filter(is_mapped_step, earlier)
    return list(found.values())


def is_mapped_step(task: Any) -> bool:
    return bool(options_of(task)) and task.get_needs_expansion()


def note_starts_behind(step: Any) -> None:
    """When the Dag is parsed: have those plain tasks note their start, which Airflow does not tell another task."""
    for task in _behind_plain(tasks_read_by(step)):
        if not (options_of(task) or task.get_needs_expansion() or _note_start in task.on_execute_callback):
            task.on_execute_callback = [*task.on_execute_callback, _note_start]


def _note_start(context: Any) -> None:
    if not (run := StepContext(context)).is_test:
        run.pins.note_start(context["ti"])


def _behind_plain(tasks: Iterable[Any]) -> list[Any]:
    """Follow the values that plain tasks take, back to steps and to tasks that take none."""
    waiting = [task for task in tasks if not options_of(task)]
    seen = set()
    ends = []
    while waiting:
        if (task := waiting.pop()).task_id not in seen:
            seen.add(task.task_id)
            waiting += (earlier := [] if options_of(task) else tasks_read_by(task))
            ends += [] if earlier else [task]
    return ends
