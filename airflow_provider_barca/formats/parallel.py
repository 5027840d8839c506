"""Work on a stream with every core, holding only a few of its items at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 8


def in_parallel(function: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
    """`map`, in order, drawing items no faster than their results are taken."""
    threads = min(pa.cpu_count(), _MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
