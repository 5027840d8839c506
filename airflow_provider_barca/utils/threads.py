"""Several requests in flight at once."""

from __future__ import annotations

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_in_threads(function: Callable[[T], R], items: Collection[T], *, at_once: int) -> list[R]:
    """Apply `function` to each item, and give the results in order. No thread outlives the call."""
    if len(items) < 2:
        return [function(item) for item in items]
    context = copy_context()  # Airflow looks up connections through context variables.
    with ThreadPoolExecutor(at_once, thread_name_prefix="barca-request") as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
