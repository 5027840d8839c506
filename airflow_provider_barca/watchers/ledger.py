"""What a watcher has noticed, in order, and the small records that it keeps beside that. No Airflow is involved."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import PurePosixPath
from typing import Any, TypeVar

import msgspec

from airflow_provider_barca.errors import BarcaError, MissingObjectError
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.objects import ObjectInfo, Objects
from airflow_provider_barca.store.records import FORMAT_VERSION, encode_record, load_record, load_records

T = TypeVar("T")

LEDGERS = "watchers/v1/"
HEADER = "_barca_watcher"

PAGE_ENTRIES = 50
"""With `_VOLUME_PAGES`, this bounds the largest record, and so how long decoding one can stall the event loop."""
_VOLUME_PAGES = 100


class Entry(msgspec.Struct, omit_defaults=True):
    subject: str
    """A file's path, or a partition."""

    state: str = ""
    """What the subject held, as a digest."""

    stamp: str = ""
    """A sign of that state which is cheaper to look at, such as a file's size and times."""

    payload: dict[str, Any] | None = None
    """What its event tells a run."""

    passed_over: str | None = None
    """Why it starts no run."""

    id: str = ""
    """What runs claim: `<number>-<random>`, so that a new store reuses none. A repeat has its original's number."""

    number: int = 0
    at: dt.datetime | None = None

    @property
    def event(self) -> dict[str, Any]:
        return {HEADER: {"version": FORMAT_VERSION, "id": self.id, "subject": self.subject}, **(self.payload or {})}


def event_id(extra: dict[str, Any]) -> str | None:
    """The id of the entry that an event announces. Airflow puts what a watcher sent under "payload"."""
    payload = extra.get("payload", extra)
    return payload[HEADER]["id"] if isinstance(payload, dict) and HEADER in payload else None


class _Announced(msgspec.Struct):
    through: int


class _Page(msgspec.Struct):
    entries: list[Entry]


class Ledger:
    """Entries are appended a page at a time. Full volumes of pages are also kept whole, which makes reading quick."""

    def __init__(self, objects: Objects, asset: str) -> None:
        self.objects, self.asset = objects, asset
        self.folder = f"{LEDGERS}{slug(asset)}/"
        self._pages = self._entries = 0

    def entries(self) -> Iterator[Entry]:
        """All of them, oldest first. Read them to the end before the first `append`."""
        for volume in count():
            if whole := self.load(f"volumes/{volume:06}", _Page):
                pages, entries = _VOLUME_PAGES, whole.entries
            else:
                pages, entries = self._read_pages(volume)
            self._pages = volume * _VOLUME_PAGES + pages
            self._entries = entries[-1].number if entries else self._entries
            yield from entries
            if pages < _VOLUME_PAGES:
                return

    def append(self, entries: Sequence[Entry]) -> None:
        """Write a page, and give its entries their numbers."""
        now = dt.datetime.now(dt.UTC)
        for number, entry in enumerate(entries, self._entries + 1):
            entry.number, entry.id, entry.at = number, entry.id or f"{number}-{os.urandom(4).hex()}", now
        volume, page = divmod(self._pages, _VOLUME_PAGES)
        key = self.key(f"pages/{volume:06}/{page:02}")
        is_full = self.objects.stat(self.key(f"volumes/{volume:06}"))  # Then `gc` may have removed its pages.
        if is_full or not self.objects.create(key, encode_record(_Page(list(entries)))):
            raise BarcaError(f"Another watcher of {self.asset} has written to its ledger. This one will read it anew.")
        self._pages, self._entries = self._pages + 1, self._entries + len(entries)
        if page == _VOLUME_PAGES - 1:
            self.save(f"volumes/{volume:06}", _Page(self._read_pages(volume)[1]))

    def announced(self) -> int:
        """Airflow has the events of the entries up to this number."""
        return (self.load("announced", _Announced) or _Announced(0)).through

    def note_announced(self, through: int) -> None:
        self.save("announced", _Announced(through))

    def repeated_pages(self, before: float) -> Iterator[ObjectInfo]:
        """The pages that `gc` may remove, because a volume that was written before then holds them too."""
        for volume in self.objects.scan(f"{self.folder}volumes/"):
            if volume.modified < before:
                yield from self.objects.scan(f"{self.folder}pages/{PurePosixPath(volume.key).stem}/")

    def load(self, name: str, kind: type[T]) -> T | None:
        try:
            return load_record(self.objects, self.key(name), kind)
        except MissingObjectError:
            return None

    def load_many(self, names: Sequence[str], kind: type[T]) -> list[T]:
        return load_records(self.objects, [self.key(name) for name in names], kind)

    def save(self, name: str, record: object) -> None:
        self.objects.put(self.key(name), encode_record(record))

    def save_once(self, name: str, record: T) -> T:
        """Save `record` unless there is one already, and give the one that stands."""
        standing = self.load(name, type(record))
        if standing is None and not self.objects.create(self.key(name), encode_record(record)):
            (standing,) = self.load_many([name], type(record))
        return record if standing is None else standing

    def names(self, folder: str) -> list[str]:
        keys = self.objects.keys(f"{self.folder}{folder}/")
        return [key[len(self.folder) : -len(".json")] for key in keys if key.endswith(".json")]

    def key(self, name: str) -> str:
        return f"{self.folder}{name}.json"

    def _read_pages(self, volume: int) -> tuple[int, list[Entry]]:
        pages = self.load_many(self.names(f"pages/{volume:06}"), _Page)
        return len(pages), [entry for page in pages for entry in page.entries]
