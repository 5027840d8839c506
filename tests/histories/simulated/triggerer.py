"""
Runs an Asset's watcher as the triggerer does, but only when asked, and on a clock that skips each sleep.

Work that the watcher gives to a thread is waited for on the spot. So when `run_for` returns, each look that was due has
been made and its events handed over: nothing is in flight, and no interval has to be shortened or waited out.
"""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import aclosing
from selectors import DefaultSelector

from airflow.triggers.shared_stream import AdvanceItem, AdvanceOutcome


class Watching:
    """`emit` gets the Asset and the `extra` of each event."""

    def __init__(self, asset, emit):
        self._asset, self._emit = asset, emit
        self._loop = _SkippingLoop()
        self._task = self._loop.create_task(self._listen())

    def run_for(self, seconds):
        self._loop.run_until_complete(asyncio.wait([self._task], timeout=seconds))
        if self._task.done():
            self._task.result()

    def close(self):
        while tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(tasks))
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()

    async def _listen(self):
        trigger = self._asset.watchers[0].trigger
        producer = trigger.create_shared_stream_producer(trigger.serialize()[1])
        async with aclosing(producer.open_stream()) as stream:
            async for payload, receipt in stream:
                self._emit(self._asset, {"from_trigger": True, "payload": json.loads(json.dumps(payload))})
                await producer.advance([AdvanceItem(receipt, AdvanceOutcome(acked=1, failed=0))])


class _SkippingSelector(DefaultSelector):
    skipped = 0.0

    def select(self, timeout=None):
        self.skipped += timeout or 0
        return super().select(None if timeout is None else 0)


class _SkippingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _SkippingSelector()
        self._thread = ThreadPoolExecutor(1)
        super().__init__(self._clock)

    def time(self):
        return self._clock.skipped

    def run_in_executor(self, executor, func, *args):
        wait([work := self._thread.submit(func, *args)])
        return asyncio.wrap_future(work, loop=self)

    def close(self):
        self._thread.shutdown()
        super().close()
