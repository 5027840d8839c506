"""`Watcher`: writes down what it notices, and announces each entry until Airflow has it."""

from __future__ import annotations

import asyncio
import datetime as dt
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.errors import BarcaError, StoreRefusedError, StoreUnavailableError
from airflow_provider_barca.store.identity import existing_store_id, store_id
from airflow_provider_barca.watchers.ledger import BEGINNING, PAGE_ENTRIES, Cursor, Ledger, LedgerEntry
from airflow_provider_barca.watchers.state import ANNOUNCED, FAULT, STORE, WatcherState

log = logging.getLogger(__name__)

T = TypeVar("T")

_IN_FLIGHT = 200
"""Airflow fails a watcher that is over 1,024 events ahead of it."""

_STOPPING_SECONDS = 3.0
"""
How long to wait before trusting a confirmation. A watcher that Airflow has removed runs on for a moment, in which its
events are confirmed but thrown away.
"""

_CHECK_SECONDS = 5.0
"""How often an idle watcher checks that the store still holds its ledger."""

_CHECKS_OF_AN_EMPTY_STORE = 12
"""A restore may begin by emptying the store. Starting over at that moment would announce everything again."""

# Not the loop's own pool, which is small: hashing a large file must not hold up other providers' triggers.
_threads = ThreadPoolExecutor(32, thread_name_prefix="barca-watcher")


async def in_thread(work: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, work, *arguments)


class Watcher(ABC):
    """With `serving`, it works for the watcher of that Asset, and Airflow knows nothing of it."""

    def __init__(self, asset: str, serving: str | None = None) -> None:
        self.ledger = Ledger(open_store().objects, f"{serving}/{asset}" if serving else asset)
        self._state = WatcherState(None if serving else asset)
        self._store_id = ""
        self._outbox: asyncio.Queue[LedgerEntry | asyncio.Task[None]] = asyncio.Queue()
        self._confirmed = self._in_airflow = BEGINNING
        self._trusted_from = 0.0
        self._number_in_store: int | None = 0
        self._has_confirmed_more = asyncio.Event()
        self._room = asyncio.Semaphore(_IN_FLIGHT)
        self._writing = asyncio.Lock()

    @abstractmethod
    def recall(self, entry: LedgerEntry) -> None:
        """Take in an entry: first all that the ledger has, then each new one."""

    @abstractmethod
    def duties(self) -> list[Coroutine[Any, Any, None]]:
        """Give the coroutines to run for ever. They `record` what they notice."""

    @property
    def fault(self) -> str:
        """Say why the watcher cannot see what it watches, or give empty text."""
        return ""

    async def announcements(self) -> AsyncGenerator[LedgerEntry, None]:
        """Yield the entries that Airflow may not have yet, and then each new one, in order."""
        self._store_id = await in_thread(store_id, self.ledger.objects)
        await self._state.set(STORE, self._store_id)
        for entry in await in_thread(self._recover, await self._cursor_in_airflow()):
            self._outbox.put_nowait(entry)
        if await self._state.get(FAULT):
            self._number_in_store = None  # So the fault is cleared only once a write has worked.
        tasks = [asyncio.create_task(duty) for duty in (*self.duties(), self._keep_cursor())]
        for task in tasks:
            task.add_done_callback(self._outbox.put_nowait)
        try:
            while isinstance(item := await self._outbox.get(), LedgerEntry):
                await self._room.acquire()
                item.store = self._store_id
                yield item
            item.result()  # A duty ends only by failing.
        finally:
            for task in tasks:
                task.cancel()

    def confirm(self, entries: Sequence[LedgerEntry]) -> None:
        """Note that Airflow's database has the events of these entries, the oldest that were not yet confirmed."""
        self._confirmed = max(self._confirmed, entries[-1].cursor)
        self._trusted_from = time.monotonic() + _STOPPING_SECONDS
        self._has_confirmed_more.set()
        for _ in entries:
            self._room.release()

    async def record(self, entries: Sequence[LedgerEntry]) -> None:
        async with self._writing:
            for start in range(0, len(entries), PAGE_ENTRIES):
                await in_thread(self.ledger.append, page := entries[start : start + PAGE_ENTRIES])
                for entry in page:
                    self.recall(entry)
                    if not entry.passed_over:
                        self._outbox.put_nowait(entry)

    async def wind_down(self) -> None:
        """See to it, after a fault, that the next watcher repeats no event."""
        await self._save_cursor_in_airflow()
        await asyncio.sleep(_STOPPING_SECONDS)  # For the confirmations that are on their way.
        await self._save_cursor_in_airflow()
        try:
            await in_thread(self._check_store)
        except BarcaError:
            await self._wait_for_restore()

    async def _cursor_in_airflow(self) -> Cursor:
        kept = await self._state.get(ANNOUNCED)
        if not kept or kept["store"] != self._store_id:
            return BEGINNING
        return Cursor(dt.datetime.fromisoformat(kept["at"]), kept["number"])

    def _recover(self, in_airflow: Cursor) -> list[LedgerEntry]:
        self._in_airflow = in_airflow
        self._number_in_store = announced = self.ledger.announced()
        unannounced = []
        last_number = 0
        for entry in self.ledger.entries():
            self.recall(entry)
            last_number = max(last_number, entry.number)
            if entry.passed_over:
                continue
            if entry.number <= announced or entry.cursor <= in_airflow:
                self._confirmed = max(self._confirmed, entry.cursor)
            else:
                unannounced.append(entry)
        if announced > last_number:  # A backup that was copied while the watcher wrote. Those numbers will be reused.
            self.ledger.note_announced(last_number)
        self.ledger.date_after(in_airflow.at)
        return unannounced

    async def _keep_cursor(self) -> None:
        """Keep the cursor saved, notice a restored store, and tell Airflow whether all is well."""
        last_fault = ""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._has_confirmed_more.wait()
            self._has_confirmed_more.clear()
            cursor = await self._save_cursor_in_airflow()
            fault = ""
            try:
                async with self._writing:
                    await in_thread(self._check_store)
                if cursor.number != self._number_in_store:
                    await in_thread(self.ledger.note_announced, cursor.number)
                    self._number_in_store = cursor.number
            except (StoreRefusedError, StoreUnavailableError) as error:
                fault = str(error)
                if not last_fault:
                    log.warning("The watcher of %s cannot use the store, and will retry: %s", self.ledger.asset, fault)
            await self._state.set(FAULT, (last_fault := fault) or self.fault)

    async def _save_cursor_in_airflow(self) -> Cursor:
        cursor = self._confirmed
        if cursor > self._in_airflow:
            await asyncio.sleep(self._trusted_from - time.monotonic())
            kept = {"store": self._store_id, "at": cursor.at.isoformat(), "number": cursor.number}
            await self._state.set(ANNOUNCED, kept)
            self._in_airflow = cursor
        return cursor

    def _check_store(self) -> None:
        self.ledger.check_intact()
        if existing_store_id(self.ledger.objects) != self._store_id:
            raise BarcaError(
                f"{self.ledger.objects.locate('')} has been replaced. The watcher will start over from it."
            )

    async def _wait_for_restore(self) -> None:
        """Wait until the ledger is back and has stopped changing."""

        def look() -> tuple[bool, list[str]]:
            objects = self.ledger.objects
            is_there = bool(existing_store_id(objects)) and any(objects.keys(self.ledger.folder))
            return is_there, self.ledger.names("volumes") + self.ledger.names("pages")

        seen = await in_thread(look)
        still_for = 0
        while still_for < (1 if seen[0] else _CHECKS_OF_AN_EMPTY_STORE):
            await asyncio.sleep(_CHECK_SECONDS)
            before = seen
            seen = await in_thread(look)
            still_for = still_for + 1 if seen == before else 0
