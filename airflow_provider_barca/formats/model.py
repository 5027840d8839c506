"""The vocabulary that the store and the formats share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from airflow_provider_barca.formats.source import Source

SERIALIZERS = ("parquet", "json", "pickle", "csv", "arrow")
EXTENSIONS = {"parquet": ".parquet", "json": ".json", "pickle": ".pkl", "csv": ".csv", "arrow": ".arrow", "file": ""}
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
    """A key of `EXTENSIONS`."""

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
