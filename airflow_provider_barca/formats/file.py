"""`File`: bytes that barca hands on as they are."""

from __future__ import annotations

import io
import os
from pathlib import PurePosixPath
from typing import IO, Any

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.source import LocalSource, Source


class File:
    """A file that a step wrote (`return File(path)`), that an upstream step stored, or that was delivered."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.source: Source = LocalSource(path)
        self.name = PurePosixPath(self.source.location).name
        self.origin = self.source.location
        """Where it was delivered. For a drop's file, `path` is a copy."""
        self._size_bytes: int | None = None
        self._version: str | None = None

    @classmethod
    def from_source(
        cls, source: Source, *, size_bytes: int, version: str, name: str | None = None, origin: str | None = None
    ) -> File:
        file = cls(source.location)
        file.source = source
        file.name = name or file.name
        file._size_bytes = size_bytes
        file._version = version
        file.origin = origin or source.location
        return file

    @property
    def path(self) -> str:
        return self.source.location

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def size_bytes(self) -> int:
        return os.path.getsize(self.path) if self._size_bytes is None else self._size_bytes

    @property
    def version(self) -> str:
        """Text that changes whenever the file does."""
        return f"{self.size_bytes}-{os.stat(self.path).st_mtime_ns}" if self._version is None else self._version

    def open(self, mode: str = "rb", encoding: str = "utf-8-sig") -> IO[Any]:
        """Open for reading: bytes with mode "rb", text with "r"."""
        if mode not in ("rb", "r", "rt"):
            raise BarcaError(f"{self.origin} opens for reading only, with mode 'rb' or 'r', not {mode!r}.")
        stream = self.source.open()
        return stream if mode == "rb" else io.TextIOWrapper(stream, encoding=encoding)

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def read_text(self, encoding: str = "utf-8-sig") -> str:
        with self.open("r", encoding) as stream:
            return stream.read()

    def __repr__(self) -> str:
        return f"File({self.origin!r})"
