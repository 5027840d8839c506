"""`ResultType`: the interface of the built-in types, and of those that other packages add."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from airflow_provider_barca.formats.model import Content
from airflow_provider_barca.formats.source import Source


class ResultType(ABC):
    """How one kind of value becomes one file, and comes back unchanged."""

    format: str
    """The name that references keep, by which a reader finds this type again."""

    extension: str
    """That of the stored file, such as ".npy". A sink with this extension gets a copy of the file."""

    sink_extensions: tuple[str, ...] = ()
    """The extensions, in lower case, for which `export` writes a sink."""

    @abstractmethod
    def claims(self, value: object) -> bool:
        """Tell whether `value` is of this type, without importing its library. `is_instance` does that."""

    @abstractmethod
    def write(self, value: Any, path: Path) -> Content:
        """Write `value` to the local file `path`, or raise `InexactError` to leave it to the next type."""

    @abstractmethod
    def read(self, source: Source, content: Content) -> Any:
        """Give back the value that `write` stored. `source` may be on S3, so use its `open()` or `read()`."""

    def export(self, value: Any, path: Path) -> None:
        """Write `value` for a sink. `path` ends in one of `sink_extensions`."""
        self.write(value, path)

    def content(self, **details: Any) -> Content:
        """Describe a file for `write` to return. `details` are JSON values for `read`, and reach Airflow's database."""
        return Content(self.format, "object", details=details)
