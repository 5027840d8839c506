"""`DropWatcher`: tells new bytes from old ones, and writes each version of each file in the ledger."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import msgspec

from airflow_provider_barca.drops.arrivals import Arrivals, News
from airflow_provider_barca.drops.versions import HANDED_BACK, HandedBack, digest_if_still, payload_of
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.locations import open_objects
from airflow_provider_barca.store.objects import ObjectInfo
from airflow_provider_barca.store.partitions import make_partition
from airflow_provider_barca.watchers.claims import first_number
from airflow_provider_barca.watchers.ledger import PAGE_ENTRIES, Entry
from airflow_provider_barca.watchers.watcher import Watcher, in_thread
from airflow_provider_barca.watching.patterns import Pattern
from airflow_provider_barca.watching.shared import following

log = logging.getLogger(__name__)

_LARGE_BYTES = 16 << 20
_REQUESTS_AT_ONCE = 8
_INTERVALS_BEFORE_REREADING = 10
_INTERVALS_BETWEEN_REPEATS = 3


class _Version(msgspec.Struct, gc=False):  # One for each file: the garbage collector would stall the event loop.
    number: int
    digest: str
    stamp: str


@dataclass
class _Start:
    ignored: dict[str, str]
    """The stamp of each file that was there when the watcher first looked, under `existing="ignore"`."""


class DropWatcher(Watcher):
    def __init__(
        self, asset: str, *, path: str, poke_interval: float, settle: float, marker: str | None, existing: str, **_: Any
    ) -> None:
        super().__init__(asset)
        self._pattern, self._interval, self._ignores = Pattern.parse(path), poke_interval, existing == "ignore"
        self._objects = open_objects(self._pattern.root)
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

    def recall(self, entry: Entry) -> None:
        path = entry.subject
        self._reasons.pop(path, None)
        if entry.payload and "only_dag" not in entry.payload:
            self._newest[path] = _Version(entry.number, entry.state, entry.stamp)
        elif entry.stamp:  # The same bytes, written again.
            self._newest[path].stamp = entry.stamp
        elif entry.passed_over:
            self._reasons[path] = entry.passed_over

    def duties(self) -> list[Coroutine[Any, Any, None]]:
        readers = [self._read(lane, 1 if name == "large" else PAGE_ENTRIES) for name, lane in self._lanes.items()]
        return [self._follow(), *readers, self._repeat_handed_back()]

    async def _follow(self) -> None:
        start = await in_thread(self.ledger.load, "start", _Start)
        if not (start or self._ignores):
            start = await in_thread(self.ledger.save_once, "start", _Start({}))
        self._ignored, self._arrivals.wants_first_sight = start.ignored if start else {}, not start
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
            digests = await in_thread(self._digests, files)
            async with self._judging:  # A file may be in two lanes, and each verdict rests on the one before.
                entries = [self._judge(info, digest) for info, digest in zip(files, digests, strict=True)]
                await self.record([entry for entry in entries if entry])

    def _digests(self, files: list[ObjectInfo]) -> list[str | Exception | None]:
        def digest(info: ObjectInfo) -> str | Exception | None:
            if self._is_ignored(info) and not self._objects.is_local:
                return ""  # Its ETag will tell a touch from a change, so an archive need not be downloaded.
            try:
                return digest_if_still(self._objects, info)
            except (BarcaError, OSError) as error:
                return error

        if self._objects.is_local:
            return list(map(digest, files))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(digest, files))

    def _judge(self, info: ObjectInfo, digest: str | Exception | None) -> Entry | None:
        if self._wanted.get(info.key) is not info:
            return None  # It has changed again, and that will be read in its turn.
        if digest is None or isinstance(digest, Exception):
            return self._read_again_later(info, digest)
        del self._wanted[info.key]
        path = self._path(info.key)
        if (newest := self._newest.get(path)) and newest.digest == digest:
            return None if self._is_known(info) else Entry(path, digest, info.version, passed_over="the same bytes")
        try:
            if path != self._objects.locate(info.key):
                raise BarcaError("Its name is not UTF-8. Rename it.")
            partition = make_partition(self._pattern.match(info.key) or {})
        except BarcaError as error:
            return next(iter(self._new_reasons([(info.key, f"cannot be taken. {error}")])), None)
        passed_over = 'it was there already, and existing="ignore"' if self._is_ignored(info) and not newest else None
        return Entry(path, digest, info.version, payload_of(self._pattern.root, info, digest, partition), passed_over)

    def _read_again_later(self, info: ObjectInfo, fault: Exception | None) -> Entry | None:
        """For a file that changed meanwhile too: if an S3 object changes back at once, no listing shows it."""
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

    async def _repeat_handed_back(self) -> None:
        """A step that was skipped because its file was being written hands it back, in case the same bytes result."""
        while True:
            await asyncio.sleep(self._interval * _INTERVALS_BETWEEN_REPEATS)
            entries, done = await in_thread(self._judge_handed_back)
            await self.record(entries)
            if done:
                await in_thread(self.ledger.objects.delete, done)

    def _judge_handed_back(self) -> tuple[list[Entry], list[str]]:
        entries, done = [], []
        names = self.ledger.names(HANDED_BACK)
        for name, handed_back in zip(names, self.ledger.load_many(names, HandedBack), strict=True):
            newest = self._newest.get(handed_back.subject)
            if newest and newest.number == first_number(handed_back.id):
                info = open_objects(handed_back.file.root).stat(handed_back.file.key)
                if not (info and info.version == newest.stamp):
                    continue  # What it has become is not known yet.
                entries.append(Entry(handed_back.subject, payload=handed_back.payload, id=handed_back.id))
            done.append(self.ledger.key(name))
        return entries, done

    def _new_reasons(self, reasons: Iterable[tuple[str, str]]) -> list[Entry]:
        entries = [Entry(self._path(key), passed_over=_printable(reason)) for key, reason in reasons]
        entries = [entry for entry in entries if self._reasons.get(entry.subject) != entry.passed_over]
        for entry in entries[:10]:
            log.warning("%s passes over %s: %s", self.ledger.asset, entry.subject, entry.passed_over)
        return entries

    def _lane_of(self, info: ObjectInfo) -> asyncio.Queue[ObjectInfo]:
        return self._lanes["ignored" if self._is_ignored(info) else "large" if info.size > _LARGE_BYTES else "small"]

    def _is_known(self, info: ObjectInfo) -> bool:
        newest = self._newest.get(self._path(info.key))
        return newest is not None and newest.stamp == info.version

    def _is_ignored(self, info: ObjectInfo) -> bool:
        return self._ignored.get(self._path(info.key)) == info.version

    def _path(self, key: str) -> str:
        return _printable(self._objects.locate(key))


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
