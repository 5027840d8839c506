"""What a store holds, as `gc` finds it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from airflow_provider_barca.catalog.catalog import REAL_RESULTS, TESTED_RESULTS
from airflow_provider_barca.catalog.entries import Entry, entries_of, partition_hash
from airflow_provider_barca.errors import BarcaError, MissingObjectError
from airflow_provider_barca.storage.object_store import ObjectInfo, ObjectStore
from airflow_provider_barca.store.artifact import KEY_PATTERN, LISTS_PARTS, Artifact, Producer
from airflow_provider_barca.store.store import Store

_MENTION = re.compile(KEY_PATTERN.pattern.encode())
_ROW_WITH_REFERENCES = b'{"_barca_'
_VERSIONED = ("catalog/", "pins/", "tested/", "cache/", "gc/")
_READ_AT_ONCE = 1000


class Record(NamedTuple):
    """A reference in the catalog, without what `gc` has no use for."""

    entry: Entry
    info: ObjectInfo
    dataset: str
    file: str
    holds_row: bool
    producer: Producer
    stored_at: float
    partitions: tuple[str, ...]
    """The hash of its own, or of each that a merged result covers."""
    side_files: tuple[str, ...]
    """Those that hold what is too large for its reference."""


@dataclass
class Shelf:
    """One Dataset's records."""

    root: str
    folder: str
    pending: list[Record]
    history: list[Record]

    @property
    def records(self) -> list[Record]:
        return self.pending + self.history


def check_versions(objects: ObjectStore) -> None:
    for folder in _VERSIONED:
        if newer := [name for name in objects.folders(folder) if re.fullmatch(r"v[0-9]+", name) and name != "v1"]:
            raise BarcaError(
                f"A later release wrote {objects.locate(folder + newer[0])}, so this one cannot tell what is in use. "
                "Upgrade airflow-provider-barca."
            )


def dataset_folders(objects: ObjectStore) -> list[tuple[str, str]]:
    return [(root, f"{root}{name}/") for root in (REAL_RESULTS, TESTED_RESULTS) for name in objects.folders(root)]


def read_shelf(store: Store, root: str, folder: str, known: Collection[str] = ()) -> Shelf:
    """Read one Dataset's catalog records, except those whose keys are `known`."""

    def records(section: str) -> list[Record]:
        listed = (info for info in store.objects.scan(folder + section) if info.key not in known)
        found = []
        for info, content in read_all(store.objects, (info for info in listed if any(entries_of([info.key])))):
            each = Artifact.parse(content, store, store.objects.locate(info.key))
            (entry,) = entries_of([info.key])
            holds_row = each.holds_row or each.returned == LISTS_PARTS
            facts = each.dataset or "", each.key, holds_row, each.producer, each.stored_at.timestamp()
            partitions = tuple(map(partition_hash, each.covers)) or (entry.partition,)
            side_files = tuple(key for key in (each.schema_key, each.lineage) if isinstance(key, str))
            found.append(Record(entry, info, *facts, partitions, side_files))
        return sorted(found, key=lambda record: record.entry)

    # In this order, a record that moves from the one to the other meanwhile is seen at least once.
    return Shelf(root, folder, records("pending/"), records("history/"))


def read_all(objects: ObjectStore, infos: Iterable[ObjectInfo]) -> Iterator[tuple[ObjectInfo, bytes]]:
    """Read small objects, passing over those that have gone."""
    infos = iter(infos)
    while some := list(islice(infos, _READ_AT_ONCE)):
        try:
            yield from zip(some, objects.get_many([info.key for info in some]), strict=True)
        except MissingObjectError:
            for info in some:
                with suppress(MissingObjectError):
                    yield info, objects.get(info.key)


def mentions(content: bytes | memoryview) -> set[str]:
    """Find the artifacts' keys in a record or row. No shape is assumed, so even a bare path keeps its file."""
    return {found[0].decode() for found in _MENTION.finditer(content)}


def with_members(objects: ObjectStore, keys: Iterable[str], not_rows: Collection[str]) -> set[str]:
    """Add to `keys` the artifacts that the stored XCom rows among them refer to, at any depth."""
    found = set(keys)
    waiting = list(found)
    while waiting:
        key = waiting.pop()
        if key not in not_rows and "." not in key.rpartition("/")[2]:  # A stored row has no extension.
            members = _members(objects, key) - found
            found |= members
            waiting += members
    return found


def _members(objects: ObjectStore, key: str) -> set[str]:
    source = objects.source(key)
    with suppress(MissingObjectError, FileNotFoundError), source.open() as stream:
        if stream.read(len(_ROW_WITH_REFERENCES)) == _ROW_WITH_REFERENCES:
            return mentions(source.read())
    return set()
