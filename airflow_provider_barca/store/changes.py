"""A Dataset's partitions in the order in which they changed. Its history cannot say that: an old run may be cleared."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.entries import Entry, countdown, entries_of, partition_hash
from airflow_provider_barca.store.objects import Objects
from airflow_provider_barca.store.partitions import Partition
from airflow_provider_barca.store.records import encode_record, load_records


@dataclass
class Change:
    dataset: str
    partition: Partition
    digest: str
    entry: Entry
    covers: list[Partition] = field(default_factory=list)

    def for_each_partition(self) -> list[Change]:
        """A merged result changes all that it covers."""
        entries = (self.entry._replace(partition=partition_hash(each)) for each in self.covers)
        return [Change(self.dataset, each, self.digest, next(entries)) for each in self.covers] or [self]


class Changes:
    def __init__(self, objects: Objects, folder: str) -> None:
        self._objects, self._folder = objects, folder

    def note(self, artifact: Artifact) -> None:
        entry = Entry.of(artifact)
        change = Change(artifact.dataset or "", artifact.partition, artifact.digest, entry, artifact.covers)
        self._objects.put(self._place_of(dt.datetime.now(dt.UTC)) + entry.name, encode_record(change))

    def keys_since(self, moment: dt.datetime) -> list[str]:
        """Newest first. It costs the same however many changes came before `moment`."""
        end = self._place_of(moment)
        recent = takewhile(lambda key: key < end, self._objects.keys(self._folder))
        return [key for key in recent if any(entries_of([key.rpartition("_")[2]]))]

    def read(self, keys: Sequence[str]) -> list[Change]:
        return [each for change in load_records(self._objects, keys, Change) for each in change.for_each_partition()]

    def _place_of(self, moment: dt.datetime) -> str:
        left = countdown(moment)
        return f"{self._folder}{left[:5]}/{left[5:7]}/{left[7:]}_"
