"""A Dataset's index by partition: where a partition's entries are, and which of them a selector has to look at."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, product, takewhile
from typing import NamedTuple

from airflow_provider_barca.catalog.entries import Entry, entries_of, partition_hash, value_path
from airflow_provider_barca.storage.object_store import ObjectStore
from airflow_provider_barca.store.partitions import Selector, Value

_MOST_LISTINGS = 1000
"""For more values than this, one listing that passes over the others is cheaper than a listing for each."""


class Listed(NamedTuple):
    """One partition, as the index has it."""

    value: str
    """The path of its value in the dimension that was listed."""
    hash: str
    entries: list[Entry]


class PartitionIndex:
    def __init__(self, objects: ObjectStore, folder: str) -> None:
        self._objects = objects
        self._folder = folder

    def folders_of(self, partition: Mapping[str, Value]) -> list[str]:
        """A partition is indexed under each of its dimensions, so that any one of them finds it directly."""
        names = sorted(partition)
        return [f"{self._by(names, name)}{value_path(partition[name])}/{partition_hash(partition)}/" for name in names]

    def shape_with(self, dimensions: set[str]) -> list[str]:
        """Dimensions that the Dataset has had together, and that include these; or none."""
        shapes = (name.split(",") for name in self._objects.folders(self._folder))
        return next((shape for shape in shapes if dimensions <= set(shape)), [])

    def candidates(self, dimensions: list[str], selector: Selector) -> Iterator[Listed]:
        """The partitions that may match. With `selector.last`, those with its greatest value come first."""
        for folder, keys in groupby(self._keys(dimensions, selector), key=lambda key: key.rpartition("/")[0]):
            value, _, hashed = folder.rpartition("/")
            yield Listed(value, hashed, list(entries_of(keys)))

    def _keys(self, dimensions: list[str], selector: Selector) -> Iterator[str]:
        among = selector.among
        is_exact = not selector.last and among.keys() == set(dimensions)
        if is_exact and math.prod(map(len, among.values())) <= _MOST_LISTINGS:
            wanted = (dict(zip(among, values, strict=True)) for values in product(*among.values()))
            return self._under({self.folders_of(partition)[0] for partition in wanted})
        fewest_first = sorted(among, key=lambda name: (len(among[name]), name))
        dimension = selector.last or next(iter([*selector.between, *fewest_first, *dimensions]))
        index = self._by(dimensions, dimension)
        if dimension in among:
            paths = {index + value_path(value) for value in among[dimension]}
            if len(paths) <= _MOST_LISTINGS:
                return self._under(f"{path}/" for path in paths)
            least = max(paths)
            greatest = min(paths)
        elif dimension in selector.between:
            least, greatest = (index + value_path(value) for value in selector.between[dimension])
        else:
            return self._objects.keys(index)
        return takewhile(lambda key: key < least + "0", self._objects.keys(index, start_after=greatest))

    def _under(self, folders: Iterable[str]) -> Iterator[str]:
        return (key for folder in sorted(folders) for key in self._objects.keys(folder))

    def _by(self, dimensions: Sequence[str], dimension: str) -> str:
        return f"{self._folder}{','.join(dimensions)}/{dimension}/"
