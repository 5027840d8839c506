"""`Delivery`: one version of a file that someone else put in a folder or bucket, as it travels between tasks."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.file import File
from airflow_provider_barca.storage.schemes import open_object_store


@dataclass(frozen=True)
class Delivery:
    """Plain JSON throughout, so that it can ride in an XCom row or an event."""

    root: str
    """The folder or `s3://conn_id@bucket/prefix` that `key` is relative to."""

    key: str
    size_bytes: int
    version: str
    """The `ObjectInfo.version` that the file had when it was found complete."""

    partition: dict[str, Any] = field(default_factory=dict)
    """Dimensions that its path gave."""

    read_options: dict[str, Any] = field(default_factory=dict)
    adds_dimensions: bool = True
    """Whether a table that lacks those dimensions gains them as columns."""

    key_types: str = ""
    """Their types, as an Arrow schema, if a sink wrote the file."""

    @property
    def columns_to_add(self) -> dict[str, Any]:
        return self.partition if self.adds_dimensions else {}

    @property
    def path(self) -> str:
        return open_object_store(self.root).locate(self.key)

    def file(self) -> File:
        source = open_object_store(self.root).source(self.key, self.size_bytes)
        return File.from_source(source, size_bytes=self.size_bytes, version=self.version)

    def digest(self) -> str | None:
        """Of its bytes, if that is known without reading them."""
        return None

    def check_unchanged(self) -> None:
        """A step calls this before it reads the file, and again before its result counts."""
        found = open_object_store(self.root).stat(self.key)
        if found is None:
            raise BarcaError(
                f"The delivered file {self.path} has gone. Put it back, then clear the task that found it."
            )
        if found.version != self.version:
            raise BarcaError(f"{self.path} changed after it was found. Clear the task that found it to take it anew.")

    def __str__(self) -> str:
        return self.path
