"""`ObjectStore` under a prefix of an S3 bucket."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from airflow_provider_barca.errors import MissingObjectError, StoreRefusedError
from airflow_provider_barca.storage.growing import GrowingFile
from airflow_provider_barca.storage.object_store import Leftover, ObjectInfo
from airflow_provider_barca.storage.remote import SMALL_REQUESTS_AT_ONCE, RemoteObjectStore
from airflow_provider_barca.storage.s3 import conditional
from airflow_provider_barca.storage.s3.bucket import Bucket
from airflow_provider_barca.storage.s3.source import PART_BYTES, PARTS_AT_ONCE, S3Source
from airflow_provider_barca.utils.threads import map_in_threads

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import S3Store

    from airflow_provider_barca.storage.s3.uploads import Uploads

T = TypeVar("T")

MAX_KEY_BYTES = 1024
MAX_PARTS = 10_000
PAGE_KEYS = 1000
"""The most keys that S3 lists, or deletes, in one request."""

_UNUSABLE_IN_KEY = re.compile(r"(^|/)\.{0,2}(/|$)|[\x00-\x1f\x7f\ud800-\udfff]")


class S3ObjectStore(RemoteObjectStore):
    def __init__(self, bucket: Bucket, prefix: str = "") -> None:
        self._bucket = bucket
        self._prefix = prefix.rstrip("/") + "/" if prefix.rstrip("/") else ""

    def locate(self, key: str) -> str:
        return self._bucket.locate(self._prefix + key)

    def get(self, key: str) -> bytes:
        path = self._path(key)
        return self._bucket.call(path, lambda client: bytes(client.get(path).bytes()))

    def put(self, key: str, data: bytes) -> None:
        path = self._path(key)
        self._bucket.call(path, lambda client: client.put(path, data, use_multipart=False))

    def put_if(self, key: str, content: bytes | Path, version: str | None) -> str:
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        return conditional.put(self._bucket, self._path(key), content, version, part_size(size))

    def upload(self, path: Path, key: str) -> None:
        with GrowingFile(path, is_whole=True) as file:
            self.upload_growing(file, key)

    def upload_growing(self, file: GrowingFile, key: str) -> None:
        target = self._path(key)

        def request(client: S3Store) -> None:
            size = file.size_past(PART_BYTES)
            # Drawn from Python, so that a task's timeout or SIGTERM is heard between parts.
            content: Any = _parts(file, part_size(size)) if size > PART_BYTES else os.pread(file.descriptor, size, 0)
            client.put(target, content, chunk_size=part_size(size), max_concurrency=PARTS_AT_ONCE)

        try:
            self._bucket.call(target, request)
        except _TooManyPartsError:
            file.size_past(math.inf)
            self._bucket.call(target, request)

    def stat(self, key: str) -> ObjectInfo | None:
        with suppress(MissingObjectError):
            return self._describe(self.source(key).describe())
        return None

    def keys(self, folder: str, start_after: str = "") -> Iterator[str]:
        return (info.key for info in self._list(folder, start_after))

    def scan(self, folder: str, *, recursive: bool = True) -> Iterator[ObjectInfo]:
        if not recursive:
            path = self._folder(folder)
            listing = self._bucket.call(path, lambda client: client.list_with_delimiter(path))
            yield from (self._describe(meta) for meta in listing["objects"] if meta["path"].startswith(path))
            return
        for page in _pages(self._list(folder)):
            yield from (info for info in page if info.size)
            empty = [info for info in page if not info.size]
            are_files = map_in_threads(self._is_file, empty, at_once=SMALL_REQUESTS_AT_ONCE)
            yield from (info for info, is_file in zip(empty, are_files, strict=True) if is_file)

    def folders(self, folder: str) -> list[str]:
        path = self._folder(folder)
        listing = self._bucket.call(path, lambda client: client.list_with_delimiter(path))
        return sorted({name[len(path) :] for name in listing["common_prefixes"]} - {""})

    def delete(self, keys: Iterable[str]) -> None:
        for paths in _pages(map(self._path, keys)):
            self._bucket.call(paths[0], partial(_delete, paths))

    def delete_if(self, versions: Mapping[str, str]) -> None:
        for keys in _pages(versions):
            conditional.delete(self._bucket, {self._path(key): versions[key] for key in keys})

    def source(self, key: str, size: int | None = None) -> S3Source:
        return S3Source(self._bucket, self._path(key), size)

    def leftovers(self, folder: str, before: float) -> list[Leftover]:
        return [Leftover(*upload) for upload in self._uploads().stalled(folder, before)]

    def remove_leftover(self, leftover: Leftover) -> None:
        self._uploads().abort(leftover.key, leftover.upload_id)

    def _uploads(self) -> Uploads:
        from airflow_provider_barca.storage.s3.uploads import Uploads

        return Uploads(self._bucket.access, self._bucket.name, self._prefix)

    def _list(self, folder: str, start_after: str = "") -> Iterator[ObjectInfo]:
        # Consoles make a folder as an empty object "a/", which obstore lists as "a". Its contents follow it.
        for meta, following in pairwise(chain(self._list_pages(folder, start_after), [None])):
            if meta and (meta["size"] or not (following and following["path"].startswith(meta["path"] + "/"))):
                yield self._describe(meta)

    def _list_pages(self, folder: str, start_after: str) -> Iterator[ObjectMeta]:
        path = self._folder(folder)
        after = self._prefix + start_after
        stream: Iterator[Sequence[ObjectMeta]] | None = None

        def next_page(client: S3Store) -> Sequence[ObjectMeta]:
            # A stream that has failed is dropped, and the next try starts another from the last key.
            nonlocal stream
            current = stream or client.list(path, offset=after or None, chunk_size=PAGE_KEYS)
            stream = None
            page = next(current, [])
            stream = current
            return page

        while page := self._bucket.call(path, next_page):
            yield from (meta for meta in page if meta["path"].startswith(path) and meta["path"] > after)
            after = max(after, page[-1]["path"])

    def _is_file(self, info: ObjectInfo) -> bool:
        return _exists(self._bucket, self._prefix + info.key, info.modified)

    def _describe(self, meta: ObjectMeta) -> ObjectInfo:
        # Whole seconds, because a header has no more, and `stat` must agree with `scan`.
        modified = float(int(meta["last_modified"].timestamp()))
        return ObjectInfo(meta["path"][len(self._prefix) :], meta["size"], modified, (meta["e_tag"] or "").strip('"'))

    def _folder(self, folder: str) -> str:
        path = self._prefix + folder
        if path:
            self._check(path.removesuffix("/"))
        return path

    def _path(self, key: str) -> str:
        self._check(self._prefix + key)
        return self._prefix + key

    def _check(self, path: str) -> None:
        if _UNUSABLE_IN_KEY.search(path):
            raise StoreRefusedError(
                f"Cannot use {self._bucket.locate(path)!r}. Choose a key with no control character, "
                "and no level that is empty, '.' or '..'."
            )
        if len(path.encode()) > MAX_KEY_BYTES:
            raise StoreRefusedError(
                f"The key of {self._bucket.locate(path)} is longer than S3's limit of {MAX_KEY_BYTES} bytes. "
                "Shorten the prefix, or the names and partition values in it."
            )


def part_size(size: int) -> int:
    return PART_BYTES * max(1, -(-size // (MAX_PARTS * PART_BYTES)))


class _TooManyPartsError(Exception):
    """The file has outgrown the size of part with which its upload began."""


def _parts(file: GrowingFile, length: int) -> Iterator[memoryview]:
    for number, span in enumerate(file.spans(length)):
        if number == MAX_PARTS:
            raise _TooManyPartsError
        yield file.piece(*span)


def _delete(paths: list[str], client: S3Store) -> None:
    client.delete(paths)


@lru_cache(maxsize=100_000)
def _exists(bucket: Bucket, path: str, modified: float) -> bool:
    """Tells an empty file from an empty folder. It is remembered, because sensors list the same keys over and over."""
    with suppress(MissingObjectError):
        return bool(bucket.call(path, lambda client: client.get(path).meta))
    return False


def _pages(items: Iterable[T]) -> Iterator[list[T]]:
    iterator = iter(items)
    while page := list(islice(iterator, PAGE_KEYS)):
        yield page
