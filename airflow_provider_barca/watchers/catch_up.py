"""Queues for each Dag the events that it missed while it was paused. It runs in the triggerer's main process."""

from __future__ import annotations

import datetime as dt
import logging
import os
import threading
import time
from contextlib import suppress

from airflow_provider_barca.compat.database.consumers import (
    Consumer,
    CursorRace,
    consumers,
    first_not_given_at,
    move_cursor,
)
from airflow_provider_barca.watchers.missed import cursor_of, missed_events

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
    """Queue what each Dag missed. `handled` is what the last call returned: those consumers cost no query."""
    found = set(consumers(dt.datetime.now(dt.UTC) - _COMMIT_LAG))
    for consumer in found - handled:
        try:
            with suppress(CursorRace):
                _catch_up_one(consumer)
                continue
        except Exception:
            log.exception("Cannot queue what %s missed of %s. It will be tried again.", consumer.dag_id, consumer.asset)
        found.remove(consumer)
    return found


def _catch_up_one(consumer: Consumer) -> None:
    if not (cursor := cursor_of(consumer)):
        return
    through = consumer.newest_event_at
    missed = []
    if consumer.catches_up and not consumer.is_paused:
        missed = missed_events(consumer, cursor)
    elif first := first_not_given_at(consumer, cursor):
        through = min(through, first - dt.timedelta(microseconds=1))
    if move_cursor(consumer, max(cursor, through), queue=missed) and missed:
        log.info("Queued %d events of %s that %s had missed.", len(missed), consumer.asset, consumer.dag_id)
