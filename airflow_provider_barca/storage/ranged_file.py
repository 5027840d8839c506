"""A remote object as a seekable file, which fetches only the ranges that are read."""

from __future__ import annotations

import io
import os
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_SMALL_READ_BYTES = 1 << 20
_MAX_AHEAD_BYTES = 8 << 20


class RangedSource(Protocol):
    location: str

    @property
    def size(self) -> int: ...

    def read_range(self, start: int, end: int) -> memoryview: ...


class RangedFile(io.RawIOBase):
    """With `read_ahead`, a run of small reads fetches more at a time, the longer it goes on."""

    def __init__(self, source: RangedSource, *, read_ahead: bool) -> None:
        self._source = source
        self._read_ahead = read_ahead
        self._position = 0
        self._run_start = 0
        self._ahead = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (self._source.size if whence == os.SEEK_END else self._position * (whence == os.SEEK_CUR))
        if position < 0:
            raise OSError(f"Cannot seek to before the start of {self._source.location}.")
        if position != self._position:
            self._position = self._run_start = position
            self._ahead = memoryview(b"")
        return position

    def readinto(self, buffer: WriteableBuffer) -> int:
        target = memoryview(buffer).cast("B")
        data = self._take(len(target))
        target[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return bytes(self._take(self._source.size))

    def _take(self, count: int) -> memoryview:
        start = self._position
        if len(self._ahead) < count:
            extra = (
                min(start - self._run_start, _MAX_AHEAD_BYTES) if self._read_ahead and count <= _SMALL_READ_BYTES else 0
            )
            self._ahead = self._source.read_range(start, start + count + extra)
        data = self._ahead[:count]
        self._ahead = self._ahead[count:]
        self._position = start + len(data)
        return data
