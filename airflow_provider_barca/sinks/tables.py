"""A stored table as a stream, and a stream as a file that other programs read."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from airflow_provider_barca import formats
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import csv, ipc
from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import conform
from airflow_provider_barca.formats.arrow.stored import stored_schema
from airflow_provider_barca.formats.arrow.table import Outgoing
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.parquet import writer as parquet
from airflow_provider_barca.sinks.formulas import guarded
from airflow_provider_barca.store.artifact import Artifact

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_JSON_ROWS = 8192


def open_table(artifact: Artifact) -> Outgoing:
    """The columns that every library sees, in types that all of them read, with categories as their values."""
    if not artifact.table_type:
        raise BarcaError("The result is not a table. Return one, or give the sink the name of a file.")
    if artifact.format == "pickle":
        raise BarcaError("The table had to be stored as a pickle. Convert the column that the log names above.")
    batches = formats.to_batches(artifact.store.open_file(artifact).source, artifact)
    schema = fields.rewrite_schema(stored_schema(batches.schema), _plain)
    return Outgoing(schema, (conform(pa.Table.from_batches([batch]), schema) for batch in batches))


def write(table: Outgoing, path: Path, format: str, formulas: str | None) -> None:
    """Raises `InexactError` for a column that the format cannot hold."""
    if format == "parquet":
        parquet.write(table, path)
    elif format == "arrow":
        ipc.write(table, path)
    elif format == "csv":
        csv.write(_without_blank_lines(_with_durations_as_text(guarded(table, formulas))), path)
    else:
        _write_json(_with_durations_as_text(table), path, as_lines=format == "jsonl")


def _plain(field: pa.Field) -> pa.Field:
    """Categories would differ from file to file, and pyarrow cannot take rows from views."""
    if types.is_dictionary(field.type) or types.is_string_view(field.type):
        return pa.field(field.name, pa.large_string(), field.nullable)
    return field.with_type(pa.large_binary()) if types.is_binary_view(field.type) else field


def _with_durations_as_text(table: Outgoing) -> Outgoing:
    """In ISO 8601, as `PT1.500S`: a bare number would have lost its unit."""
    if not any(map(types.is_duration, table.schema.types)):
        return table
    schema = pa.schema(f.with_type(pa.string()) if types.is_duration(f.type) else f for f in table.schema)

    def spelled(column: pa.ChunkedArray) -> Any:
        if not types.is_duration(column.type):
            return column
        counts = column.cast(pa.int64()).to_pylist()
        digits = _DIGITS[column.type.unit]
        texts = (n if n is None else f"{'-' * (n < 0)}PT{Decimal(f'{abs(n)}e-{digits}'):f}S" for n in counts)
        return pa.array(texts, pa.string())

    pieces = (pa.Table.from_arrays(list(map(spelled, piece.columns)), schema=schema) for piece in table.pieces)
    return Outgoing(schema, pieces)


def _without_blank_lines(table: Outgoing) -> Outgoing:
    """No spelling of a lone null is one to every reader: polars takes `""` for text, even among numbers."""

    def checked(piece: pa.Table) -> pa.Table:
        if piece.num_columns == 1 and piece.column(0).null_count:
            raise BarcaError(
                f"Column {piece.column_names[0]!r} is the only one in the file, so each of its nulls would be a blank "
                "line, which pandas and pyarrow skip. Nothing was written. Fill or drop the nulls, add a column, or "
                "export in another format."
            )
        return piece

    return Outgoing(table.schema, map(checked, table.pieces))


def _write_json(table: Outgoing, path: Path, *, as_lines: bool) -> None:
    encoder = msgspec.json.Encoder(decimal_format="number")
    with path.open("wb") as file:
        if as_lines:
            file.writelines(map(encoder.encode_lines, _json_rows(table)))
            return
        file.write(b"[")
        for position, rows in enumerate(_json_rows(table)):
            file.write(b"," * (position > 0) + encoder.encode(rows)[1:-1])
        file.write(b"]\n")


def _json_rows(table: Outgoing) -> Iterator[list[dict[str, Any]]]:
    names = table.schema.names
    for field in table.schema:
        if names.count(field.name) > 1:
            raise InexactError(f"two columns are named {field.name!r}")
        if any(types.is_duration(part.type) for part in fields.walk(field)):
            raise InexactError(f"column {field.name!r} holds {fields.describe(field)}")
    # Through text, because Python's own times stop at microseconds and at the year 9999.
    in_utc = fields.rewrite_schema(table.schema, _in_utc)
    as_text = fields.rewrite_schema(in_utc, lambda f: f.with_type(pa.string()) if types.is_temporal(f.type) else f)
    for piece in table.pieces:
        for batch in conform(piece, in_utc).cast(as_text).to_batches(_JSON_ROWS):
            for name, column in zip(names, batch.columns, strict=True):
                if not _is_finite(column):
                    raise InexactError(f"column {name!r} holds NaN or an infinity")
            if len(batch):
                yield batch.to_pylist()


def _in_utc(field: pa.Field) -> pa.Field:
    kind = field.type
    if types.is_timestamp(kind) and kind.tz:
        return field.with_type(pa.timestamp(kind.unit, "UTC"))
    return field.with_type(kind.storage_type) if fields.extension_name(kind) else field


def _is_finite(array: pa.Array) -> bool:
    if types.is_floating(array.type):
        return pc.all(pc.is_finite(array.cast(pa.float64())), min_count=0).as_py()
    return all(map(_is_finite, fields.child_arrays(array)))
