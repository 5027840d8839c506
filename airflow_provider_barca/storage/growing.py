"""A file that is hashed and sent on while it is still being written."""

from __future__ import annotations

import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

_FIRST_PAUSE_SECONDS = 0.001
_LONGEST_PAUSE_SECONDS = 0.1


class AbandonedError(Exception):
    """The file will never be whole."""


class GrowingFile:
    """One thread writes the file from start to end, and others follow it. They map it, so it must never shrink."""

    def __init__(self, path: Path, *, is_whole: bool = False) -> None:
        self.path = path
        self._has_ended = threading.Event()
        self._is_abandoned = False
        self._descriptor = -1
        self._opening = threading.Lock()
        if is_whole:
            self.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    @property
    def descriptor(self) -> int:
        # The writer creates the file. Were it there before, ext4 would send even a temporary one to disk.
        with self._opening:
            if self._descriptor < 0:
                self._descriptor = os.open(self.path, os.O_RDONLY)
            return self._descriptor

    def finish(self) -> None:
        os.fstat(self.descriptor)  # Opened now at the latest, since a follower may move a whole file.
        self._has_ended.set()

    @property
    def is_replaced(self) -> bool:
        """Whether the writer has put another file at the path."""
        return not os.path.samestat(os.fstat(self.descriptor), self.path.stat())

    def abandon(self) -> None:
        self._is_abandoned = True
        self._has_ended.set()

    def size_past(self, wanted: float) -> int:
        """Its size, once that is more than `wanted` or the file is whole."""
        pause = _FIRST_PAUSE_SECONDS
        while True:
            has_ended = self._has_ended.is_set()
            if self._is_abandoned:
                raise AbandonedError(self.path)
            with suppress(FileNotFoundError):
                if (size := os.fstat(self.descriptor).st_size) > wanted or has_ended:
                    return size
            self._has_ended.wait(pause)
            pause = min(pause * 1.1, _LONGEST_PAUSE_SECONDS)

    def spans(self, length: int) -> Iterator[tuple[int, int]]:
        """The start and length of each piece, as soon as it is written. Only the last may be shorter."""
        start = 0
        while (size := self.size_past(start + length)) > start:
            yield start, min(length, size - start)
            start += length

    def piece(self, start: int, length: int) -> memoryview:
        """It is mapped, which saves a copy, for as long as it is in use. `start` is a whole number of megabytes."""
        return memoryview(mmap.mmap(self.descriptor, length, offset=start, access=mmap.ACCESS_READ))
