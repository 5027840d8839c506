"""What Airflow's database says is going on, and which artifacts that involves."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass, field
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

from airflow_provider_barca.catalog.entries import task_run_hash
from airflow_provider_barca.compat.database.consumers import database
from airflow_provider_barca.gc.inventory import mentions
from airflow_provider_barca.store.artifact import ARTIFACTS_FOLDER, Producer
from airflow_provider_barca.store.names import slug

_EXECUTING = TaskInstance.state.in_(["running", "restarting"])
_CLOCK_SLACK_SECONDS = 300


@dataclass
class Activity:
    """Runs and tasks are named as in the store's keys."""

    mentioned: set[str]
    """The files that unfinished runs, unconsumed events, young rows and each task's newest rows refer to."""

    runs: set[tuple[str, str]]
    unfinished: set[tuple[str, str]]

    executing: dict[tuple[str, str], float]
    """For each Dag and task that is on a worker, a time before its start by any host's clock."""

    ended_lately: set[tuple[str, str]] = field(default_factory=set)


def read_activity(cutoff: float) -> Activity:
    """Each query follows the one whose rows may turn into its own: an event into a run, a running task into XComs."""
    since = dt.datetime.fromtimestamp(cutoff, dt.UTC)
    with database() as session:
        mentioned = _mentioned(session, select(AssetEvent.extra).where(_is_unconsumed(session, since)))
        executing: dict[tuple[str, str], float] = {}
        tasks = select(TaskInstance.dag_id, TaskInstance.task_id, TaskInstance.run_id, TaskInstance.start_date)
        unfinished = set()
        rows: Any = session.execute(_of_all_attempts(tasks.where(_EXECUTING))).all()
        for dag_id, task_id, run_id, start in rows:
            task = (slug(dag_id), slug(task_id))
            began = start.timestamp() - _CLOCK_SLACK_SECONDS if start else 0
            executing[task] = min(began, executing.get(task, began))
            unfinished.add((slug(dag_id), slug(run_id)))
        runs = set()
        ended_lately = set()
        rows = session.execute(select(DagRun.dag_id, DagRun.run_id, DagRun.state, DagRun.end_date))
        for dag_id, run_id, state, end in rows:
            runs.add(run := (slug(dag_id), slug(run_id)))
            if state not in ("success", "failed"):
                unfinished.add(run)
            elif end and end >= since:
                ended_lately.add(run)
        for query in _held_by_runs(since):
            mentioned |= _mentioned(session, query)
    return Activity(mentioned, runs, unfinished, executing, ended_lately)


def mapped_task_runs() -> set[str]:
    """Those that Airflow has, and so could clear, as the catalog names them."""
    names = TaskInstance.dag_id, TaskInstance.task_id, TaskInstance.run_id, DagRun.run_after
    query = select(*names).join(TaskInstance.dag_run).where(TaskInstance.region_index >= 0).distinct()
    with database() as session:
        rows: Any = session.execute(_of_all_attempts(query))
        return {task_run_hash(Producer(*row)) for row in rows}


def _held_by_runs(since: dt.datetime) -> list[Any]:
    # A run that ended after the cutoff is young: it may well be cleared, and then needs all that it was given.
    busy = select(TaskInstance.id).where(_EXECUTING).filter_by(dag_id=DagRun.dag_id, run_id=DagRun.run_id)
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
    """A plain task has no Dataset, but its next run may pull what it pushed last, however long ago that was."""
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
    """Whether an event is young, or Airflow may yet give it to a run."""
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
    """The events that Dags with `catchup` have not had. Those are in no queue until the next event comes."""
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


def _mentioned(session: Session, query: Any) -> set[str]:
    text = cast(query.selected_columns[0], Text)
    rows = _of_all_attempts(query.with_only_columns(text).where(text.contains(ARTIFACTS_FOLDER)))
    return {key for row in session.scalars(rows.execution_options(yield_per=500)) for key in mentions(row.encode())}


def _of_all_attempts(query: Any) -> Any:
    return query.execution_options(include_all_attempts=True)
