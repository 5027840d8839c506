"""A Dataset's partitions in the order in which they changed. Its history cannot say that: an old run may be cleared."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from airflow_provider_barca.catalog.entries import Entry, countdown, entries_of
from airflow_provider_barca.storage.object_store import ObjectStore
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.partitions import Partition
from airflow_provider_barca.store.rank import Moment
from airflow_provider_barca.store.records import encode_record, load_records


@dataclass
class Change:
    dataset: str
    partition: Partition
    digest: str
    entry: Entry
    came_at: Moment | None = None
    covers: list[Partition] = field(default_factory=list)
    """In format 1, a merged result changes all of these."""


class Changes:
    def __init__(self, objects: ObjectStore, folder: str) -> None:
        self._objects = objects
        self._folder = folder

    def note(self, artifact: Artifact) -> None:
        entry = Entry.of(artifact)
        change = Change(
            artifact.dataset or "",
            artifact.partition,
            artifact.content_digest,
            entry,
            artifact.came_at,
            artifact.covers,
        )
        self._objects.put(self._place_of(dt.datetime.now(dt.UTC)) + entry.name, encode_record(change))

    def keys_since(self, moment: dt.datetime) -> list[str]:
        """Newest first. It costs the same however many changes came before `moment`."""
        end = self._place_of(moment)
        recent = takewhile(lambda key: key < end, self._objects.keys(self._folder))
        return [key for key in recent if any(entries_of([key.rpartition("_")[2]]))]

    def read(self, keys: Sequence[str]) -> list[Change]:
        changes = load_records(self._objects, keys, Change)
        return [replace(change, partition=each) for change in changes for each in change.covers or [change.partition]]

    def _place_of(self, moment: dt.datetime) -> str:
        left = countdown(moment)
        return f"{self._folder}{left[:5]}/{left[5:7]}/{left[7:]}_"
