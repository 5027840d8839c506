"""`WatchedAsset`: an Asset whose events come from one of barca's watchers."""

from __future__ import annotations

import datetime as dt
import json
import re
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset, AssetTriggeredTimetable, AssetWatcher

from airflow_provider_barca.datasets.schedule import scheduled_assets
from airflow_provider_barca.errors import BarcaError

if TYPE_CHECKING:
    from airflow.sdk import DAG

    from airflow_provider_barca.triggers.watchers import WatcherTrigger


class WatchedAsset(Asset):
    """All that it knows is in its trigger, because a copy of an Asset keeps only Airflow's own fields."""

    def __init__(self, name: str, trigger_class: type[WatcherTrigger], **definition: Any) -> None:
        if definition["existing"] not in ("process", "ignore"):
            raise BarcaError(f'existing={definition["existing"]!r} of {name} must be "process" or "ignore".')
        # One text, so that Airflow finds the watcher unchanged at each parse, and does not restart it.
        trigger = trigger_class(asset=name, definition=json.dumps(definition, sort_keys=True))
        super().__init__(name, watchers=[AssetWatcher(name=name, trigger=trigger)])

    @property
    def definition(self) -> dict[str, Any]:
        return json.loads(self.watchers[0].trigger.serialize()[1]["definition"])


def keep_events_through_pauses(dag: DAG) -> None:
    """
    Turn on `catchup`, with which Airflow gives a Dag the events it missed while paused, when the next one comes.

    A Dag that has a timetable or other Assets too is left alone, because `catchup` would reach into their past as well.
    `catch_up.py` queues what any Dag has missed without waiting for a next event.
    """
    assets = scheduled_assets(dag)
    if type(dag.timetable) is AssetTriggeredTimetable and all(isinstance(each, WatchedAsset) for each in assets):
        # Airflow wants a start date with it, though a run that an Asset starts has no date to compare.
        dag.start_date = dag.start_date or dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
        dag.catchup = True


def checked_name(name: str) -> str:
    if not (isinstance(name, str) and re.fullmatch(r"[\w.-]{1,200}", name)):
        raise BarcaError(f"name={name!r} must be 1 to 200 letters, digits, dots, dashes or underscores.")
    return name
