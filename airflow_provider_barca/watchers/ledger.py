"""What a watcher has noticed, in order, and the small records that it keeps beside that. No Airflow is involved."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TypeVar

import msgspec

from airflow_provider_barca.errors import BarcaError, MissingObjectError
from airflow_provider_barca.storage.object_store import ObjectInfo, ObjectStore
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.records import FORMAT_VERSION, encode_record, load_record, load_records

T = TypeVar("T")

LEDGERS = "watchers/v1/"
HEADER = "_barca_watcher"

PAGE_ENTRIES = 50
"""With `_VOLUME_PAGES`, this bounds the largest record, and so how long decoding one can stall the event loop."""
_VOLUME_PAGES = 100


class Cursor(NamedTuple):
    """A place in a ledger. The time comes first, because a store that is restored from a backup reuses numbers."""

    at: dt.datetime
    number: int


BEGINNING = Cursor(dt.datetime.min.replace(tzinfo=dt.UTC), 0)


class LedgerEntry(msgspec.Struct, omit_defaults=True):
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

    store: str = ""
    """The id of the watcher's store. It is set as the entry is announced, and is not in the ledger."""

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.at or BEGINNING.at, self.number)

    @property
    def event(self) -> dict[str, Any]:
        header = {"version": FORMAT_VERSION, "id": self.id, "subject": self.subject}
        return {HEADER: header | ({"store": self.store} if self.store else {}), **(self.payload or {})}


def event_id(extra: dict[str, Any]) -> str | None:
    """Give the id of the entry that an event announces. Airflow puts what a watcher sent under "payload"."""
    payload = extra.get("payload", extra)
    return payload[HEADER]["id"] if isinstance(payload, dict) and HEADER in payload else None


class _Announced(msgspec.Struct):
    through: int


class _Page(msgspec.Struct):
    entries: list[LedgerEntry]


class Ledger:
    """Entries are appended a page at a time. Full volumes of pages are also kept whole, which makes reading quick."""

    def __init__(self, objects: ObjectStore, asset: str) -> None:
        self.objects = objects
        self.asset = asset
        self.folder = f"{LEDGERS}{slug(asset)}/"
        self._pages = self._entries = 0
        self._last_id = ""
        self._last_time = BEGINNING.at

    def entries(self) -> Iterator[LedgerEntry]:
        """Yield all entries, oldest first. Read them to the end before the first `append`."""
        names = [*self.objects.folders(f"{self.folder}pages/"), *self.names("volumes")]
        for volume in sorted({int(digits) for name in names if (digits := PurePosixPath(name).name).isdecimal()}):
            if whole := self.load(f"volumes/{volume:06}", _Page):
                pages = _VOLUME_PAGES
                entries = whole.entries
            else:
                pages, entries = self._read_pages(volume)
            if not entries:
                continue
            self._pages = volume * _VOLUME_PAGES + pages
            self._last_id = entries[-1].id
            self._entries = max(self._entries, *(entry.number for entry in entries))
            self.date_after(max(entry.cursor for entry in entries).at)
            # After a restore, 0.1.0 left a gap in the pages, and then filled it with later entries.
            yield from sorted(entries, key=lambda entry: entry.number)

    def date_after(self, time: dt.datetime) -> None:
        """Make new entries later than this time, whatever the clock says."""
        self._last_time = max(self._last_time, time)

    def append(self, entries: Sequence[LedgerEntry]) -> None:
        """Write a page, and give its entries their numbers."""
        self.check_intact()
        now = max(dt.datetime.now(dt.UTC), self._last_time + dt.timedelta(microseconds=1))
        for number, entry in enumerate(entries, self._entries + 1):
            entry.number = number
            entry.id = entry.id or f"{number}-{os.urandom(4).hex()}"
            entry.at = now
        volume, page = divmod(self._pages, _VOLUME_PAGES)
        key = self.key(f"pages/{volume:06}/{page:02}")
        is_full = self.objects.stat(self.key(f"volumes/{volume:06}"))  # Then `gc` may have removed its pages.
        if is_full or not self.objects.create(key, encode_record(_Page(list(entries)))):
            raise BarcaError(f"Another watcher of {self.asset} has written to its ledger. This one will read it anew.")
        self._pages = self._pages + 1
        self._entries = self._entries + len(entries)
        self._last_id = entries[-1].id
        self._last_time = now
        if page == _VOLUME_PAGES - 1:
            self.save(f"volumes/{volume:06}", _Page(self._read_pages(volume)[1]))

    def check_intact(self) -> None:
        """Fail unless the store still has the last page that was read or written."""
        if not self._pages:
            return
        volume, page = divmod(self._pages - 1, _VOLUME_PAGES)
        if last := self.load(f"pages/{volume:06}/{page:02}", _Page):
            is_intact = last.entries[-1].id == self._last_id
        else:
            is_intact = self.objects.stat(self.key(f"volumes/{volume:06}")) is not None
        if not is_intact:
            raise BarcaError(
                f"The ledger of {self.asset} has lost entries, as when the store is restored from a backup. "
                "The watcher will start over from what the store has."
            )

    def announced(self) -> int:
        """Give the number of the last entry whose event Airflow has."""
        return (self.load("announced", _Announced) or _Announced(0)).through

    def note_announced(self, through: int) -> None:
        self.save("announced", _Announced(through))

    def repeated_pages(self, before: float) -> Iterator[ObjectInfo]:
        """Find the pages that `gc` may remove, because a volume that was written before then holds them too."""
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

    def _read_pages(self, volume: int) -> tuple[int, list[LedgerEntry]]:
        """Give the number of the volume's next page, and read its entries."""
        names = self.names(f"pages/{volume:06}")
        entries = [entry for page in self.load_many(names, _Page) for entry in page.entries]
        return int(PurePosixPath(names[-1]).name) + 1 if names else 0, entries
