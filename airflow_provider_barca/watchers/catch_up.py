"""Queues for each Dag the events that it missed while it was paused. It runs in the triggerer's main process."""

from __future__ import annotations

import datetime as dt
import json
import logging
import os
import threading
import time
from contextlib import suppress
from typing import Any

from airflow.models.asset import insert_asset_dag_run_queue_rows
from airflow.models.asset_state_store import AssetStateStoreModel
from airflow.utils.session import create_session
from sqlalchemy import insert, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from airflow_provider_barca.watchers.missed import CURSOR_PREFIX, Consumer, consumers

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 5

_COMMIT_LAG = dt.timedelta(seconds=5)
"""An event is dated before it is committed, so a cursor stays this far behind the clock."""


def start_thread() -> None:
    # The triggerer is about to fork its runner, which must not inherit a lock that this thread holds.
    working = threading.RLock()
    os.register_at_fork(before=working.acquire, after_in_parent=working.release, after_in_child=working.release)

    def run() -> None:
        handled: set[Consumer] = set()
        while True:
            time.sleep(_INTERVAL_SECONDS)
            with working:
                try:
                    handled = catch_up(handled)
                except Exception:
                    log.exception("Cannot look for events that paused Dags have missed. It will be tried again.")

    threading.Thread(target=run, name="barca-catch-up", daemon=True).start()


def catch_up(handled: set[Consumer]) -> set[Consumer]:
    """`handled` is what the last call returned. A consumer that has not changed since costs no query."""
    with create_session(scoped=False) as session:
        found = set(consumers(session, dt.datetime.now(dt.UTC) - _COMMIT_LAG))
    for consumer in found - handled:
        try:
            # Another triggerer may have inserted the cursor first.
            with suppress(IntegrityError), create_session(scoped=False) as session:
                _catch_up_one(consumer, session)
                continue
        except Exception:
            log.exception("Cannot queue what %s missed of %s. It will be tried again.", consumer.dag_id, consumer.asset)
        found.remove(consumer)
    return found


def _catch_up_one(consumer: Consumer, session: Session) -> None:
    if not (cursor := consumer.cursor(session)):
        return
    through = consumer.newest_event_at
    missed = []
    if consumer.catches_up and not consumer.is_paused:
        missed = consumer.missed(session, cursor)
    elif first := consumer.first_not_given(session, cursor):
        through = min(through, first - dt.timedelta(microseconds=1))
    if _move_cursor(consumer, max(cursor, through), session) and missed:
        target = {"target_dag_id": consumer.dag_id, "asset_id": consumer.asset_id}
        insert_asset_dag_run_queue_rows([{**target, "asset_event_id": each} for each in missed], session=session)
        log.info("Queued %d events of %s that %s had missed.", len(missed), consumer.asset, consumer.dag_id)


def _move_cursor(consumer: Consumer, to: dt.datetime, session: Session) -> bool:
    """Compare and set, so that of several triggerers one goes on."""
    row = {"asset_id": consumer.asset_id, "key": CURSOR_PREFIX + consumer.dag_id}
    value = json.dumps(to.isoformat())
    if consumer.stored_cursor is None:
        session.execute(insert(AssetStateStoreModel).values(**row, value=value))
        return True
    if value == consumer.stored_cursor:
        return False
    unmoved = update(AssetStateStoreModel).filter_by(**row, value=consumer.stored_cursor)
    result: Any = session.execute(unmoved.values(value=value, updated_at=dt.datetime.now(dt.UTC)))
    return result.rowcount == 1
