"""Finding the names that begin in some ways, in a large folder or prefix, without paying for all the others."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice

from airflow_provider_barca.storage.object_store import ObjectInfo, ObjectStore

PAGE = 1000
"""The keys in one reply of S3."""

_FEW = 20


def begins_with(starts: Collection[str]) -> Callable[[str], bool]:
    """A test whose cost does not grow with the number of `starts`."""
    lengths = sorted({len(start) for start in starts})
    heads = {start[: lengths[0]] for start in starts}
    return lambda name: name[: lengths[0]] in heads and any(name[:length] in starts for length in lengths)


def scan_local(objects: ObjectStore, folder: str, starts: Collection[str]) -> Iterable[ObjectInfo]:
    """Reads the folder's names, and the sizes and times of only those that begin with one of `starts`."""
    is_wanted = begins_with(starts)
    try:
        with os.scandir(objects.locate(folder)) as entries:
            keys = [folder + entry.name for entry in entries if is_wanted(entry.name) and entry.is_file()]
    except OSError:
        return objects.scan(folder, recursive=False)  # It knows which faults pass, and what to say of them.
    return filter(None, map(objects.stat, keys))


def is_large(objects: ObjectStore, folder: str) -> bool:
    return sum(1 for _ in islice(objects.keys(folder), PAGE + 1)) > PAGE


def seek(objects: ObjectStore, folder: str, starts: Collection[str]) -> list[ObjectInfo] | None:
    """The objects whose names begin with one of `starts`. None if they are many: a full listing then costs less."""
    keys = list(islice(_keys(objects, folder, sorted(folder + start for start in starts)), _FEW + 1))
    return None if len(keys) > _FEW else [info for key in keys if (info := objects.stat(key))]


def _keys(objects: ObjectStore, folder: str, starts: list[str]) -> Iterator[str]:
    stream: Iterator[str] = iter(())
    key: str | None = ""
    for start in starts:
        # Read on while the next start may be in the page at hand. Otherwise jump to just before it.
        budget = PAGE if key else 0
        while key is not None and key < start:
            if not budget:
                stream = objects.keys(folder, start_after=_just_before(start))
            key = next(stream, None)
            budget = budget - 1
        while key is not None and key.startswith(start):
            yield key
            key = next(stream, None)


def _just_before(key: str) -> str:
    # S3 clients take no control character in a key.
    return key[:-1] + (chr(ord(key[-1]) - 1) + "~" if "0" < key[-1] <= "~" else "")
