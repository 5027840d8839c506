"""What the partition sensor waits for: Hive partitions, each a folder such as `ds=2025-01-31/store=north/`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any
from urllib.parse import quote, unquote

from airflow_provider_barca.listing.levels import ANY_FOLDERS, Level, parse_level
from airflow_provider_barca.listing.listing import Listing
from airflow_provider_barca.listing.patterns import Pattern, normal_root
from airflow_provider_barca.listing.waits import Wait, some
from airflow_provider_barca.listing.watch import check_marker
from airflow_provider_barca.storage.schemes import scheme_of
from airflow_provider_barca.store.hive_folders import NULL
from airflow_provider_barca.store.partitions import value_text

_ESCAPED_BY_SPARK = re.compile(r"[\x00-\x1f\x7f\"#%'*/:=?\\{\[\]^]")

_Folders = frozenset[str]
"""A partition, as its decoded `name=value` levels. Their order is the writer's business."""


class PartitionWait(Wait):
    """`partition` is a list of (dimension, values), and every combination of the values is awaited."""

    def __init__(self, path: str, partition: list[tuple[str, list[Any]]], marker: str | None, settle: float) -> None:
        check_marker(marker)
        root = normal_root(path)
        self._values = {f"{name}={_text(value)}": value for name, values in partition for value in values}
        levels = [[f"{name}={_text(value)}" for value in values] for name, values in partition]
        self._wanted = {frozenset(folders): "/".join(folders) for folders in product(*levels)}
        self._depth = len(partition)
        self._partition_marker = marker
        any_wanted = Level(names=frozenset(name for folder in self._values for name in _spellings(folder)))
        route = (*[any_wanted] * self._depth, ANY_FOLDERS, parse_level("*"))
        # A cloud's object is complete once listed, but without a marker only time tells that no more are coming.
        super().__init__(
            Pattern(root, (route,)), settle=0 if marker and not scheme_of(root).lists_unfinished_files else settle
        )
        self._markers: set[str] = set()

    def update(self, listing: Listing, changed: Sequence[str]) -> set[str]:
        for key in self.pattern.candidates(changed):
            if self._is_marker(key) and self.pattern.reaches(key):
                (self._markers.add if key in listing.files else self._markers.discard)(key)
        return super().update(listing, changed)

    def absent(self, listing: Listing) -> str | None:
        marked = {_folder(key) for key in self._markers}
        folders: dict[_Folders, set[str]] = defaultdict(set)
        for folder in marked | {_folder(key) for key in (*self.complete, *self.incomplete)}:
            folders[self._partition(folder)].add(folder)
        lacking = []
        for partition, name in self._wanted.items():
            if partition not in folders:
                lacking.append(f"{name} has no files")
            elif self._partition_marker and not all(self._is_marked(folder, marked) for folder in folders[partition]):
                lacking.append(f"{name} has no {self._partition_marker}")
        return some(lacking) or None

    def partition_of(self, key: str) -> dict[str, Any]:
        dimensions = {}
        for folder in key.split("/")[:-1]:
            name, equals, text = map(unquote, folder.partition("="))
            if equals:
                dimensions[name] = self._values.get(unquote(folder), None if text == NULL else text)
        return dimensions

    def _matches(self, key: str) -> bool:
        return super()._matches(key) and not self._is_marker(key) and self._partition(key) in self._wanted

    def _is_marker(self, key: str) -> bool:
        return key.rpartition("/")[2] == self._partition_marker

    def _is_marked(self, folder: str, marked: set[str]) -> bool:
        """A marker counts from the partition's own folder down. One above it may be left from an earlier write."""
        names = folder.split("/")
        return any("/".join(names[:depth]) in marked for depth in range(self._depth, len(names) + 1))

    def _partition(self, path: str) -> _Folders:
        return frozenset(map(unquote, path.split("/")[: self._depth]))


def _folder(key: str) -> str:
    return key.rpartition("/")[0]


def _text(value: Any) -> str:
    return NULL if value is None else value_text(value)


def _spellings(folder: str) -> set[str]:
    """Writers differ in which characters they percent-encode."""
    name, _, text = folder.partition("=")
    spark = _ESCAPED_BY_SPARK.sub(lambda found: f"%{ord(found[0]):02X}", text)
    spellings = {f"{quote(name, safe='')}={quote(text, safe='')}", f"{name}={spark}", folder}
    return {spelling for spelling in spellings if "/" not in spelling and unquote(spelling) == folder}
