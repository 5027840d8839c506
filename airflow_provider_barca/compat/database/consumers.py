"""
The Dags that are scheduled on each Asset, the events that are for them, and their cursors.

A cursor is a row of the asset state store. Events up to it are settled, whatever becomes of their runs.
"""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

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
    insert_asset_dag_run_queue_rows,
)
from airflow.models.asset_state_store import AssetStateStoreModel
from airflow.models.dag import DagModel
from sqlalchemy import and_, func, insert, literal, or_, select, union_all, update
from sqlalchemy.exc import IntegrityError

from airflow_provider_barca.compat.database.session import database, plain_session

CURSOR_PREFIX = "barca.cursor."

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
        # A partitioned Dag has no queue. With teams, Airflow may have kept an event from the Dag on purpose.
        return not (self.is_partitioned or conf.getboolean("core", "multi_team"))

    @property
    def cursor(self) -> dt.datetime | None:
        return dt.datetime.fromisoformat(json.loads(self.stored_cursor)) if self.stored_cursor else None


class Event(NamedTuple):
    id: int
    at: dt.datetime
    extra: Any
    was_given: bool
    """Whether it is queued for the consumer, or has started one of its runs."""


class CursorRace(Exception):
    """Another triggerer has inserted the cursor first."""


def consumers(until: dt.datetime) -> list[Consumer]:
    """List the consumers whose Asset had an event by then, in one query that reads no more for a longer history."""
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
    with database() as session:
        rows: Any = session.execute(query)
        return [consumer for row in rows if (consumer := Consumer(*row)).newest_event_at]


def newest_extras(consumer: Consumer, count: int) -> list[Any]:
    extras = select(AssetEvent.extra).filter_by(asset_id=consumer.asset_id).order_by(AssetEvent.timestamp.desc())
    with database() as session:
        return list(session.scalars(extras.limit(count)))


def last_given_at(consumer: Consumer) -> dt.datetime | None:
    given = select(AssetEvent.timestamp).where(_is_after(consumer, consumer.scheduled_at), _was_given(consumer))
    with database() as session:
        return session.scalar(given.order_by(AssetEvent.timestamp.desc()).limit(1))


def first_not_given_at(consumer: Consumer, cursor: dt.datetime) -> dt.datetime | None:
    times = select(AssetEvent.timestamp).where(_is_after(consumer, cursor), ~_was_given(consumer))
    with database() as session:
        return session.scalar(times.order_by(AssetEvent.timestamp).limit(1))


def events_after(consumer: Consumer, cursor: dt.datetime) -> Iterator[Event]:
    events: Any = select(AssetEvent.id, AssetEvent.timestamp, AssetEvent.extra, _was_given(consumer))
    events = events.where(_is_after(consumer, cursor)).order_by(AssetEvent.timestamp, AssetEvent.id)
    with database() as session:
        yield from map(Event._make, session.execute(events.execution_options(yield_per=_EVENTS_AT_ONCE)))


def move_cursor(consumer: Consumer, to: dt.datetime, queue: Sequence[int]) -> bool:
    """Compare and set the cursor, so that one of several triggerers goes on, and queue events in that transaction."""
    row = {"asset_id": consumer.asset_id, "key": CURSOR_PREFIX + consumer.dag_id}
    value = json.dumps(to.isoformat())
    if value == consumer.stored_cursor:
        return False
    try:
        with plain_session() as session:
            if consumer.stored_cursor is None:
                session.execute(insert(AssetStateStoreModel).values(**row, value=value))
            else:
                unmoved = update(AssetStateStoreModel).filter_by(**row, value=consumer.stored_cursor)
                result: Any = session.execute(unmoved.values(value=value, updated_at=dt.datetime.now(dt.UTC)))
                if result.rowcount != 1:
                    return False
            if queue:
                target = {"target_dag_id": consumer.dag_id, "asset_id": consumer.asset_id}
                insert_asset_dag_run_queue_rows([{**target, "asset_event_id": each} for each in queue], session=session)
    except IntegrityError as error:
        raise CursorRace from error
    return True


def _is_after(consumer: Consumer, cursor: dt.datetime) -> Any:
    # An event with a partition key is only for partitioned Dags, and one without only for the others.
    key = AssetEvent.partition_key
    is_for_it = key.is_not(None) if consumer.is_partitioned else key.is_(None)
    return and_(AssetEvent.asset_id == consumer.asset_id, AssetEvent.timestamp > cursor, is_for_it)


def _was_given(consumer: Consumer) -> Any:
    # One statement sees an event either in the queue or with its run, even as the scheduler moves it.
    queue: Any = PartitionedAssetKeyLog if consumer.is_partitioned else AssetDagRunQueue
    queued = select(queue).where(queue.target_dag_id == consumer.dag_id, queue.asset_event_id == AssetEvent.id)
    return or_(queued.exists(), build_consumed_by_dag_clause(consumer.dag_id, AssetEvent.id))
