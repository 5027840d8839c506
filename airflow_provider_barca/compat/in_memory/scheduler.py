"""Creates a run, and takes it to its end one task at a time."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Mapping
from typing import Any

from airflow_provider_barca.compat.in_memory.attempt import run_attempt
from airflow_provider_barca.compat.in_memory.dependencies import ready_instances
from airflow_provider_barca.compat.in_memory.mapping import expand, map_length
from airflow_provider_barca.compat.in_memory.operators import without_waiting
from airflow_provider_barca.compat.in_memory.process import as_task_process
from airflow_provider_barca.compat.in_memory.records import WAITING, Instance, Run
from airflow_provider_barca.compat.in_memory.supervisor import Supervisor
from airflow_provider_barca.store.rank import now


def create_run(supervisor: Supervisor, dag: Any, run_type: str, run_after: dt.datetime, **fields: Any) -> Run:
    run = Run(dag, f"{run_type}__{run_after.isoformat()}_{len(supervisor.runs)}", run_type, run_after, **fields)
    run.instances = [Instance(run, task) for task in dag.tasks]
    for task in dag.tasks:
        if task.get_needs_expansion() and map_length(run, task):
            expand(run, task)
    supervisor.runs.append(run)
    return run


def run_to_end(
    supervisor: Supervisor, run: Run, stand_ins: Mapping[str, Callable[[Instance], None]]
) -> list[BaseException]:
    """Give the error of each task that failed for good, in their order. A stand-in does its task's work instead."""
    run.state = "running"
    run.start_date = now()
    errors: list[BaseException] = []
    while ready := ready_instances(run):
        for ti in ready:
            if errors and run.dag.fail_fast and not ti.task.is_teardown:
                ti.state = "skipped"
            if ti.state not in WAITING:  # A task before it in this pass has ruled it out.
                continue
            if stand_in := stand_ins.get(ti.task_id):
                stand_in(ti)
                ti.state = "success"
            elif error := _attempt(supervisor, ti):
                errors.append(error)
    return errors


def _attempt(supervisor: Supervisor, ti: Instance) -> BaseException | None:
    ti.state = "running"
    supervisor.current = ti
    with as_task_process(ti.task):
        error = run_attempt(ti, without_waiting(ti.task))
    supervisor.current = None
    if isinstance(error, KeyboardInterrupt):
        raise error
    if supervisor.unanswered:
        ti.state = "failed"
        error = supervisor.unanswered[0]
        supervisor.unanswered.clear()
    return error if ti.state == "failed" else None
