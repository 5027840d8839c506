"""
Which of barca's events a Dag has missed: Airflow queues none for a Dag that is paused. It reads Airflow's database.

Each consumer has a cursor, a row of the asset state store. Events up to it are settled, whatever becomes of their runs.
"""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from airflow.configuration import conf
from airflow.models.asset import (
    AssetDagRunQueue,
    AssetEvent,
    AssetModel,
    DagScheduleAssetNameReference,
    DagScheduleAssetReference,
    DagScheduleAssetUriReference,
    PartitionedAssetKeyLog,
    build_consumed_by_dag_clause,
)
from airflow.models.asset_state_store import AssetStateStoreModel
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from sqlalchemy import and_, func, literal, or_, select, union_all
from sqlalchemy.orm import Session

from airflow_provider_barca.compat.xcom_rows import ARTIFACT
from airflow_provider_barca.datasets.context import REPLAYED_EVENTS
from airflow_provider_barca.watchers.ledger import event_id

CURSOR_PREFIX = "barca.cursor."

_EVENTS_SAMPLED = 20
_EVENTS_AT_ONCE = 500


@dataclass(frozen=True)
class Consumer:
    """A Dag, and one Asset that it is scheduled on."""

    dag_id: str
    asset_id: int
    asset: str
    scheduled_at: dt.datetime
    is_paused: bool
    is_partitioned: bool
    newest_event_at: dt.datetime
    stored_cursor: str | None

    @property
    def catches_up(self) -> bool:
        """A partitioned Dag has no queue. With teams, Airflow may have kept an event from the Dag on purpose."""
        return not (self.is_partitioned or conf.getboolean("core", "multi_team"))

    def cursor(self, session: Session) -> dt.datetime | None:
        """None for an Asset that is not barca's."""
        if self.stored_cursor:
            return max(self.scheduled_at, dt.datetime.fromisoformat(json.loads(self.stored_cursor)))
        newest_first = AssetEvent.timestamp.desc()
        extras = select(AssetEvent.extra).filter_by(asset_id=self.asset_id).order_by(newest_first)
        if not any(map(_subject, session.scalars(extras.limit(_EVENTS_SAMPLED)))):
            return None
        # Before the last event that it was given, one that it missed looks like one whose run was deleted.
        given = select(AssetEvent.timestamp).where(self._events_after(self.scheduled_at), self._was_given())
        return session.scalar(given.order_by(newest_first).limit(1)) or self.scheduled_at

    def first_not_given(self, session: Session, cursor: dt.datetime) -> dt.datetime | None:
        times = select(AssetEvent.timestamp).where(self._events_after(cursor), ~self._was_given())
        return session.scalar(times.order_by(AssetEvent.timestamp).limit(1))

    def missed(self, session: Session, cursor: dt.datetime) -> list[int]:
        """The ids of the events after `cursor` that it still needs: each of a watcher's, and each partition's last."""
        if not self.first_not_given(session, cursor):
            return []
        replayed_at = self._replays(session, cursor)
        events: Any = select(AssetEvent.id, AssetEvent.timestamp, AssetEvent.extra, self._was_given())
        events = events.where(self._events_after(cursor)).order_by(AssetEvent.timestamp, AssetEvent.id)
        last: dict[Hashable, int | None] = {}
        rows: Any = session.execute(events.execution_options(yield_per=_EVENTS_AT_ONCE))
        for number, at, extra, was_given in rows:
            if subject := _subject(extra):
                last[subject] = None if was_given or at < replayed_at.get(subject, at) else number
        return sorted(filter(None, last.values()))

    def _replays(self, session: Session, since: dt.datetime) -> dict[Hashable, dt.datetime]:
        runs = select(DagRun.run_after, DagRun.conf).filter_by(dag_id=self.dag_id, run_type="manual")
        replayed_at = {}
        rows: Any = session.execute(runs.where(DagRun.run_after > since).order_by(DagRun.run_after))
        for at, run_conf in rows:
            events = (run_conf or {}).get(REPLAYED_EVENTS)
            for event in events if isinstance(events, list) else ():  # Anyone can write a run's conf.
                if isinstance(event, dict) and event.get("asset") == self.asset:
                    replayed_at[_subject(event.get("extra"))] = at
        return replayed_at

    def _events_after(self, cursor: dt.datetime) -> Any:
        # An event with a partition key is only for partitioned Dags, and one without only for the others.
        key = AssetEvent.partition_key
        is_for_it = key.is_not(None) if self.is_partitioned else key.is_(None)
        return and_(AssetEvent.asset_id == self.asset_id, AssetEvent.timestamp > cursor, is_for_it)

    def _was_given(self) -> Any:
        # One statement sees an event either in the queue or with its run, even as the scheduler moves it.
        queue: Any = PartitionedAssetKeyLog if self.is_partitioned else AssetDagRunQueue
        queued = select(queue).where(queue.target_dag_id == self.dag_id, queue.asset_event_id == AssetEvent.id)
        return or_(queued.exists(), build_consumed_by_dag_clause(self.dag_id, AssetEvent.id))


def consumers(session: Session, until: dt.datetime) -> list[Consumer]:
    """Those whose Asset has had an event by then. It is one query, which reads no more for a longer history."""
    by_id = DagScheduleAssetReference
    by_name = DagScheduleAssetNameReference
    by_uri = DagScheduleAssetUriReference
    schedules = union_all(
        select(by_id.dag_id, by_id.asset_id, by_id.created_at),
        select(by_name.dag_id, AssetModel.id, by_name.created_at).join(AssetModel, AssetModel.name == by_name.name),
        select(by_uri.dag_id, AssetModel.id, by_uri.created_at).join(AssetModel, AssetModel.uri == by_uri.uri),
    ).subquery()
    newest = select(func.max(AssetEvent.timestamp)).where(
        AssetEvent.asset_id == AssetModel.id, AssetEvent.timestamp <= until
    )
    cursor = select(AssetStateStoreModel.value).where(
        AssetStateStoreModel.asset_id == AssetModel.id,
        AssetStateStoreModel.key == literal(CURSOR_PREFIX) + DagModel.dag_id,
    )
    query = (
        select(
            DagModel.dag_id,
            AssetModel.id,
            AssetModel.name,
            schedules.c.created_at,
            or_(DagModel.is_paused, DagModel.is_draining),
            DagModel.timetable_partitioned,
            newest.scalar_subquery(),
            cursor.scalar_subquery(),
        )
        .select_from(schedules)
        .join(DagModel, DagModel.dag_id == schedules.c.dag_id)
        .join(AssetModel, AssetModel.id == schedules.c.asset_id)
        .where(~DagModel.is_stale, AssetModel.active.has())
        .order_by(DagModel.dag_id, AssetModel.name)
    )
    rows: Any = session.execute(query)
    found = (Consumer(*row) for row in rows)
    return [consumer for consumer in found if consumer.newest_event_at]


def _subject(extra: Any) -> Hashable:
    """An event replaces earlier ones with the same subject. None for one that is not barca's."""
    if not isinstance(extra, dict):
        return None
    if ARTIFACT in extra:
        # In 0.1.0, each map index had an event for its part.
        return str(extra.get("partition_id")), str(extra.get("part", "whole"))
    try:
        return event_id(extra)
    except (KeyError, TypeError):
        return None
