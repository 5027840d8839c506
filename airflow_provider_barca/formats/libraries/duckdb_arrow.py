"""
DuckDB relations by way of Arrow.

Results leave this way unless `duckdb_alone` takes them. Inputs come this way when DuckDB cannot scan their files.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import duckdb
import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.formats.arrow import fields, limits
from airflow_provider_barca.formats.arrow.convert import conform
from airflow_provider_barca.formats.arrow.stored import stored_field, stored_schema
from airflow_provider_barca.formats.arrow.table import Incoming, Outgoing
from airflow_provider_barca.formats.arrow.united import United
from airflow_provider_barca.formats.duckdb_session import duckdb_connection, quote_name
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.libraries import duckdb_types
from airflow_provider_barca.formats.libraries.duckdb import union_all
from airflow_provider_barca.formats.parquet.reader import ParquetTable

_BATCH_ROWS = 32_768


def outgoing(relation: duckdb.DuckDBPyRelation) -> Outgoing:
    columns = [duckdb_types.arrow_field(n, n, kind) for n, kind in zip(relation.columns, relation.types, strict=True)]
    selected = [duckdb_types.exported(f"#{i + 1}", field) for i, field in enumerate(columns)]
    if any(not sql.startswith("#") for sql in selected):
        relation = relation.project(", ".join(f"{sql} AS c{i}" for i, sql in enumerate(selected)))
    return Outgoing(fields.marked(pa.schema(columns), writer="duckdb"), _pieces(relation, columns))


def _pieces(relation: duckdb.DuckDBPyRelation, columns: Sequence[pa.Field]) -> Iterator[pa.Table]:
    wide = [i for i, f in enumerate(columns) if any(fields.mark(p, "type") == "HUGEINT" for p in fields.walk(f))]
    try:
        with relation.to_arrow_reader(_BATCH_ROWS) as batches:  # until it is closed, the connection takes no query
            for batch in batches:
                for position in wide:
                    _check_digits(columns[position].name, batch.column(position))
                yield pa.Table.from_batches([batch])
    except (OSError, pa.ArrowInvalid) as error:
        # Once a query has begun to give rows, Arrow passes on only the text of its error.
        kind, found, _ = str(error).partition(" Error: ")
        if not found:
            raise
        class_name = kind.title().replace(" ", "").replace("Io", "IO") + "Exception"
        raise getattr(duckdb, class_name, duckdb.Error)(str(error)) from None


def _check_digits(column: str, array: pa.Array) -> None:
    """DuckDB labels any HUGEINT as a decimal of 38 digits, though it may have 39."""
    try:
        array.validate(full=True)
    except pa.ArrowInvalid as error:
        raise InexactError(f"column {column!r} holds an integer of more than 38 digits") from error


def check(table: Incoming) -> pa.Schema:
    """Refuse what DuckDB cannot hold, and return the schema that it gets."""
    columns = fields.visible(table.schema)
    schema = fields.select(table.schema, columns)
    is_own = fields.mark(schema, "writer") == "duckdb"
    if is_own and not isinstance(table, United):
        return schema
    if not columns:
        raise InexactError("it has no columns")
    limits.refuse_clashing_names(schema, _fold)
    limits.refuse_types(schema, _is_refused)
    if "" in schema.names:
        raise InexactError(f"column number {schema.names.index('') + 1} has the empty name ''")
    if not is_own and (column := limits.endless_column(table)) is not None:
        raise InexactError(f"column {column!r} holds the first or last possible timestamp, which it takes for infinity")
    # Converting such columns now refuses those that really have nanoseconds, before any query begins.
    if zoned := [position for position in columns if _may_lose_nanoseconds(table.schema.field(position))]:
        for _ in table.stream(zoned, _scanned_schema(fields.select(table.schema, zoned))):
            pass
    return schema


def _may_lose_nanoseconds(column: pa.Field) -> bool:
    """DuckDB 1 drops those of a zoned time."""
    is_zoned = any(map(duckdb_types.is_zoned_in_nanoseconds, fields.walk(column)))
    return is_zoned and not duckdb_types.has_zoned_nanoseconds()


def _fold(name: str) -> str:
    """DuckDB ignores the case of ASCII letters only."""
    return name.encode().lower().decode()


def _is_refused(field: pa.Field) -> bool:
    kind = field.type
    extension = fields.extension_name(kind) or (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    is_unnamed = types.is_struct(kind) and (not kind.names or "" in kind.names)
    is_empty = types.is_fixed_size_list(kind) and not kind.list_size
    return extension == "pandas.period" or is_unnamed or is_empty or (types.is_union(kind) and kind.mode == "dense")


def projection(schema: pa.Schema) -> list[str]:
    """SQL for each visible column, from a scan of the stored ones."""
    return [
        f"{duckdb_types.restored(f'#{position + 1}', field)} AS {quote_name(field.name)}"
        for position, field in enumerate(schema)
        if not fields.mark(field, "hidden")
    ]


def scans_exactly(table: ParquetTable, files: int) -> bool:
    """Whether `projection` can make DuckDB's own scan of that many files like this one right."""
    has_intervals = any(types.is_interval(part.type) for field in table.schema for part in fields.walk(field))
    if has_intervals and not table.has_stored_types:
        return False
    return files == 1 or not any(map(_may_lose_nanoseconds, table.schema))  # `check` reads only the first file.


def stream(table: Incoming) -> duckdb.DuckDBPyRelation:
    """A relation that reads the table in batches, each time that it is queried."""
    schema = check(table)
    relation = duckdb_connection().from_arrow(_Rereadable(table, schema))
    return relation.project(", ".join(projection(schema)))


class _Rereadable:
    def __init__(self, table: Incoming, schema: pa.Schema) -> None:
        self.table = table
        self.stored = stored_schema(schema)
        self.schema = pa.schema(
            field.with_name(f"c{position}") for position, field in enumerate(_scanned_schema(schema))
        )

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        pieces = self.table.stream(fields.visible(self.table.schema), self.stored)
        batches = (batch for piece in pieces for batch in conform(piece, self.schema).to_batches())
        return pa.RecordBatchReader.from_batches(self.schema, map(_unsliced, batches)).__arrow_c_stream__()


def _unsliced(batch: pa.RecordBatch) -> pa.RecordBatch:
    """DuckDB 1 misplaces the nulls of a struct in a struct that starts at an offset."""
    columns = [pa.concat_arrays([column]) if column.type.num_fields else column for column in batch.columns]
    return pa.RecordBatch.from_arrays(columns, schema=batch.schema)


def _scanned_schema(schema: pa.Schema) -> pa.Schema:
    """The types in which DuckDB gets from Arrow what it would get from the parquet file."""

    def as_scanned(field: pa.Field) -> pa.Field:
        if fields.mark(field, "type") in ("TIMESTAMP_S", "TIMESTAMP_MS"):
            return field
        kind = stored_field(field).type
        kind = kind.storage_type if fields.extension_name(kind) else kind
        if types.is_dictionary(kind):
            kind = pa.large_string()
        elif types.is_duration(kind):
            kind = pa.int64()
        elif types.is_fixed_size_list(kind):
            kind = pa.large_list(kind.value_field)
        elif not (fields.is_text(kind) or fields.is_bytes(kind)):
            kind = duckdb_types.nearest(kind)
        return pa.field(field.name, kind, field.nullable)

    return fields.rewrite_schema(schema, as_scanned).remove_metadata()


def unite(relations: Sequence[duckdb.DuckDBPyRelation], schema: pa.Schema) -> duckdb.DuckDBPyRelation:
    """Relations one after another, each with all of the schema's columns."""

    def as_column(sql: str, field: pa.Field) -> str:
        typed = sql if types.is_null(field.type) else f"CAST({sql} AS {duckdb_types.sql_type(field)})"
        return f"{typed} AS {quote_name(field.name)}"

    def widen(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
        own = {name: f"#{position + 1}" for position, name in enumerate(relation.columns)}
        return relation.project(", ".join(as_column(own.get(field.name, "NULL"), field) for field in schema))

    return union_all([widen(relation) for relation in relations])
