"""What a step derives from by way of plain tasks, whose values do not say what they were made from, or when."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from typing import Any, NamedTuple

from airflow_provider_barca.compat.internals import stored_rows, tasks_read_by
from airflow_provider_barca.compat.xcom_rows import decode_row
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.parts import options_of
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.batch import artifacts_in
from airflow_provider_barca.store.rank import in_utc


class Ancestors(NamedTuple):
    results: list[Artifact]
    """Those of the steps before the plain tasks."""
    read_times: list[dt.datetime]
    """When each plain task started that has no task before it, and so reads the outside world."""

    @classmethod
    def behind(cls, tasks: Iterable[Any], run: StepContext) -> Ancestors:
        found = cls([], [])
        for task in [] if run.is_test else _behind_plain(tasks):
            if options_of(task):  # The parts of a mapped result have one rank, so the first will do.
                rows = stored_rows(task.dag_id, run.producer.run_id, task.task_id, limit=1)
                found.results.extend(artifacts_in([decode_row(row, lambda: run.store) for row in rows]))
            else:
                started = run.pins.start_of(task.task_id) or run.dag_run.start_date or run.dag_run.run_after
                found.read_times.append(in_utc(started))
        return found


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
