"""Task instances. Each attempt is a row with an id of its own."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.models.taskinstance import TaskInstance
from sqlalchemy import func, select

from airflow_provider_barca.compat.database.session import database, plain_session

IS_EXECUTING = TaskInstance.state.in_(["running", "restarting"])
_IDS_A_QUERY = 500


class ExecutingTask(NamedTuple):
    dag_id: str
    task_id: str
    run_id: str
    started_at: dt.datetime | None


def attempt_states(attempts: Iterable[str]) -> dict[str, str | None]:
    """Give the state of each of these attempts that the database has."""
    ids = set()
    for attempt in attempts:
        with suppress(ValueError):
            ids.add(UUID(attempt))
    wanted = list(ids)
    states = {}
    query = select(TaskInstance.id, TaskInstance.state).execution_options(include_all_attempts=True)
    with database() as session:
        for start in range(0, len(wanted), _IDS_A_QUERY):
            rows = session.execute(query.where(TaskInstance.id.in_(wanted[start : start + _IDS_A_QUERY])))
            states.update({str(attempt): state for attempt, state in rows})
    return states


def count_instances(dag_id: str, run_id: str, task_id: str, states: list[str]) -> int:
    instances = select(func.count(TaskInstance.id)).where(TaskInstance.state.in_(states))
    with plain_session() as session:
        return session.scalar(instances.filter_by(dag_id=dag_id, run_id=run_id, task_id=task_id)) or 0


def executing_tasks() -> list[ExecutingTask]:
    tasks = select(TaskInstance.dag_id, TaskInstance.task_id, TaskInstance.run_id, TaskInstance.start_date)
    with database() as session:
        rows: Any = session.execute(tasks.where(IS_EXECUTING).execution_options(include_all_attempts=True))
        return list(map(ExecutingTask._make, rows))


def mapped_tasks() -> list[tuple[str, str, str, dt.datetime]]:
    """List the Dag id, task id, run id and `run_after` of each mapped task in each run."""
    names = TaskInstance.dag_id, TaskInstance.task_id, TaskInstance.run_id, DagRun.run_after
    query = select(*names).join(TaskInstance.dag_run).where(TaskInstance.region_index >= 0).distinct()
    with database() as session:
        rows: Any = session.execute(query.execution_options(include_all_attempts=True))
        return list(map(tuple, rows))


def logged_attempts() -> set[tuple[str, str | None]]:
    """Give the id and run id of each attempt in the audit log, which outlasts a run that is deleted."""
    with database() as session:
        rows: Any = session.execute(select(Log.task_instance_id, Log.run_id).where(Log.task_instance_id.is_not(None)))
        return {(str(attempt), run_id) for attempt, run_id in rows}
