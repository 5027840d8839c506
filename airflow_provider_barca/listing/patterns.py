"""Path patterns: a fixed root, and the levels under it that choose files."""

from __future__ import annotations

import os
import re
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.listing.levels import ANY_FOLDERS, Level, parse_level
from airflow_provider_barca.storage.schemes import open_object_store

MAX_LENGTH = 4096
MAX_DOUBLE_STARS = 4
_NOT_IN_A_PATH = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # The other surrogates stand for a name's odd bytes.

Route = tuple[Level, ...]
"""The levels that lead from some folder to a file. The last is the file's name."""


@dataclass(frozen=True, slots=True)
class Pattern:
    root: str
    """An absolute folder or a URL, with its connection. Keys are relative to it."""

    routes: tuple[Route, ...]
    marker: str | None = None
    """The name of a file that does not match, but must be listed along with those that do."""

    @classmethod
    def parse(cls, path: str) -> Pattern:
        """`*`, `?`, `[0-9]` and `{name}` match within a level, `**` across levels. A final slash means `/*`."""
        if not 0 < len(path) <= MAX_LENGTH or path.count("**") > MAX_DOUBLE_STARS or _NOT_IN_A_PATH.search(path):
            raise BarcaError(
                f"{path[:200]!r} is not a path to wait for. Give 1 to {MAX_LENGTH:,} characters, "
                f"with no NUL or lone surrogate, and at most {MAX_DOUBLE_STARS} `**`."
            )
        root, rest = _split_bucket(path)
        *texts, name = rest.split("/")
        texts.append(name or "*")
        while len(texts) > 1 and "**" not in texts[0] and (names := parse_level(texts[0]).names):
            root += min(names) + "/"
            del texts[0]
        pattern = cls(normal_root(root), tuple(_routes([text for text in texts if text not in ("", ".")] or ["*"])))
        if ".." in texts or len(set(pattern.dimensions)) < len(pattern.dimensions):
            raise BarcaError(f"{path} cannot match: take out any `..` after a wildcard, and name each dimension once.")
        return pattern

    @property
    def dimensions(self) -> list[str]:
        return [name for level in self.routes[0] for name in level.dimensions]

    @property
    def has_wildcard(self) -> bool:
        """Whether two files can match and have the same dimensions."""
        return any(level is ANY_FOLDERS or level.has_wildcard for route in self.routes for level in route)

    @property
    def is_per_file(self) -> bool:
        """Whether only their names tell its files apart."""
        return self.has_wildcard and not self.dimensions

    def match(self, key: str) -> dict[str, str] | None:
        """The dimensions that `key` gives, or None if it does not match."""
        *folders, name = key.split("/")
        for route, dimensions in self._routes_in(folders).items():
            if len(route) == 1 and (found := route[0].match(name)) is not None:
                return dimensions | found
        return None

    def reaches(self, folder: str) -> bool:
        """Whether something under `folder` could match."""
        return bool(self._routes_in(folder.split("/")[:-1]))

    def candidates(self, ordered_keys: Sequence[str]) -> Iterator[str]:
        """The keys that begin as a match would, found without a pass over the others."""
        starts = {start for first, *_ in self.routes for start in first.starts}
        position = 0
        for start in sorted(starts):
            position = bisect_left(ordered_keys, start, position)
            while position < len(ordered_keys) and ordered_keys[position].startswith(start):
                yield ordered_keys[position]
                position += 1

    def _routes_in(self, folders: list[str]) -> dict[Route, dict[str, str]]:
        # Every way through the pattern advances together, so `**` never backtracks.
        reached: dict[Route, dict[str, str]] = {way: {} for route in self.routes for way in ways(route)}
        for name in folders:
            reached = {
                way: dimensions | found
                for route, dimensions in reached.items()
                if len(route) > 1 and (found := route[0].match(name)) is not None
                for way in _after_folder(route)
            }
        return reached


def normal_root(root: str) -> str:
    """One spelling for each folder, so that waits on it find each other."""
    objects = open_object_store(root)
    return sys.intern(os.path.normpath(objects.locate("")) if objects.is_local else root.removesuffix("/"))


def ways(route: Route) -> list[Route]:
    """`route`, and what it becomes when a leading `**` stands for no folder at all."""
    return [route, *ways(route[1:])] if route[0] is ANY_FOLDERS else [route]


def descend(routes: Iterable[Route], folders: Collection[str]) -> dict[str, set[Route]]:
    """Of `folders`, those that some route enters, each with the routes that go on from there."""
    onward: dict[Level, set[Route]] = defaultdict(set)
    for route in routes:
        onward[route[0]].update(_after_folder(route))
    entered: dict[str, set[Route]] = defaultdict(set)
    for level, rest in onward.items():
        for name in level.names or folders:
            if name in folders and level.match(name) is not None:
                entered[name] |= rest
    return entered


def _after_folder(route: Route) -> list[Route]:
    return ways(route if route[0] is ANY_FOLDERS else route[1:])


def _split_bucket(path: str) -> tuple[str, str]:
    url = re.fullmatch(r"([\w+.-]+://[^/]*)/?(.*)", path, re.DOTALL)
    return (url[1] + "/", url[2]) if url else ("", path)


def _routes(texts: list[str]) -> Iterator[Route]:
    for position, text in enumerate(texts):
        before, stars, after = text.partition("**")
        if stars and (before or after or position == len(texts) - 1):
            # Inside a name, `**` is one `*`, or the end of a folder's name, more folders and the start of a name.
            after = after.lstrip("*")
            spellings = [[f"{before}*{after}"], [f"{before}*", "**", f"*{after}"]] if before else [["**", f"*{after}"]]
            for spelling in spellings:
                yield from _routes([*texts[:position], *spelling, *texts[position + 1 :]])
            return
    yield tuple(map(parse_level, texts))
