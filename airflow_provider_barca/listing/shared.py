"""One listing an interval for each folder or prefix, however many in this process follow it."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from airflow_provider_barca.listing.listing import Listing
from airflow_provider_barca.listing.patterns import Pattern

Report = TypeVar("Report", covariant=True)

_SHORTEST_PAUSE = 0.02
# Not the loop's own pool, which is small: a slow bucket must not hold up other folders, or other providers' triggers.
_threads = ThreadPoolExecutor(32, thread_name_prefix="barca-listing")
_feeds: dict[tuple[asyncio.AbstractEventLoop, str], _Feed] = {}


class Follower(Protocol[Report]):
    """Usually a `Watch`."""

    pattern: Pattern
    retry_at: float

    def report(self, listing: Listing, changed: Sequence[str]) -> Report | None:
        """
        Called in the listing's thread: first with all its keys, then on a change, on a fault, and after `retry_at`.

        Other followers of the folder wait meanwhile, so long work belongs with whoever receives the report.
        """


def following(follower: Follower[Report], interval: float) -> AbstractContextManager[AsyncIterator[Report]]:
    """Gives what `follower.report` returns, None aside, and raises what it raises. Use it inside a running loop."""
    return _Subscription(follower, max(interval, _SHORTEST_PAUSE))


@dataclass(eq=False, slots=True)
class _Subscription(Generic[Report]):
    """There is one for each wait, so it is its own context manager and iterator, and holds no generator."""

    follower: Follower[Report]
    interval: float
    is_new: bool = True
    _feed: _Feed = field(init=False)
    _reports: list[Any] = field(default_factory=list)
    _arrival: asyncio.Future[None] | None = None

    def __enter__(self) -> _Subscription[Report]:
        key = (asyncio.get_running_loop(), self.follower.pattern.root)
        self._feed = _feeds[key] = _feeds.get(key) or _Feed(key)
        self._feed.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._feed.subscriptions.remove(self)

    def put(self, report: Any) -> None:
        self._reports.append(report)
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    def __aiter__(self) -> _Subscription[Report]:
        return self

    async def __anext__(self) -> Report:
        if not self._reports:
            self._arrival = asyncio.get_running_loop().create_future()
            await self._arrival
        report = self._reports.pop(0)
        if isinstance(report, Exception):
            raise report
        return report


class _Feed:
    def __init__(self, key: tuple[asyncio.AbstractEventLoop, str]) -> None:
        self.subscriptions: set[_Subscription[Any]] = set()
        self._loop, root = key
        self._listing = Listing(root)
        self._interval = math.inf
        self._hurry = asyncio.Event()
        # An empty context: the feed outlives the trigger that started it, and must not act or log in its name.
        self._task = self._loop.create_task(self._run(), context=Context())
        self._task.add_done_callback(lambda _: _feeds.pop(key) if _feeds.get(key) is self else None)
        self._key = key

    def add(self, subscription: _Subscription[Any]) -> None:
        """A newcomer is served by the next listing that is due, so that start times add no listings."""
        self.subscriptions.add(subscription)
        if subscription.interval < self._interval:
            self._interval = subscription.interval
            self._hurry.set()

    async def _run(self) -> None:
        listed_at = -math.inf
        retry_at = math.inf
        while True:
            await self._sleep(until=min(listed_at + self._interval, retry_at))
            now = time.monotonic()
            is_due = now >= listed_at + self._interval
            if not is_due and now < retry_at:
                continue
            if is_due:
                if not self.subscriptions:
                    del _feeds[self._key]
                    return
                listed_at = now
                self._interval = min(each.interval for each in self.subscriptions)
            served = [each for each in self.subscriptions if is_due or not each.is_new]
            reports, retry_at = await self._loop.run_in_executor(_threads, self._serve, served, is_due)
            for count, (subscription, report) in enumerate(reports, 1):
                subscription.put(report)
                if count % 10 == 0:  # Each one wakes a trigger, which logs. Let other triggers run in between.
                    await asyncio.sleep(0)

    async def _sleep(self, until: float) -> None:
        self._hurry.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(max(until - time.monotonic(), _SHORTEST_PAUSE)):
                await self._hurry.wait()

    def _serve(
        self, served: list[_Subscription[Any]], is_due: bool
    ) -> tuple[list[tuple[_Subscription[Any], Any]], float]:
        """The reports, and the earliest time at which a follower wants another turn."""
        listing = self._listing
        had_faults = bool(self._listing.faults)
        try:
            changed = listing.refresh([each.follower.pattern for each in served]) if is_due else listing.take_changes()
        except Exception as error:
            return [(each, error) for each in served], math.inf
        reports = []
        now = time.monotonic()
        for each in served:
            if each.is_new or changed or had_faults or listing.faults or each.follower.retry_at <= now:
                try:
                    report = each.follower.report(listing, listing.ordered_keys() if each.is_new else changed)
                except Exception as error:
                    report = error
                each.is_new = False
                if report is not None:
                    reports.append((each, report))
        # A time that has passed, as after a fault, waits for the next listing.
        return reports, min(
            (each.follower.retry_at for each in served if each.follower.retry_at > now), default=math.inf
        )
