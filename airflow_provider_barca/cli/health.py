"""What `doctor` and `status` report from Airflow's database: failing watchers, and events that Dags have missed."""

from __future__ import annotations

import datetime as dt
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from airflow_provider_barca.compat.database.assets import asset_state, watched_assets
from airflow_provider_barca.compat.database.consumers import Consumer, consumers
from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.identity import check_shared
from airflow_provider_barca.watchers.missed import cursor_of, missed_events
from airflow_provider_barca.watchers.state import FAULT, STORE

TRIGGER_PREFIX = "airflow_provider_barca."


class Backlog(NamedTuple):
    consumer: Consumer
    events: int

    def __str__(self) -> str:
        dag_id = self.consumer.dag_id
        asset = self.consumer.asset
        what = f"{self.events:,} event{'s' * (self.events != 1)} of {asset}"
        replay = f"airflow barca replay {shlex.quote(asset)} --missed --dag {dag_id}"
        if not self.consumer.is_paused:
            return f"{dag_id} has missed {what}. Run `{replay}`."
        if self.consumer.catches_up:
            return f"{dag_id} is paused, and will catch up on {what} once it is unpaused, or by `{replay}`."
        return f"{dag_id} is paused, and has missed {what}. Unpause it, and run `{replay}`."


def backlogs(asset: str | None = None) -> list[Backlog]:
    found = []
    for consumer in consumers(dt.datetime.max.replace(tzinfo=dt.UTC)):
        cursor = cursor_of(consumer) if asset in (None, consumer.asset) else None
        if cursor and (missed := missed_events(consumer, cursor)):
            found.append(Backlog(consumer, len(missed)))
    return found


def watcher_faults() -> Iterator[str]:
    """Yield the faults of the watchers that should be running. One that Airflow has removed cannot clear its own."""
    for asset_id, name in watched_assets(TRIGGER_PREFIX).items():
        if fault := _published(asset_id, FAULT):
            yield f"The watcher of {name} is failing: {fault}"
        store_id = _published(asset_id, STORE)
        try:
            check_shared(open_store().objects, store_id, f"The watcher of {name}")
        except BarcaError as error:
            yield str(error)


def _published(asset_id: int, key: str) -> str | None:
    value = asset_state(asset_id, key)
    # With [workers] state_store_backend, the row is a reference that only a worker or a trigger can follow.
    return value if isinstance(value, str) else None
