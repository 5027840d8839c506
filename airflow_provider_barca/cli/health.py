"""What `doctor` and `status` report from Airflow's database: failing watchers, and events that Dags have missed."""

from __future__ import annotations

import datetime as dt
import json
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from airflow.models.asset import AssetModel
from airflow.models.trigger import Trigger
from airflow.state import AssetScope, get_state_backend
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.identity import check_shared
from airflow_provider_barca.watchers.missed import Consumer, consumers
from airflow_provider_barca.watchers.state import FAULT, STORE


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


def backlogs(session: Session, asset: str | None = None) -> list[Backlog]:
    found = []
    for consumer in consumers(session, dt.datetime.max.replace(tzinfo=dt.UTC)):
        cursor = consumer.cursor(session) if asset in (None, consumer.asset) else None
        if cursor and (missed := consumer.missed(session, cursor)):
            found.append(Backlog(consumer, len(missed)))
    return found


def watcher_faults(session: Session) -> Iterator[str]:
    """Only of the watchers that are meant to be running: one that Airflow has removed cannot clear its fault."""
    is_watched = AssetModel.triggers.any(Trigger.classpath.startswith("airflow_provider_barca."))
    assets = select(AssetModel.id, AssetModel.name).where(is_watched).order_by(AssetModel.name)
    for asset_id, name in session.execute(assets).all():
        if fault := _published(session, asset_id, FAULT):
            yield f"The watcher of {name} is failing: {fault}"
        try:
            check_shared(open_store().objects, _published(session, asset_id, STORE), f"The watcher of {name}")
        except BarcaError as error:
            yield str(error)


def _published(session: Session, asset_id: int, key: str) -> str | None:
    value: Any = json.loads(get_state_backend().get(AssetScope(asset_id=asset_id), key, session=session) or "null")
    # With [workers] state_store_backend, the row is a reference that only a worker or a trigger can follow.
    return value if isinstance(value, str) else None
