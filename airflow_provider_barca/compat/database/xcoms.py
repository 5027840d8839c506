"""XCom rows as the database holds them. None is deserialized."""

from __future__ import annotations

import datetime as dt
from typing import Any

from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel, XComModelV2
from sqlalchemy import select, true

from airflow_provider_barca.compat.database.session import plain_session


def task_xcoms(dag_id: str, run_id: str, task_id: str, map_index: int | None, limit: int) -> list[tuple[str, int, Any]]:
    """List the key, map index and row of a task's XComs, with each index's return value last."""
    query = (
        select(XComModelV2.key, TaskInstance.region_index, XComModelV2.value)
        .join(TaskInstance, TaskInstance.id == XComModelV2.task_instance_id)
        .filter_by(dag_id=dag_id, run_id=run_id, task_id=task_id)
        .where(true() if map_index is None else TaskInstance.region_index == map_index)
        .order_by(TaskInstance.region_index, XComModelV2.key == "return_value", XComModelV2.key)
    )
    with plain_session() as session:
        rows: Any = session.execute(query.limit(limit))
        return list(map(tuple, rows))


def newest_xcoms(dag_id: str, task_id: str, key: str) -> list[tuple[Any, int, dt.datetime, str]]:
    """List the row, map index, time and run id of what a task pushed in the newest run in which it succeeded."""
    pushed = (
        select(XComModel.value, XComModel.map_index, XComModel.timestamp, XComModel.run_id)
        .join(TaskInstance, TaskInstance.id == XComModel.task_instance_id)
        .where(XComModel.dag_id == dag_id, XComModel.task_id == task_id, XComModel.key == key)
        .where(TaskInstance.state == "success")
    )
    newest_first = pushed.order_by(XComModel.run_after.desc(), XComModel.timestamp.desc())
    with plain_session() as session:
        if (newest := session.execute(newest_first.limit(1)).first()) is None:
            return []
        rows: Any = session.execute(pushed.where(XComModel.run_id == newest.run_id))
        return list(map(tuple, rows))
