"""What a kind of sink must say and do. `export.py` does the rest: it locks, judges by rank, and keeps the records."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from jinja2 import Environment

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.sinks.paths import render_path
from airflow_provider_barca.sinks.records import SinkRecords, Writer, Written
from airflow_provider_barca.storage.locks import Guard
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.artifact import Artifact

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Target:
    """What one result replaces: a file, or a partition of a dataset or table. It has one writer at a time."""

    identity: str
    """Equal for all spellings of one place. Its lock and its record are named after this."""
    location: str
    """For messages, so with no secret in it."""
    root: str = ""
    """The folder or URL of its files, if it has any. Once they are all gone, `gc` removes its record."""
    is_shared: bool = False
    """Whether the results of other partitions may land here too. Then each can empty only what it wrote."""
    is_ranked_in_parts: bool = False
    """Whether a write replaces only some parts. Then the sink asks `yields_to` of each, and notes its writers."""


@dataclass
class Export:
    """One result on its way to a target that is locked."""

    url: str
    result: Artifact
    target: Target
    writer: Writer
    written: Written
    """The target's record. It is saved once the sink has returned."""
    content: str
    """What the record will say that the target holds. Equal for exports that would write the same."""
    guard: Guard
    """Raises if the lock may have been lost. Call it just before a change takes effect."""
    staging: Path
    """An empty local folder, which is removed afterwards."""
    records: SinkRecords

    def batches(self) -> pa.RecordBatchReader:
        """Stream the result's rows. Its dimensions are in `result.partition`, and are not added as columns."""
        import pyarrow as pa

        from airflow_provider_barca.sinks.tables import open_table

        table = open_table(self.result)
        batches = (batch for piece in table.pieces for batch in piece.to_batches())
        return pa.RecordBatchReader.from_batches(table.schema, batches)

    def yields_to(self, earlier: Iterable[Writer], location: str) -> bool:
        """Tell whether one of the earlier writers of `location` outranks this result."""
        return self.records.yields_to(earlier, self.writer, location)

    def save_record(self) -> None:
        self.records.write(self.target.identity, self.written)


class Sink(ABC):
    """A frozen dataclass of options, which checks them in `__post_init__` as the Dag is parsed."""

    path: str
    """The template of the place that it writes. Dimensions that this names partition the step."""

    def render(self, names: Mapping[str, Any], environment: Environment) -> str:
        """Give the `url` that the other methods get."""
        return render_path(self.path, names, environment)

    def redirect(self, url: str, folder: str) -> str:
        """Give the stand-in for `url` under a scratch folder. A test's exports must reach no real target."""
        location = open_object_store(url).locate("").replace("://", "/")
        return folder + os.path.normpath("/" + location.lstrip("/")) + "/" * url.endswith("/")

    @abstractmethod
    def target(self, url: str, result: Artifact) -> Target:
        """Name what `result` would replace."""

    def target_to_empty(self, url: str, result: Artifact, records: SinkRecords) -> Target | None:
        """Name what a result with no parts would empty, if anything."""
        return self.target(url, result)

    def check(self, export: Export) -> None:  # noqa: B027
        """Refuse a target that holds what is not this sink's to change. This comes before ranks are compared."""

    @abstractmethod
    def write(self, export: Export) -> None:
        """Replace what the target holds. A retry calls this again, so it must be safe to repeat."""

    @abstractmethod
    def empty(self, export: Export) -> None:
        """Remove what the target holds."""

    def refuse(self, reason: str) -> NoReturn:
        raise BarcaError(f"The sink {self.path!r} {reason}.")
