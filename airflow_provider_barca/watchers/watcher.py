"""`Watcher`: writes down what it notices, and announces each entry until Airflow has it."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from airflow_provider_barca.stores import open_store
from airflow_provider_barca.watchers.ledger import PAGE_ENTRIES, Entry, Ledger

T = TypeVar("T")

_IN_FLIGHT = 200
"""Airflow fails a watcher that is over 1,024 events ahead of it."""

_STOPPING_SECONDS = 3.0
"""
How long to wait before trusting a confirmation. A watcher that Airflow has removed runs on for a moment, in which its
events are confirmed but thrown away.
"""

# Not the loop's own pool, which is small: hashing a large file must not hold up other providers' triggers.
_threads = ThreadPoolExecutor(32, thread_name_prefix="barca-watcher")


async def in_thread(work: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, work, *arguments)


class Watcher(ABC):
    def __init__(self, asset: str) -> None:
        self.ledger = Ledger(open_store().objects, asset)
        self._outbox: asyncio.Queue[Entry | asyncio.Task[None]] = asyncio.Queue()
        self._confirmed = 0
        self._has_confirmed_more = asyncio.Event()
        self._room = asyncio.Semaphore(_IN_FLIGHT)
        self._writing = asyncio.Lock()

    @abstractmethod
    def recall(self, entry: Entry) -> None:
        """Take in an entry: first all that the ledger has, then each new one."""

    @abstractmethod
    def duties(self) -> list[Coroutine[Any, Any, None]]:
        """What to do for ever. They `record` what they notice."""

    async def announcements(self) -> AsyncGenerator[Entry, None]:
        """The entries that Airflow may not have yet, and then each new one, in order."""
        for entry in await in_thread(self._recover):
            self._outbox.put_nowait(entry)
        tasks = [asyncio.create_task(duty) for duty in (*self.duties(), self._note_confirmations())]
        for task in tasks:
            task.add_done_callback(self._outbox.put_nowait)
        try:
            while isinstance(item := await self._outbox.get(), Entry):
                await self._room.acquire()
                yield item
            item.result()  # A duty ends only by failing.
        finally:
            for task in tasks:
                task.cancel()

    def confirm(self, entries: Sequence[Entry]) -> None:
        """Airflow's database has the events of these, the oldest announcements that were not yet confirmed."""
        self._confirmed = entries[-1].number
        self._has_confirmed_more.set()
        for _ in entries:
            self._room.release()

    async def record(self, entries: Sequence[Entry]) -> None:
        async with self._writing:
            for start in range(0, len(entries), PAGE_ENTRIES):
                await in_thread(self.ledger.append, page := entries[start : start + PAGE_ENTRIES])
                for entry in page:
                    self.recall(entry)
                    if not entry.passed_over:
                        self._outbox.put_nowait(entry)

    def _recover(self) -> list[Entry]:
        announced = self.ledger.announced()
        unannounced = []
        for entry in self.ledger.entries():
            self.recall(entry)
            if entry.number > announced and not entry.passed_over:
                unannounced.append(entry)
        return unannounced

    async def _note_confirmations(self) -> None:
        while True:
            await self._has_confirmed_more.wait()
            self._has_confirmed_more.clear()
            through = self._confirmed
            await asyncio.sleep(_STOPPING_SECONDS)
            await in_thread(self.ledger.note_announced, through)
