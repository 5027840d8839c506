"""JSON, for the values that it gives back unchanged."""

from __future__ import annotations

import gc
import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import chain
from operator import iadd
from pathlib import Path
from typing import Any

import msgspec

from airflow_provider_barca.formats.detect import type_name
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.model import Content
from airflow_provider_barca.formats.source import Source

MAX_DEPTH = 200
_TOO_DEEP = f"it contains itself, or is nested more than {MAX_DEPTH} deep"
_ALWAYS_EXACT = {str, int, bool, type(None)}
_BLOCK = 256
_MANY_CONTAINERS = 100_000
_SURROGATE_PAIR = "[\ud800-\udbff][\udc00-\udfff]"


def write(value: object, path: Path) -> Content:
    try:
        data, is_strict = _encode(value)
    except RecursionError:
        raise InexactError(_TOO_DEEP) from None
    except (TypeError, ValueError) as error:  # an integer past Python's limit of digits, an odd key
        raise InexactError(str(error)) from None
    path.write_bytes(data)
    return Content("json", "object", details={} if is_strict else {"strict": False})


def read(source: Source, content: Content) -> Any:
    with collection_paused():
        if content.details.get("strict", True):
            return msgspec.json.decode(source.read())
        return json.loads(bytes(source.read()))


@contextmanager
def collection_paused() -> Iterator[None]:
    """Making millions of dicts and lists makes no cycles, and looking for them again and again triples its time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > _MANY_CONTAINERS:
            gc.freeze()  # The pair moves them to the oldest generation, which halves the time again.
            gc.unfreeze()
        if was_collecting:
            gc.enable()


def _encode(value: object) -> tuple[bytes, bool]:
    """The bytes, and whether they are strict JSON: with no NaN, infinity or lone surrogate."""
    is_finite = check(value)
    if is_finite:
        try:
            return msgspec.json.encode(value, enc_hook=_python_number), True
        except UnicodeEncodeError:
            pass
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_python_number)
    if not text.isascii() and re.search(_SURROGATE_PAIR, text):
        raise InexactError("it has text with two surrogates that JSON would join into one character")
    return text.encode(errors="backslashreplace"), False  # Python escapes a surrogate as JSON does


def check(value: object) -> bool:
    """
    Refuse what JSON would alter, and tell whether all floats are finite.

    Values are taken a block at a time, in loops that run in C, and depth first, so that a cycle is soon too deep.
    """
    is_finite = True
    pending: list[tuple[int, type, list[Any]]] = [(0, list, [[value]])]
    while pending:
        depth, container, block = pending.pop()
        if depth > MAX_DEPTH:
            raise InexactError(_TOO_DEEP)
        values: list[Any] = _dict_values(block) if container is dict else reduce(iadd, block, [])
        for kind in set(map(type, values)) - _ALWAYS_EXACT:
            found = _only(kind, values)
            if kind is dict or kind is list:
                pending += ((depth + 1, kind, found[start : start + _BLOCK]) for start in range(0, len(found), _BLOCK))
            elif kind is float or _is_numpy_number(kind):
                is_finite = is_finite and all(map(math.isfinite, found))
            else:
                raise InexactError(f"it holds a {type_name(found[0])}")
    return is_finite


def _dict_values(dicts: list[dict[Any, Any]]) -> list[Any]:
    # The collector lists a dict's keys along with its values, unless all of them are exactly `str`.
    # Not having to look at each key takes a third off the time of `check`.
    values = gc.get_referents(*dicts)
    if len(values) == sum(map(len, dicts)):
        return values
    if odd_keys := set(map(type, chain.from_iterable(dicts))) - {str}:
        raise InexactError(f"it has a dict with keys of type {odd_keys.pop().__name__}")
    return reduce(iadd, map(dict.values, dicts), [])


def _only(kind: type, values: list[Any]) -> list[Any]:
    if kind is float:  # the commonest, and quicker so; a subclass that slips in is looked at under its own kind too
        return list(filter(float.__instancecheck__, values))
    return [value for value in values if type(value) is kind]


def _is_numpy_number(kind: type) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and kind.__module__ == "numpy" and numpy.dtype(kind).char in "?bBhHiIlLqQefd"


def _python_number(number: Any) -> int | float | bool:
    return number.item()
