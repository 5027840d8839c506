"""A step that is a generator: of frames, or as in a plain task of `Metadata` before it returns its value."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import Any

from airflow.sdk import Metadata

from airflow_provider_barca.errors import BarcaError


def frames_or_value(generator: Generator[Any, None, Any], context: Any) -> Any:
    """Give the frames that it yields, as they come; or, if it yields none, what it returns."""
    noted = []

    def without_metadata() -> Generator[Any, None, Any]:
        while True:
            try:
                item = next(generator)
            except StopIteration as end:
                return end.value
            if not isinstance(item, Metadata):
                yield item
                continue
            noted.append(item)
            context["outlet_events"][item.asset].extra.update(item.extra)
            if item.alias:
                context["outlet_events"][item.alias].add(item.asset, extra=item.extra)

    def starting_with(first: Any) -> Iterator[Any]:
        yield first
        if (yield from frames) is not None:
            raise BarcaError("The step yields frames and also returns a value. Yield that too, or return one table.")

    try:
        return starting_with(next(frames := without_metadata()))
    except StopIteration as end:
        if end.value is None and not noted:
            raise BarcaError("The step yielded no frame. Yield an empty one, so that the table has columns.") from None
        return end.value
