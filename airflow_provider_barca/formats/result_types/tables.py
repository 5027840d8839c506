"""The tables of the four libraries. Each goes through Arrow, unless its library can write the file exactly itself."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import table_reading, table_writing
from airflow_provider_barca.formats.detect import refuse_subclass, table_type
from airflow_provider_barca.formats.libraries import arrow_side
from airflow_provider_barca.formats.model import EXTENSIONS, Content, Part, TableType
from airflow_provider_barca.formats.result_types.base import ResultType
from airflow_provider_barca.formats.source import Source


class Tabular(ResultType):
    """What is stored as rows and columns, in one of `TABLE_FORMATS`. Any library can then read it."""

    def __init__(self, format: str) -> None:
        self.format, self.extension = format, EXTENSIONS[format]

    def read(self, source: Source, content: Content) -> Any:
        return table_reading.read_parts([Part(source, content)], content.table_type or TableType.ARROW)


class _Table(Tabular):
    kinds: tuple[TableType, ...]

    def claims(self, value: object) -> bool:
        return table_type(value) in self.kinds

    def write(self, value: Any, path: Path) -> Content:
        kind = next(kind for kind in self.kinds if kind is table_type(value))
        refuse_subclass(value, kind)
        try:
            if content := self._write_directly(value, kind, path):
                return content
            return table_writing.write_through_arrow(arrow_side(kind).outgoing(value), kind, path, self.format)
        except RecursionError:  # Its types could not even be walked, so a pickle would fail too.
            raise BarcaError("The result cannot be stored: a column is nested more than 30 deep. Flatten it.") from None

    def _write_directly(self, value: Any, kind: TableType, path: Path) -> Content | None:
        return None


class PandasTable(_Table):
    kinds = (TableType.PANDAS,)


class ArrowTable(_Table):
    kinds = (TableType.ARROW,)


class PolarsTable(_Table):
    kinds = (TableType.POLARS, TableType.POLARS_LAZY)

    def _write_directly(self, value: Any, kind: TableType, path: Path) -> Content | None:
        return None if self.format == "csv" else table_writing.write_by_polars(value, kind, path, self.format)


class DuckDBTable(_Table):
    kinds = (TableType.DUCKDB,)

    def _write_directly(self, value: Any, kind: TableType, path: Path) -> Content | None:
        return table_writing.write_by_duckdb(value, path) if self.format == "parquet" else None
