"""Where the bytes of one file are, in the terms that each reader needs."""

from __future__ import annotations

import mmap
import os
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol

if TYPE_CHECKING:
    import duckdb


class Source(Protocol):
    """One file, local or remote."""

    location: str
    """An absolute path, or a URL such as `s3://bucket/key`. It holds no credentials."""

    is_local: bool

    def read(self) -> memoryview:
        """All the bytes, read-only. They are mapped or fetched once, however often this is called."""

    def open(self) -> BinaryIO:
        """A seekable stream that fetches only the ranges that are read."""

    def polars_options(self) -> dict[str, Any] | None:
        """The keyword arguments with which `polars.scan_*` reaches `location`. None if it cannot."""

    def duckdb_path(self, connection: duckdb.DuckDBPyConnection) -> str:
        """The path under which `connection` reaches the file. Glob characters in it are not escaped."""


class LocalSource:
    is_local = True

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.location = os.path.abspath(path)
        self._content: memoryview | None = None

    def read(self) -> memoryview:
        if self._content is None:
            with self.open() as file:
                is_empty = os.fstat(file.fileno()).st_size == 0  # mmap refuses an empty file
                self._content = memoryview(b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return self._content

    def open(self) -> BinaryIO:
        return open(self.location, "rb")

    def polars_options(self) -> dict[str, Any]:
        return {}

    def duckdb_path(self, connection: duckdb.DuckDBPyConnection) -> str:
        return self.location
