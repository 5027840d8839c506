"""The text of the rows that a run may still read: events, XComs, and the conf and state of runs and tasks."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator
from typing import Any

from airflow.models import asset as assets
from airflow.models.asset import AssetEvent
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.task_state_store import TaskStateStoreModel
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModelV2
from sqlalchemy import Text, and_, cast, func, or_, select
from sqlalchemy.orm import Session

from airflow_provider_barca.compat.database.session import database
from airflow_provider_barca.compat.database.task_instances import IS_EXECUTING


def unconsumed_events(since: dt.datetime, containing: str) -> Iterator[str]:
    """Yield the `extra` of each event that is no older than `since`, or that Airflow may yet give to a run."""
    with database() as session:
        yield from _texts(session, select(AssetEvent.extra).where(_is_unconsumed(session, since)), containing)


def rows_of_live_runs(since: dt.datetime, containing: str) -> Iterator[str]:
    """Yield the rows of the runs that had not ended by `since`, later XComs, and each task's newest XComs."""
    with database() as session:
        for query in _held_by_runs(since):
            yield from _texts(session, query, containing)


def _held_by_runs(since: dt.datetime) -> list[Any]:
    # A run that ended after the cutoff is young: it may well be cleared, and then needs all that it was given.
    busy = select(TaskInstance.id).where(IS_EXECUTING).filter_by(dag_id=DagRun.dag_id, run_id=DagRun.run_id)
    has_not_ended = or_(DagRun.state.is_(None), DagRun.state.not_in(["success", "failed"]))
    is_live = or_(has_not_ended, DagRun.end_date >= since, busy.correlate(DagRun).exists())
    live_runs = select(DagRun.id).where(is_live)
    instances = select(TaskInstance.id).join(TaskInstance.dag_run).where(DagRun.id.in_(live_runs))
    consumed = select(assets.association_table.c.event_id).where(assets.association_table.c.dag_run_id.in_(live_runs))
    return [
        select(AssetEvent.extra).where(AssetEvent.id.in_(consumed)),
        select(DagRun.conf).where(is_live),
        select(TaskInstance.next_kwargs).where(TaskInstance.id.in_(instances)),
        select(TaskStateStoreModel.value).where(TaskStateStoreModel.dag_run_id.in_(live_runs)),
        select(XComModelV2.value).where(XComModelV2.task_instance_id.in_(instances)),
        select(XComModelV2.value).where(XComModelV2.timestamp >= since),
        _newest_rows(),
    ]


def _newest_rows() -> Any:
    """Select what each task pushed last. A plain task has no Dataset, but its next run may pull that at any age."""
    task = TaskInstance.dag_id, TaskInstance.task_id
    rows = (
        select(XComModelV2.value)
        .join(TaskInstance, TaskInstance.id == XComModelV2.task_instance_id)
        .join(TaskInstance.dag_run)
        .where(TaskInstance.state == "success")
    )
    last = rows.with_only_columns(*task, func.max(DagRun.run_after).label("run_after")).group_by(*task).subquery()
    is_last = and_(task[0] == last.c.dag_id, task[1] == last.c.task_id, DagRun.run_after == last.c.run_after)
    return rows.join(last, is_last)


def _is_unconsumed(session: Session, since: dt.datetime) -> Any:
    """Match the events that are young, or that Airflow may yet give to a run."""
    key_log = assets.PartitionedAssetKeyLog
    partition_run = assets.AssetPartitionDagRun
    awaiting_a_run = select(partition_run.id).where(partition_run.created_dag_run_id.is_(None))
    return or_(
        AssetEvent.timestamp >= since,
        AssetEvent.id.in_(select(assets.AssetDagRunQueue.asset_event_id)),
        AssetEvent.id.in_(select(key_log.asset_event_id).where(key_log.asset_partition_dag_run_id.in_(awaiting_a_run))),
        AssetEvent.id.in_(_backlog(session)),
    )


def _backlog(session: Session) -> Any:
    """Select the events that Dags with `catchup` have not had. Those are in no queue until the next event comes."""
    direct = assets.DagScheduleAssetReference
    by_alias = assets.DagScheduleAssetAliasReference
    dag_ids = session.scalars(select(direct.dag_id).union(select(by_alias.dag_id))).all()
    catching_up = [dag_id for dag_id in dag_ids if _catches_up(dag_id, session)]
    aliased = assets.asset_alias_asset_event_association_table.c
    due = (
        select(direct.dag_id, AssetEvent.id.label("event_id"))
        .join(AssetEvent, AssetEvent.asset_id == direct.asset_id)
        .union_all(select(by_alias.dag_id, aliased.event_id).where(aliased.alias_id == by_alias.alias_id))
        .subquery()
    )
    is_consumed = assets.build_consumed_by_dag_clause(due.c.dag_id, due.c.event_id)
    return select(due.c.event_id).where(due.c.dag_id.in_(catching_up), ~is_consumed)


def _catches_up(dag_id: str, session: Session) -> bool:
    serialized = SerializedDagModel.get(dag_id, session=session)
    return serialized is None or serialized.dag.catchup


def _texts(session: Session, query: Any, containing: str) -> Iterator[str]:
    text = cast(query.selected_columns[0], Text)
    rows = query.with_only_columns(text).where(text.contains(containing))
    return iter(session.scalars(rows.execution_options(include_all_attempts=True, yield_per=500)))
