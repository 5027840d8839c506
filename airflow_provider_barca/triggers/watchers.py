"""The triggers behind `FileDrop` and `when_complete`. They use Airflow's ack mode, which says when an event is safe."""

from __future__ import annotations

import asyncio
import json
import logging
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Hashable, Sequence
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from airflow_provider_barca.compat.shared_streams import AdvanceItem, SharedStreamProducer
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.watchers.state import FAULT, WatcherState

if TYPE_CHECKING:
    from airflow_provider_barca.watchers.ledger import LedgerEntry
    from airflow_provider_barca.watchers.watcher import Watcher

log = logging.getLogger(__name__)

_SECONDS_AFTER_A_FAULT = 5
_FAULT_CHARACTERS = 1000


class WatcherTrigger(BaseEventTrigger):
    """`definition` is the watcher's arguments, as JSON."""

    class_path: ClassVar[str]
    """Airflow's database holds it, so it must outlast any move of the class."""

    def __init__(self, *, asset: str, definition: str) -> None:
        super().__init__()
        self.asset = asset
        self.definition = definition

    @abstractmethod
    def make_watcher(self) -> Watcher:
        """Import and build the watcher. A process that only parses a Dag has no use for its class."""

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return self.class_path, {"asset": self.asset, "definition": self.definition}

    def shared_stream_key(self) -> Hashable:
        # A stream of its own: one that joined another's would miss events, and let that one confirm them.
        return "barca", self.asset, id(self)

    @classmethod
    def create_shared_stream_producer(cls, kwargs: dict[str, Any]) -> _Producer:
        return _Producer(cls(**kwargs))

    async def filter_shared_stream(self, shared_stream: AsyncIterator[Any]) -> AsyncIterator[TriggerEvent]:
        async for payload in shared_stream:
            yield TriggerEvent(payload)

    async def run(self) -> AsyncIterator[TriggerEvent]:
        """Yield events to a caller other than the triggerer. Asking for the next event confirms the last."""
        watcher = self.make_watcher()
        async with aclosing(watcher.announcements()) as entries:
            async for entry in entries:
                yield TriggerEvent(entry.event)
                watcher.confirm([entry])


class BarcaDropTrigger(WatcherTrigger):
    class_path = "airflow_provider_barca.triggers.watchers.BarcaDropTrigger"

    def make_watcher(self) -> Watcher:
        from airflow_provider_barca.watchers.file_drop.watcher import DropWatcher

        return DropWatcher(self.asset, **json.loads(self.definition))


class BarcaCompletionTrigger(WatcherTrigger):
    class_path = "airflow_provider_barca.triggers.watchers.BarcaCompletionTrigger"

    def make_watcher(self) -> Watcher:
        from airflow_provider_barca.watchers.when_complete.watcher import CompletionWatcher

        return CompletionWatcher(self.asset, **json.loads(self.definition))


class _Producer(SharedStreamProducer):
    """When it raises, Airflow starts the trigger again, and the ledger tells the new watcher where to go on."""

    def __init__(self, trigger: WatcherTrigger) -> None:
        self._trigger = trigger
        self._stream = self._announce()

    def open_stream(self) -> AsyncIterator[tuple[Any, Any]]:
        return self._stream

    async def advance(self, batch: Sequence[AdvanceItem]) -> None:
        if not all(item.outcome.is_clean for item in batch):
            raise BarcaError(f"Airflow did not record an event of {self._trigger.asset}. It will be sent again.")
        self._watcher.confirm([item.broker_payload for item in batch])

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def _announce(self) -> AsyncGenerator[tuple[Any, LedgerEntry], None]:
        watcher = None
        try:
            self._watcher = watcher = await asyncio.to_thread(self._trigger.make_watcher)
            async with aclosing(watcher.announcements()) as entries:
                async for entry in entries:
                    yield entry.event, entry
        except Exception as error:
            log.error("The watcher of %s has stopped, and will start again: %s", self._trigger.asset, error)
            fault = str(error) if isinstance(error, BarcaError) else repr(error)
            await WatcherState(self._trigger.asset).set(FAULT, fault[:_FAULT_CHARACTERS])
            if watcher:
                with suppress(BarcaError, OSError):  # The same fault, most likely.
                    await watcher.wind_down()
            await asyncio.sleep(_SECONDS_AFTER_A_FAULT)
            raise
