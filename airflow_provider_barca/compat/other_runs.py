"""What a task or trigger can ask its supervisor about the runs of any Dag."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from typing import NamedTuple

from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import GetPreviousTI
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance


class Instance(NamedTuple):
    run_id: str
    logical_date: dt.datetime
    ended_at: dt.datetime | None


def count_instances(
    dag_id: str, task_ids: list[str], states: Iterable[str] | None = None, map_index: int | None = None
) -> int:
    wanted = None if states is None else list(states)
    return RuntimeTaskInstance.get_ti_count(dag_id, map_index, task_ids=task_ids, states=wanted)


def count_runs(dag_id: str, state: str) -> int:
    return RuntimeTaskInstance.get_dr_count(dag_id, states=[state])


def run_state(dag_id: str, run_id: str) -> str:
    return RuntimeTaskInstance.get_dagrun_state(dag_id, run_id)


def task_states(dag_id: str, run_ids: list[str], task_ids: list[str] | None = None) -> dict[str, dict[str, str]]:
    """Give the state of each task instance, by run id and then by the instance's name."""
    return RuntimeTaskInstance.get_task_states(dag_id, task_ids=task_ids, run_ids=run_ids)


def previous_instance(dag_id: str, task_id: str, map_index: int, before: dt.datetime) -> Instance | None:
    """Find the task's instance with the greatest logical date before this one. Only a worker gets an answer."""
    request = GetPreviousTI(dag_id=dag_id, task_id=task_id, logical_date=before, map_index=map_index)
    ti = getattr(task_runner.SUPERVISOR_COMMS.send(request), "task_instance", None)
    return Instance(ti.run_id, ti.logical_date, ti.end_date) if ti else None
