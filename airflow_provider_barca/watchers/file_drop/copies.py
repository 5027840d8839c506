"""The store's copy of each version of a dropped file. Runs read that, whatever befalls the file."""

from __future__ import annotations

import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from airflow_provider_barca.catalog.catalog import Catalog
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.listing.patterns import Pattern
from airflow_provider_barca.storage.growing import GrowingFile
from airflow_provider_barca.storage.object_store import ObjectInfo
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.artifact import Artifact, Label, Producer
from airflow_provider_barca.store.integrity import digest_of, digest_of_stream
from airflow_provider_barca.store.partitions import FILE, Partition, make_partition
from airflow_provider_barca.store.rank import INSTANT, Rank, now
from airflow_provider_barca.store.writing import new_key

COPIER = "(a drop)"
"""Stands where a producer's Dag would. No Dag can have this id."""

_BLOCK_BYTES = 4 << 20


class FileChangedError(BarcaError):
    """The file changed, or went, while it was being read."""


@dataclass
class FileVersion:
    """What an event says of a file."""

    root: str
    key: str
    size_bytes: int
    stamp: str
    """Its `ObjectInfo.version`, which a touch changes too."""
    digest: str
    copy: dict[str, Any] | None = None
    """The reference of its copy. A file that was ignored, or that format 1 recorded, has none."""


class Copies:
    """A drop's copies are results in the catalog, with a partition for each file. So the last version stands."""

    def __init__(self, catalog: Catalog, pattern: Pattern) -> None:
        self._catalog = catalog
        self._pattern = pattern
        self._store = catalog.store

    def standing(self, key: str) -> Artifact | None:
        return self._catalog.standing(self._place(key))

    def keep(self, root: str, info: ObjectInfo) -> Artifact:
        """Copy that very version of a file, unless its bytes are those of the copy that stands."""
        came_at = now()
        standing = self.standing(info.key)
        if standing and standing.details["stamp"] == info.version:
            return standing
        objects = self._store.objects
        with objects.scratch() as path:
            digest = read_still(root, info, path)
            if standing and standing.details["digest"] == digest:
                return standing
            came_at = max(came_at, standing.came_at + INSTANT) if standing else came_at
            producer = Producer(COPIER, "copy", f"copied__{came_at:%Y-%m-%d}", came_at, host=socket.gethostname())
            label = Label(
                producer,
                dataset=self._catalog.dataset,
                partition=self._place(info.key),
                rank=Rank(came_at, came_at, "arrival"),
            )
            with GrowingFile(path, is_whole=True) as file:
                stored_digest = digest_of(file, "file")
            objects.upload(path, key := new_key(label, "file", info.key))
        origin = open_object_store(root).locate(info.key)
        details = {"name": info.key.rpartition("/")[2], "origin": origin, "key": info.key, "stamp": info.version}
        copy = Artifact(
            **vars(label),
            format="file",
            returned="File",
            details={**details, "root": root, "digest": digest},
            key=key,
            path=objects.locate(key),
            size_bytes=info.size,
            digest=stored_digest,
            stored_at=came_at,
            store=self._store,
        )
        self._catalog.commit(copy)
        return copy

    def _place(self, key: str) -> Partition:
        dimensions: Partition = {**(self._pattern.match(key) or {})}
        return make_partition(
            dimensions if dimensions and not self._pattern.has_wildcard else {**dimensions, FILE: key}
        )


def read_still(root: str, info: ObjectInfo, copy: Path | None = None) -> str:
    """Give the digest of that very version of a file, and write its bytes to `copy`."""
    objects = open_object_store(root)

    def check_still() -> None:
        if (found := objects.stat(info.key)) is None or found.version != info.version:
            raise FileChangedError(f"{objects.locate(info.key)} changed while it was read. Run the task again.")

    try:
        with objects.source(info.key, info.size).open() as stream:
            digest = _copy(stream, copy) if copy else digest_of_stream(stream)
    except (BarcaError, OSError):
        check_still()
        raise
    check_still()
    return digest


def _copy(stream: BinaryIO, path: Path) -> str:
    hasher = xxhash.xxh3_128()
    with path.open("wb") as copy:
        while block := stream.read(_BLOCK_BYTES):
            hasher.update(block)
            copy.write(block)
    return f"xxh3-128:{hasher.hexdigest()}"
