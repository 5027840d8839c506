"""
Any library's table into any format.

A parquet file's details let readers skip its footer: files with one `signature` can share a scan, and the engines in
`direct` read them rightly with no help.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xxhash

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import pickle
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.libraries import arrow_side
from airflow_provider_barca.formats.model import Content, TableType
from airflow_provider_barca.formats.source import LocalSource

if TYPE_CHECKING:
    import pyarrow as pa

    from airflow_provider_barca.formats.arrow.table import Outgoing


def write_by_polars(frame: Any, kind: TableType, path: Path, format: str) -> Content | None:
    """Let polars write the file, or give None if Arrow's way is more exact or quicker."""
    from airflow_provider_barca.formats.libraries import polars

    schema = frame.collect_schema()
    if not polars.is_ordinary(schema) or (format == "parquet" and polars.has_repetitive_floats(frame)):
        return None
    rows = polars.write(frame, path, format)
    direct = ["polars", "duckdb"] if format == "parquet" and polars.is_same_in_duckdb(schema) else ["polars"]
    details = {"signature": _signature(repr(schema).encode()), "direct": direct}
    return Content(format, kind.value, rows, _polars_columns(schema), details)


def write_by_duckdb(relation: Any, path: Path) -> Content | None:
    """Let DuckDB write parquet, or give None if Arrow's way is more exact or quicker."""
    import duckdb

    from airflow_provider_barca.formats.libraries import duckdb_alone

    if not ((columns := duckdb_alone.plain_columns(relation)) and duckdb_alone.is_worth_it(relation)):
        return None
    try:
        rows, has_infinity = duckdb_alone.write(relation, columns, path)
    except duckdb.PermissionException:  # The relation's connection is kept from files.
        return None
    needs_help = has_infinity or any(kind == "int128" for _, kind in columns)
    signature = _signature(repr(("duckdb", columns, has_infinity)).encode())
    details = {"signature": signature, "direct": ["duckdb"] if needs_help else ["polars", "duckdb"]}
    return Content("parquet", TableType.DUCKDB.value, rows, columns, details)


def write_through_arrow(table: Outgoing, kind: TableType, path: Path, format: str) -> Content:
    """Write a table, or raise `InexactError` if another format has to be tried."""
    table = table.with_a_column()
    has_run = False

    def watched(pieces: Iterable[pa.Table]) -> Generator[pa.Table, None, None]:
        nonlocal has_run
        has_run = True
        yield from pieces

    try:
        with closing(watched(table.pieces)) as query:  # a write that fails ends the query too
            rows, details = _write_file(table._replace(pieces=query) if kind.is_lazy else table, path, format)
    except InexactError as error:
        if has_run:  # a query runs once, so there is no second try as a pickle
            raise BarcaError(
                f"The result cannot be stored as {format}: {error}. Cast it, to text for example."
            ) from error
        raise
    return Content(format, kind.value, rows, _arrow_columns(table.schema), details)


def _write_file(table: Outgoing, path: Path, format: str) -> tuple[int, dict[str, Any]]:
    if format == "csv":
        from airflow_provider_barca.formats import csv

        return csv.write(table, path)
    if format == "arrow":
        from airflow_provider_barca.formats import ipc

        return ipc.write(table, path), {}
    from airflow_provider_barca.formats import scanning
    from airflow_provider_barca.formats.parquet import reader, writer

    writer.write(table, path)
    written = reader.ParquetTable(LocalSource(path), eager=False)
    details = {"signature": _signature(scanning.identity(written)), "direct": scanning.direct_engines(written)}
    return written.metadata.num_rows, details


def _signature(identity: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(identity)


def write_pickle(value: Any, kind: TableType, path: Path) -> Content:
    """A lazy table is collected: a pickle of its plan would carry no data."""
    if kind is TableType.DUCKDB:
        import pyarrow as pa

        from airflow_provider_barca.formats.arrow.convert import conform

        schema, pieces = arrow_side(kind).outgoing(value)
        value = pa.concat_tables([pa.Table.from_batches([], schema), *(conform(piece, schema) for piece in pieces)])
    elif kind is TableType.POLARS_LAZY:
        value = value.collect()
    pickle.dump(value, path)
    describe = _arrow_columns if kind in (TableType.ARROW, TableType.DUCKDB) else _polars_columns
    columns = _pandas_columns(value) if kind is TableType.PANDAS else describe(value.schema)
    return Content("pickle", kind.value, len(value), columns)


def _pandas_columns(frame: Any) -> tuple[tuple[str, str], ...]:
    return tuple((str(label).encode(errors="replace").decode(), dtype.name) for label, dtype in frame.dtypes.items())


def _polars_columns(schema: Any) -> tuple[tuple[str, str], ...]:
    from airflow_provider_barca.formats.libraries.polars import describe

    return tuple((name, describe(dtype)) for name, dtype in schema.items())


def _arrow_columns(schema: pa.Schema) -> tuple[tuple[str, str], ...]:
    from airflow_provider_barca.formats.arrow import fields

    return tuple((field.name, fields.describe(field)) for field in schema if not fields.mark(field, "hidden"))
