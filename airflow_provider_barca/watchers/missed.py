"""Which of barca's events a Dag has missed: Airflow queues none for a paused Dag. It reads Airflow's database."""

from __future__ import annotations

import datetime as dt
from collections.abc import Hashable
from typing import Any

from airflow_provider_barca.compat.database.consumers import (
    Consumer,
    events_after,
    first_not_given_at,
    last_given_at,
    newest_extras,
)
from airflow_provider_barca.compat.database.runs import manual_runs
from airflow_provider_barca.compat.xcom_rows import ARTIFACT
from airflow_provider_barca.datasets.context import REPLAYED_EVENTS
from airflow_provider_barca.watchers.ledger import event_id

_EVENTS_SAMPLED = 20


def cursor_of(consumer: Consumer) -> dt.datetime | None:
    """Give the time up to which the consumer's events are settled, or None for an Asset that is not barca's."""
    if consumer.cursor:
        return max(consumer.scheduled_at, consumer.cursor)
    if not any(map(_subject, newest_extras(consumer, _EVENTS_SAMPLED))):
        return None
    # Before the last event that it was given, one that it missed looks like one whose run was deleted.
    return last_given_at(consumer) or consumer.scheduled_at


def missed_events(consumer: Consumer, cursor: dt.datetime) -> list[int]:
    """List the ids of the events after `cursor` that it still needs: each of a watcher's, and each partition's last."""
    if not first_not_given_at(consumer, cursor):
        return []
    replayed_at = _replays(consumer, cursor)
    last: dict[Hashable, int | None] = {}
    for event in events_after(consumer, cursor):
        if subject := _subject(event.extra):
            last[subject] = None if event.was_given or event.at < replayed_at.get(subject, event.at) else event.id
    return sorted(filter(None, last.values()))


def _replays(consumer: Consumer, since: dt.datetime) -> dict[Hashable, dt.datetime]:
    replayed_at = {}
    for at, conf in manual_runs(consumer.dag_id, since):
        events = conf.get(REPLAYED_EVENTS)
        for event in events if isinstance(events, list) else ():  # Anyone can write a run's conf.
            if isinstance(event, dict) and event.get("asset") == consumer.asset:
                replayed_at[_subject(event.get("extra"))] = at
    return replayed_at


def _subject(extra: Any) -> Hashable:
    """Name what an event is about, or give None if it is not barca's. It replaces earlier ones about the same."""
    if not isinstance(extra, dict):
        return None
    if ARTIFACT in extra:
        # In 0.1.0, each map index had an event for its part.
        return str(extra.get("partition_id")), str(extra.get("part", "whole"))
    try:
        return event_id(extra)
    except (KeyError, TypeError):
        return None
