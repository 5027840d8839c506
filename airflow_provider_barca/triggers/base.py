"""What all the sensors' triggers share. A trigger only wakes its sensor, whose own check then decides."""

from __future__ import annotations

import asyncio
import time
from abc import abstractmethod
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, ClassVar

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_provider_barca.errors import BarcaError, NotReady, StoreUnavailableError

# Not the loop's own pool, which is small: a slow warehouse must not hold up other providers' triggers.
_threads = ThreadPoolExecutor(32, thread_name_prefix="barca-check")


class WaitTrigger(BaseTrigger):
    """
    Fires once: when `wait` returns or fails, or at `deadline`.

    `deadline` is in seconds since the epoch, so that a restart of the triggerer does not move it.
    `awaited` holds the subclass's own arguments, as plain JSON.
    """

    class_path: ClassVar[str]
    """Airflow's database holds it while a sensor waits, so it must outlast any move of the class."""

    def __init__(self, *, deadline: float, poke_interval: float, missing: str | None = None, **awaited: Any) -> None:
        super().__init__()
        self.deadline = deadline
        self.poke_interval = poke_interval
        self.missing = missing
        self.awaited = awaited

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"deadline": self.deadline, "poke_interval": self.poke_interval, "missing": self.missing}
        return self.class_path, arguments | self.awaited

    async def run(self) -> AsyncIterator[TriggerEvent]:
        payload: dict[str, Any]
        try:
            async with asyncio.timeout(self.deadline - time.time()) as limit:
                payload = {"hint": await self.wait()}
        except BarcaError as error:
            payload = {"error": str(error)}
        except TimeoutError:
            if not limit.expired():
                raise
            payload = {"timed_out": True}
        yield TriggerEvent(payload | {"missing": self.missing})

    @abstractmethod
    async def wait(self) -> Any:
        """Return when the sensor's check should pass, with any JSON value that spares it work."""

    def note(self, missing: str) -> None:
        if missing != self.missing:
            self.missing = missing
            self.log.info("Still waiting: %s", missing)


class PollingTrigger(WaitTrigger):
    """Makes its sensor's blocking check every interval, in a thread."""

    @abstractmethod
    def check(self) -> Any:
        """Raise `NotReady` until the sensor is to be woken."""

    async def wait(self) -> Any:
        while True:
            try:
                # With the context, through which Airflow knows which task asks for a connection.
                return await asyncio.get_running_loop().run_in_executor(_threads, copy_context().run, self.check)
            except (NotReady, StoreUnavailableError) as reason:
                self.note(str(reason))
            await asyncio.sleep(self.poke_interval)
