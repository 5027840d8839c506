"""`DropWatcher`: copies each new version of each file to the store, and writes it in the ledger."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.listing.patterns import Pattern
from airflow_provider_barca.listing.shared import following
from airflow_provider_barca.storage.object_store import ObjectInfo
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.partitions import FILE, make_partition
from airflow_provider_barca.utils.threads import map_in_threads
from airflow_provider_barca.watchers.file_drop.arrivals import Arrivals, News
from airflow_provider_barca.watchers.file_drop.copies import Copies, FileChangedError, FileVersion, read_still
from airflow_provider_barca.watchers.file_drop.keys import Keys, printable
from airflow_provider_barca.watchers.ledger import PAGE_ENTRIES, LedgerEntry
from airflow_provider_barca.watchers.watcher import Watcher, in_thread

log = logging.getLogger(__name__)

_LARGE_BYTES = 16 << 20
_REQUESTS_AT_ONCE = 8
_INTERVALS_BEFORE_REREADING = 10


class _Version(msgspec.Struct, gc=False):  # One for each file: the garbage collector would stall the event loop.
    digest: str
    stamp: str
    came_at: float = 0
    """That of its copy, if it has one."""


class _Reading(NamedTuple):
    digest: str
    copy: Artifact | None = None


@dataclass
class _Start:
    ignored: dict[str, str]
    """The stamp of each file that was there when the watcher first looked, under `existing="ignore"`."""


@dataclass
class _HandedBack:
    """In format 1, a version that a run skipped because the file was being written."""

    id: str
    subject: str
    file: FileVersion
    partition: dict[str, Any]
    dag_id: str


class DropWatcher(Watcher):
    def __init__(
        self,
        asset: str,
        *,
        path: str,
        poke_interval: float,
        settle: float,
        marker: str | None,
        existing: str,
        serving: str | None = None,
        **_: Any,
    ) -> None:
        super().__init__(asset, serving)
        self._pattern = Pattern.parse(path)
        self._interval = poke_interval
        self._ignores = existing == "ignore"
        self._objects = open_object_store(self._pattern.root)
        self._keys = Keys(self._pattern)
        self._copies = Copies(open_catalog(asset), self._pattern)
        self._arrivals = Arrivals(self._pattern, settle=settle, marker=marker, in_ledger=self._is_known)
        self._newest: dict[str, _Version] = {}
        self._reasons: dict[str, str] = {}
        self._ignored: dict[str, str] = {}
        self._wanted: dict[str, ObjectInfo] = {}
        self._judging = asyncio.Lock()
        # Three queues, so that small files never wait behind a large one, nor new files behind ignored ones.
        self._lanes: dict[str, asyncio.Queue[ObjectInfo]] = {
            lane: asyncio.Queue() for lane in ("small", "large", "ignored")
        }

    @property
    def fault(self) -> str:
        return self._arrivals.fault or ""

    def recall(self, entry: LedgerEntry) -> None:
        self._reasons.pop(entry.subject, None)
        key = self._keys.of(entry)
        if entry.payload and "only_dag" not in entry.payload:  # Format 1 announced some versions again, to one Dag.
            self._newest[key] = _Version(entry.state, entry.stamp, entry.payload.get("came_at", 0))
        elif entry.stamp and key in self._newest:  # The same bytes, written again.
            self._newest[key].stamp = entry.stamp
        elif entry.passed_over and not entry.stamp:
            self._reasons[entry.subject] = entry.passed_over

    def duties(self) -> list[Coroutine[Any, Any, None]]:
        readers = [self._read(lane, 1 if name == "large" else PAGE_ENTRIES) for name, lane in self._lanes.items()]
        return [self._follow(), *readers]

    async def _repeat_handed_back(self) -> None:
        names = await in_thread(self.ledger.names, "returns")
        for each in await in_thread(self.ledger.load_many, names, _HandedBack):
            if (newest := self._newest.get(each.file.key)) and newest.digest == each.file.digest:
                payload = {"partition": each.partition, "file": vars(each.file), "only_dag": each.dag_id}
                await self.record([LedgerEntry(each.subject, payload=payload, id=each.id)])
        await in_thread(self.ledger.objects.delete, list(map(self.ledger.key, names)))

    async def _follow(self) -> None:
        await self._repeat_handed_back()
        start = await in_thread(self.ledger.load, "start", _Start)
        if not (start or self._ignores):
            start = await in_thread(self.ledger.save_once, "start", _Start({}))
        self._ignored = start.ignored if start else {}
        self._arrivals.wants_first_sight = not start
        with following(self._arrivals, self._interval) as reports:
            async for news in reports:
                if news.first_sight is not None:
                    self._ignored = await in_thread(self._ignore, news.first_sight)
                await self._take_in(news)

    def _ignore(self, stamps: dict[str, str]) -> dict[str, str]:
        start = _Start({self._path(key): stamp for key, stamp in stamps.items()})
        return self.ledger.save_once("start", start).ignored

    async def _take_in(self, news: News) -> None:
        for count, info in enumerate(news.arrived, 1):
            self._wanted[info.key] = info
            self._lane_of(info).put_nowait(info)
            if count % 500 == 0:
                await asyncio.sleep(0)
        if news.stuck:
            await self.record(await in_thread(self._new_reasons, news.stuck.items()))

    async def _read(self, lane: asyncio.Queue[ObjectInfo], at_once: int) -> None:
        while True:
            files = [await lane.get()]
            files += [lane.get_nowait() for _ in range(min(lane.qsize(), at_once - 1))]
            readings = await in_thread(self._read_all, files)
            async with self._judging:  # A file may be in two lanes, and each verdict rests on the one before.
                entries = [self._judge(info, reading) for info, reading in zip(files, readings, strict=True)]
                await self.record([entry for entry in entries if entry])

    def _read_all(self, files: list[ObjectInfo]) -> list[_Reading | Exception]:
        def read(info: ObjectInfo) -> _Reading | Exception:
            try:
                return self._read_one(info)
            except (BarcaError, OSError) as error:
                return error

        return map_in_threads(read, files, at_once=_REQUESTS_AT_ONCE)

    def _read_one(self, info: ObjectInfo) -> _Reading:
        root = self._pattern.root
        newest = self._newest.get(info.key)
        if self._why_unfit(info) or (self._is_ignored(info) and not self._objects.is_local):
            return _Reading("")  # An ETag will tell a touch from a change, so an archive need not be downloaded.
        if self._is_ignored(info) and not newest:
            return _Reading(read_still(root, info))
        # A touch, or a move of the folder, must not copy a file that was ignored or came before copies were kept.
        if newest and not newest.came_at and read_still(root, info) == newest.digest:
            return _Reading(newest.digest)
        return _Reading((copy := self._copies.keep(root, info)).details["digest"], copy)

    def _judge(self, info: ObjectInfo, reading: _Reading | Exception) -> LedgerEntry | None:
        if self._wanted.get(info.key) is not info:
            return None  # It has changed again, and that will be read in its turn.
        if isinstance(reading, Exception):
            return self._read_again_later(info, None if isinstance(reading, FileChangedError) else reading)
        del self._wanted[info.key]
        if unfit := self._why_unfit(info):
            return next(iter(self._new_reasons([(info.key, f"cannot be taken. {unfit}")])), None)
        (digest, copy) = reading
        path = self._path(info.key)
        newest = self._newest.get(info.key)
        came_at = copy.came_at.timestamp() if copy else 0
        # With the same bytes in a later copy, a manual run has read a version in between, which this must replace.
        if newest and newest.digest == digest and came_at in (0, newest.came_at):
            return (
                None if self._is_known(info) else LedgerEntry(path, digest, info.version, passed_over="the same bytes")
            )
        reference = copy.reference() if copy else None
        file = FileVersion(self._pattern.root, info.key, info.size, info.version, digest, reference)
        payload = {"partition": self._partition_of(info), "file": vars(file), "is_per_file": self._pattern.is_per_file}
        passed_over = 'it was there already, and existing="ignore"' if self._is_ignored(info) and not newest else None
        return LedgerEntry(path, digest, info.version, payload | {"came_at": came_at}, passed_over)

    def _partition_of(self, info: ObjectInfo) -> dict[str, Any]:
        return make_partition({FILE: info.key} if self._pattern.is_per_file else self._pattern.match(info.key) or {})

    def _why_unfit(self, info: ObjectInfo) -> str | None:
        if printable(info.key) != info.key:
            return "Its name is not UTF-8. Rename it."
        try:
            self._partition_of(info)
        except BarcaError as error:
            return str(error)
        return None

    def _read_again_later(self, info: ObjectInfo, fault: Exception | None) -> LedgerEntry | None:
        """Schedule another read of a file that failed or changed. No listing shows an S3 object that changed back."""
        delay = self._interval * _INTERVALS_BEFORE_REREADING
        asyncio.get_running_loop().call_later(delay, self._retry, info)
        reasons = [(info.key, f"could not be read: {fault}")] if fault else []
        return next(iter(self._new_reasons(reasons)), None)

    def _retry(self, info: ObjectInfo) -> None:
        if self._wanted.get(info.key) is info:
            if self._arrivals.complete.get(info.key) == info:
                self._lane_of(info).put_nowait(info)
            else:
                del self._wanted[info.key]

    def _new_reasons(self, reasons: Iterable[tuple[str, str]]) -> list[LedgerEntry]:
        entries = [LedgerEntry(self._path(key), passed_over=printable(reason)) for key, reason in reasons]
        entries = [entry for entry in entries if self._reasons.get(entry.subject) != entry.passed_over]
        for entry in entries[:10]:
            log.warning("%s passes over %s: %s", self.ledger.asset, entry.subject, entry.passed_over)
        return entries

    def _lane_of(self, info: ObjectInfo) -> asyncio.Queue[ObjectInfo]:
        return self._lanes["ignored" if self._is_ignored(info) else "large" if info.size > _LARGE_BYTES else "small"]

    def _is_known(self, info: ObjectInfo) -> bool:
        newest = self._newest.get(info.key)
        return newest is not None and newest.stamp == info.version

    def _is_ignored(self, info: ObjectInfo) -> bool:
        return self._ignored.get(self._path(info.key)) == info.version

    def _path(self, key: str) -> str:
        return printable(self._objects.locate(key))
