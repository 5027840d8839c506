"""Finding and replacing things inside nested lists, tuples and dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

_SCALARS = frozenset({str, int, float, bool, type(None)})


def find(value: Any, is_wanted: Callable[[Any], object]) -> Iterator[Any]:
    """What `is_wanted` among `value` and all that it holds. Scalars are never asked about."""
    if type(value) in _SCALARS:
        return
    if is_wanted(value):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) not in _SCALARS:
                yield from find(item, is_wanted)


def holds(value: Any, is_wanted: Callable[[Any], object]) -> bool:
    return any(True for _ in find(value, is_wanted))


def substitute(value: Any, is_wanted: Callable[[Any], object], replacement: Callable[[Any], Any]) -> Any:
    """`value` with each wanted thing replaced. A container that holds none stays the same object."""
    if is_wanted(value):
        return replacement(value)
    if isinstance(value, dict):
        changed = {key: substitute(item, is_wanted, replacement) for key, item in value.items()}
        return value if all(changed[key] is item for key, item in value.items()) else changed
    if isinstance(value, list | tuple):
        items = [substitute(item, is_wanted, replacement) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else like(value, items)
    return value


def like(original: list[Any] | tuple[Any, ...], items: list[Any]) -> Any:
    """`items` in the kind of sequence that `original` is."""
    if isinstance(original, tuple):
        return getattr(type(original), "_make", tuple)(items)
    return items
