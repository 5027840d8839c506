"""The vocabulary that the store and the formats share."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from airflow_provider_barca.formats.source import Source

TABLE_FORMATS = ("parquet", "csv", "arrow")
SERIALIZERS = ("parquet", "json", "pickle", "csv", "arrow")
EXTENSIONS = {"parquet": ".parquet", "json": ".json", "pickle": ".pkl", "csv": ".csv", "arrow": ".arrow", "file": ""}
"""Of the formats that several types share, or that the store itself knows. Any other is a `ResultType`'s own."""
FORMAT_PATTERN = re.compile(r"[a-z0-9][a-z0-9_.-]{0,63}")
HUGEINTS_KEY = "barca:hugeints"
"""In a parquet file that DuckDB wrote: the JSON list of the decimal columns that were HUGEINT."""


class TableType(Enum):
    """The five types that a table can arrive as."""

    PANDAS = "pandas.DataFrame"
    POLARS = "polars.DataFrame"
    POLARS_LAZY = "polars.LazyFrame"
    ARROW = "pyarrow.Table"
    DUCKDB = "duckdb.DuckDBPyRelation"

    @property
    def is_lazy(self) -> bool:
        return self in (TableType.POLARS_LAZY, TableType.DUCKDB)


@dataclass(frozen=True)
class Content:
    """What a stored file holds. It travels in references and events, so it is plain JSON and has no data values."""

    format: str
    """The `format` of the `ResultType` that wrote it."""

    returned: str
    """What was returned: a `TableType`'s value for a table (a pickled one too), "bytes", "File" or "object"."""

    rows: int | None = None
    schema: tuple[tuple[str, str], ...] | None = None
    """The name and type of each column, for people to read."""

    details: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else the format needs to read the file back. For a `File`, its "name"."""

    @property
    def table_type(self) -> TableType | None:
        return next((reader for reader in TableType if reader.value == self.returned), None)


@dataclass(frozen=True)
class Part:
    """One stored table among those that are read as one."""

    source: Source
    content: Content
    dimensions: Mapping[str, str | int | bool] = field(default_factory=dict)
    """Constant columns to add, after the table's own, where the table lacks them."""


def constants(parts: Sequence[Part], names: Sequence[str]) -> dict[str, list[Any]]:
    """For each dimension that is not among the columns `names`, its value in each part."""
    return {name: [part.dimensions[name] for part in parts] for name in parts[0].dimensions if name not in names}


def scan_key(part: Part) -> object:
    """Equal for parts that one scan can read, given that their files have the same schema."""
    dimensions = [(name, type(value)) for name, value in part.dimensions.items()]
    return part.content.format, part.source.is_local or part.source.location.split("/")[:3], dimensions
