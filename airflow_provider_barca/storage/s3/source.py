"""One S3 object, read whole in parallel parts or in place by ranges."""

from __future__ import annotations

import ctypes
import io
import mmap
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from obstore.exceptions import GenericError

from airflow_provider_barca.errors import StoreUnavailableError
from airflow_provider_barca.storage.remote import RemoteSource
from airflow_provider_barca.storage.s3.bucket import Bucket
from airflow_provider_barca.storage.s3.faults import status_of
from airflow_provider_barca.utils.threads import map_in_threads

if TYPE_CHECKING:
    from obstore import GetResult, ObjectMeta
    from obstore.store import S3Store

PART_BYTES = 8 << 20
PARTS_AT_ONCE = 8
SMALL_READ_BYTES = 1 << 20


class _ChangedError(StoreUnavailableError):
    """The object has another size or version than was known."""


class S3Source(RemoteSource):
    def __init__(self, bucket: Bucket, key: str, size: int | None = None) -> None:
        self.location = bucket.locate(key)
        self._bucket = bucket
        self._key = key
        self._size = size
        self._etags: set[str | None] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return S3Source, (self._bucket, self._key, self._size)

    @property
    def size(self) -> int:
        if self._size is None:
            self.describe()
        assert self._size is not None
        return self._size

    def describe(self) -> ObjectMeta:
        # One byte, not HEAD: the reply to that has no body to tell a missing key from a missing bucket.
        return self._bucket.call(self._key, lambda client: self._first_bytes(client, 1)[1])

    def read_range(self, start: int, end: int) -> memoryview:
        end = min(end, self.size)
        if self._content is not None:
            return self._content[start:end]
        if start >= end:
            return memoryview(b"")
        return self._bucket.call(self._key, lambda client: memoryview(self._get(client, start, end).bytes()))

    def polars_options(self) -> dict[str, Any]:
        return self._bucket.polars_options(self._key)

    def _read_all(self) -> memoryview:
        if self._size and self._size > PART_BYTES:
            with suppress(_ChangedError):  # The size that was expected is nearly always right.
                return self._read_rest(memoryview(b""))
        first, meta = self._bucket.call(self._key, lambda client: self._first_bytes(client, PART_BYTES))
        return first if len(first) == meta["size"] else self._read_rest(first)

    def _read_rest(self, first: memoryview) -> memoryview:
        size = self.size
        part_bytes = min(PART_BYTES, max(SMALL_READ_BYTES, -(-size // PARTS_AT_ONCE)))
        # Filled in place and handed over as `bytes`, the one kind of buffer that polars reads without a copy.
        buffer = io.BytesIO(bytes(size))
        with buffer.getbuffer() as content:

            def fill(start: int) -> None:
                end = min(start + part_bytes, size)
                content[start:end] = self.read_range(start, end)

            _ask_for_huge_pages(content)
            content[: len(first)] = first
            map_in_threads(fill, range(len(first), size, part_bytes), at_once=PARTS_AT_ONCE)
        return memoryview(buffer.getvalue())

    def _first_bytes(self, client: S3Store, count: int) -> tuple[memoryview, ObjectMeta]:
        try:
            reply = client.get(self._key, options={"range": (0, count)})
        except GenericError as error:
            if status_of(error) != 416:
                raise
            reply = client.get(self._key)  # An empty object has no range.
        meta = reply.meta
        self._size = meta["size"]
        self._check(meta)
        return memoryview(reply.bytes()), meta

    def _get(self, client: S3Store, start: int, end: int) -> GetResult:
        try:
            reply = client.get(self._key, options={"range": (start, end)})
        except GenericError as error:
            if status_of(error) == 416:
                raise self._changed() from None
            raise
        self._check(reply.meta)
        return reply

    def _check(self, meta: ObjectMeta) -> None:
        self._etags.add(meta["e_tag"])
        if len(self._etags) > 1 or meta["size"] != self._size:
            raise self._changed()

    def _changed(self) -> _ChangedError:
        return _ChangedError(f"{self.location} was replaced before all of it had been read. Read it again.")


def _ask_for_huge_pages(content: memoryview) -> None:
    """As numpy does for its arrays. Being given small pages one by one is a fifth of the time of a quick download."""
    if sys.platform == "linux":
        address = ctypes.addressof(ctypes.c_char.from_buffer(content))
        start = ctypes.c_void_p(address - address % mmap.PAGESIZE)
        length = ctypes.c_size_t(len(content))
        ctypes.CDLL(None).madvise(start, length, mmap.MADV_HUGEPAGE)
