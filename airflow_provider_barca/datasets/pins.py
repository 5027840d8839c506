"""What a run has read, and when. It is fixed for the run's tasks and retries, until the run is cleared."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from airflow_provider_barca.catalog.catalog import Found
from airflow_provider_barca.catalog.entries import countdown
from airflow_provider_barca.errors import MissingObjectError
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.names import short_hash, slug
from airflow_provider_barca.store.partitions import Partition, partition_id
from airflow_provider_barca.store.rank import Moment, now
from airflow_provider_barca.store.records import encode_record, load_record, load_records
from airflow_provider_barca.store.store import Store

PINS_FOLDER = "pins/v1/"


@dataclass
class _Pin:
    selection: str
    read_at: Moment
    found: list[tuple[Partition, dict[str, Any]]]


@dataclass
class _Start:
    at: Moment
    max_tries: int
    """It changes with each clear of the task."""


@dataclass
class _DatasetPins:
    selections: dict[str, list[Found]] = field(default_factory=dict)
    results: dict[str, Artifact] = field(default_factory=dict)
    read_at: dt.datetime | None = None


class Pins:
    def __init__(self, store: Store, dag_run: Any) -> None:
        self._store = store
        self._objects = store.objects
        self.folder = f"{PINS_FOLDER}{slug(dag_run.dag_id)}/{slug(dag_run.run_id)}/"
        # A run that was deleted and made again has its old id, but a new start and no clears.
        self._since = f"{countdown(dag_run.start_date or dag_run.run_after)}-{dag_run.clear_number or 0}"
        self._known: dict[str, _DatasetPins] = {}

    def fixed(self, dataset: str, selection: str, find: Callable[[], list[Found]]) -> tuple[list[Found], dt.datetime]:
        """
        Give what `find` gave the first task to ask, and when the run first read the Dataset.

        A Dataset's pins are numbered, and each is created once. So each sees all before it, and a partition that two
        selections share has one version in both.
        """
        known = self._known.setdefault(dataset, _DatasetPins())
        folder = f"{self.folder}{self._since}/{short_hash(dataset)}/"
        while selection not in known.selections:
            count = len(known.selections)
            keys = [key for key in self._objects.keys(folder, f"{folder}{count:08}") if key.endswith(".json")]
            for pin in load_records(self._objects, keys, _Pin):
                self._learn(known, pin, [(p, Artifact.parse(reference, self._store)) for p, reference in pin.found])
            if selection not in known.selections:
                read_at = now()
                if not (found := [(p, known.results.get(partition_id(p), result)) for p, result in find()]):
                    return [], read_at  # The task fails, and its retry may look again.
                pin = _Pin(selection, read_at, [(partition, result.reference()) for partition, result in found])
                if self._objects.create(f"{folder}{len(known.selections):08}.json", encode_record(pin)):
                    self._learn(known, pin, found)
        assert known.read_at
        return known.selections[selection], known.read_at

    def note_start(self, ti: Any) -> dt.datetime:
        """Note that a task is starting, and give the start of its first try."""
        key = self._start_key(ti.task_id, ti.map_index)
        is_retry = ti.try_number > ti.max_tries - ti.task.retries + 1
        if not (is_retry and (start := self._start(key)) and start.max_tries == ti.max_tries):
            self._objects.put(key, encode_record(start := _Start(now(), ti.max_tries)))
        return start.at

    def start_of(self, task_id: str) -> dt.datetime | None:
        return start.at if (start := self._start(self._start_key(task_id, -1))) else None

    def _start(self, key: str) -> _Start | None:
        with suppress(MissingObjectError):
            return load_record(self._objects, key, _Start)
        return None

    def _start_key(self, task_id: str, map_index: int | None) -> str:
        return f"{self.folder}started/{slug(task_id)}/{-1 if map_index is None else map_index}.json"

    @staticmethod
    def _learn(known: _DatasetPins, pin: _Pin, found: list[Found]) -> None:
        known.selections[pin.selection], known.read_at = found, known.read_at or pin.read_at
        known.results.update((partition_id(partition), result) for partition, result in found)
