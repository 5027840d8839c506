"""The trigger of `@barca_sensor`, whose function can only run on a worker."""

from __future__ import annotations

import asyncio
import time

from airflow_provider_barca.triggers.base import WaitTrigger


class BarcaPauseTrigger(WaitTrigger):
    """Waits `until` the next check is due, in seconds since the epoch."""

    class_path = "airflow_provider_barca.triggers.pause.BarcaPauseTrigger"

    async def wait(self) -> None:
        await asyncio.sleep(self.awaited["until"] - time.time())
