"""What is under one root, as far as some patterns reach, and what changed since the last look."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.listing.patterns import Pattern, Route, descend, ways
from airflow_provider_barca.listing.seeking import PAGE, begins_with, is_large, scan_local, seek
from airflow_provider_barca.storage.object_store import ObjectInfo
from airflow_provider_barca.storage.schemes import open_object_store

_CPU_SHARE = 0.05
"""How much of a core may go to rereading local folders whose own times say that nothing came or went."""


@dataclass(slots=True)
class Sighting:
    """One version of a file. Times are `time.monotonic()`."""

    info: ObjectInfo
    since: float
    until: float
    has_footer: bool | None = None


@dataclass(slots=True)
class _Folder:
    stamp: object = None
    """While this stays the same and is not None, no name in the folder has come or gone."""

    keys: set[str] = field(default_factory=set)
    subfolders: set[str] = field(default_factory=set)
    is_large: bool | None = None


@dataclass
class _Round:
    """What one refresh keeps track of."""

    rereads: bool = True
    markers: set[str] = field(default_factory=set)
    visited: set[str] = field(default_factory=set)
    dropped: set[str] = field(default_factory=set)


class Listing:
    """Its methods block, and one thread at a time may call them."""

    def __init__(self, root: str) -> None:
        self.objects = open_object_store(root)
        self.files: dict[str, Sighting] = {}
        self.faults: dict[str, BarcaError] = {}
        """The folders that the last refresh could not read. What was known of them is kept."""

        self._folders: dict[str, _Folder] = {}
        self._changed: set[str] = set()
        self._round = _Round()
        self._ordered: list[str] | None = None
        self._reread_at = 0.0

    def refresh(self, patterns: Sequence[Pattern]) -> list[str]:
        """Look again. Returns, in order, the keys that came, changed or went."""
        started = time.monotonic()
        cpu_before = time.thread_time()
        self.faults = {}
        self._round = _Round(started >= self._reread_at, {pattern.marker for pattern in patterns if pattern.marker})
        routes = {way for pattern in patterns for route in pattern.routes for way in ways(route)}
        self._walk("", routes, ancestors=())
        for name in self._folders.keys() - self._round.visited:
            if not name.startswith(tuple(self.faults)):
                self._round.dropped |= self._folders.pop(name).keys
        # As patterns come and go, one remote key may pass from the listing of one prefix to that of another.
        self._forget(key for key in self._round.dropped if key in self.files and self.files[key].until < started)
        if self._round.rereads:
            self._reread_at = time.monotonic() + (time.thread_time() - cpu_before) / _CPU_SHARE
        return self.take_changes()

    def recheck(self, key: str) -> Sighting | None:
        """Look again at one file. A change shows in the next `take_changes`."""
        before = time.monotonic()
        info = self.objects.stat(key)
        if info is None:
            self._forget([key])
            return None
        return self._record(info, before)

    def take_changes(self) -> list[str]:
        changed = self._changed
        self._changed = set()
        return sorted(changed)

    def ordered_keys(self) -> list[str]:
        if self._ordered is None:
            self._ordered = sorted(self.files)
        return self._ordered

    def _walk(self, name: str, routes: set[Route], ancestors: tuple[object, ...]) -> None:
        deeper = [route for route in routes if len(route) > 1]
        # In a remote store, one listing of everything under a prefix costs less than a request for each folder.
        whole = not self.objects.is_local and any(route[0].names is None for route in deeper)
        identity, stamp = self._identify(name)
        if identity in ancestors:  # A link that leads back up.
            return
        self._round.visited.add(name)
        folder = self._folders.setdefault(name, _Folder())
        starts = frozenset(start for route in routes if whole or len(route) == 1 for start in route[0].starts)
        starts = starts and starts | self._round.markers
        with_folders = bool(deeper) and not whole
        stamp = stamp and (stamp, starts, with_folders)
        if self._round.rereads or not stamp or stamp != folder.stamp:
            folder.stamp = None
            try:
                self._note_files(folder, self._scan(name, starts, whole) if starts else ())
                folder.subfolders = set(self.objects.folders(name) if with_folders else ())
            except BarcaError as fault:
                self.faults[name] = fault
                return
            folder.stamp = stamp
        for subfolder, onward in descend(deeper, folder.subfolders).items():
            self._walk(f"{name}{subfolder}/", onward, (*ancestors, identity))

    def _scan(self, name: str, starts: frozenset[str], recursive: bool) -> Iterable[ObjectInfo]:
        if "" in starts:
            return self.objects.scan(name, recursive=recursive)
        if self.objects.is_local:
            return scan_local(self.objects, name, starts)
        folder = self._folders[name]
        if folder.is_large is None:
            folder.is_large = is_large(self.objects, name)
        if folder.is_large and (few := seek(self.objects, name, starts)) is not None:
            return [info for info in few if recursive or "/" not in info.key[len(name) :]]
        return self._sift(name, starts, recursive)

    def _sift(self, name: str, starts: frozenset[str], recursive: bool) -> Iterator[ObjectInfo]:
        is_wanted = begins_with(starts)
        for count, info in enumerate(self.objects.scan(name, recursive=recursive)):
            if count == PAGE:
                self._folders[name].is_large = True
            if is_wanted(info.key[len(name) :]):
                yield info

    def _identify(self, folder: str) -> tuple[object, object]:
        """Which folder this is, whatever link leads to it, and its stamp."""
        if not self.objects.is_local:
            return folder, None
        try:
            status = os.stat(self.objects.locate(folder))
        except OSError:
            return folder, None  # Reading the folder will tell what is wrong.
        identity = (status.st_dev, status.st_ino)
        # A second change within one tick of the file system's clock would leave the same time.
        return identity, (identity, status.st_ctime_ns) if time.time() - status.st_ctime > 1 else None

    def _note_files(self, folder: _Folder, found: Iterable[ObjectInfo]) -> None:
        before = time.monotonic()
        keys = set()
        try:
            for info in found:
                keys.add(self._record(info, before).info.key)
        except BarcaError:
            folder.keys |= keys
            raise
        self._round.dropped |= folder.keys - keys
        folder.keys = keys

    def _record(self, info: ObjectInfo, asked_at: float) -> Sighting:
        sighting = self.files.get(info.key)
        if sighting and sighting.info.version == info.version:
            sighting.until = max(sighting.until, asked_at)
            return sighting
        if not sighting:
            self._ordered = None
        now = time.monotonic()
        sighting = self.files[info.key] = Sighting(info, since=now, until=now)
        self._changed.add(info.key)
        return sighting

    def _forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            if self.files.pop(key, None):
                self._changed.add(key)
                self._ordered = None
