"""CSV with a header. All text is quoted and a null is not, and the types are recorded, so nothing is guessed."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
from pyarrow import types

from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import conform
from airflow_provider_barca.formats.arrow.stored import stored_field
from airflow_provider_barca.formats.arrow.table import Extreme, Incoming, Outgoing
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.source import LocalSource, Source

_BLOCK_BYTES = 4 * 2**20


def write(table: Outgoing, path: Path) -> tuple[int, dict[str, Any]]:
    """Write the table. Return its number of rows, and the details with which it reads back."""
    columns = fields.visible(table.schema)
    if not columns:
        raise InexactError("it has no columns")
    schema = _recordable(fields.select(table.schema, columns))
    cells = pa.schema(map(_cell_field, schema))
    rows = 0
    with pa.OSFile(str(path), "wb") as file, pyarrow.csv.CSVWriter(file, cells) as writer:
        longest = file.tell()
        for piece in table.pieces:
            piece = conform(conform(piece.select(columns), schema), cells)
            writer.write_table(piece)
            rows = rows + len(piece)
            longest = max(longest, _longest_row(piece))
    details: dict[str, Any] = {"schema": base64.b64encode(zlib.compress(schema.serialize())).decode()}
    if 2 * longest > _BLOCK_BYTES:
        details["block_bytes"] = 2 * longest
    _check_times(CsvTable(LocalSource(path), details, eager=False))
    return rows, details


def _recordable(schema: pa.Schema) -> pa.Schema:
    """The record travels in references, so it may hold no categories. And a CSV has no pandas index."""
    kept = []
    for field in schema:
        marks = {name: value for name in ("type", "pandas", "cells") if (value := fields.mark(field, name))}
        if types.is_dictionary(field.type):
            described = json.loads(marks.get("pandas", "{}"))
            if field.type.ordered or (described and not described.get("inferable")):
                raise InexactError(f"column {field.name!r} has categories that are ordered, unused or not sorted")
            marks = {"pandas": json.dumps({"sort": True})} if described else {}
        kept.append(fields.marked(fields.unmarked(field), **marks))
    layout = json.loads(fields.mark(schema, "pandas") or "{}")
    layout = {key: value for key, value in layout.items() if key in ("labels", "attrs", "unique_labels")}
    return fields.marked(pa.schema(kept, schema.metadata), pandas=json.dumps(layout))


def _cell_field(field: pa.Field) -> pa.Field:
    """The type whose text is written."""
    kind = stored_field(field).type
    kind = kind.storage_type if fields.extension_name(kind) else kind
    if types.is_nested(kind) or fields.is_bytes(kind):
        raise InexactError(f"column {field.name!r} holds {fields.describe(field)}")
    if types.is_dictionary(kind) or fields.is_text(kind) or (types.is_decimal(kind) and kind.precision > 38):
        kind = pa.string()
    elif types.is_timestamp(kind) and kind.tz:
        kind = pa.timestamp(kind.unit, "UTC")  # an old local time has an offset with seconds, which the text lacks
    elif types.is_duration(kind):
        kind = pa.int64()
    return pa.field(field.name, pa.float32() if types.is_float16(kind) else kind)


def _longest_row(table: pa.Table) -> int:
    """At most how many bytes a row takes. The reader's blocks must hold one."""
    import pyarrow.compute as pc

    texts = [pc.max(pc.binary_length(column)).as_py() or 0 for column in table.columns if column.type == pa.string()]
    return 2 * sum(texts) + 50 * table.num_columns


def _check_times(table: CsvTable) -> None:
    """A date past the year 9999, or an infinite one, is written as text that does not read back."""
    for position, field in enumerate(table.cells):
        if types.is_temporal(field.type):
            try:
                for _ in table.pieces([position], whole=False):
                    pass
            except pa.ArrowInvalid as error:
                raise InexactError(
                    f"column {table.schema.names[position]!r} has a date or time out of range"
                ) from error


class CsvTable(Incoming):
    def __init__(self, source: Source, details: Mapping[str, Any], *, eager: bool) -> None:
        self.source = source
        self.eager = eager
        self.block_bytes = details.get("block_bytes", _BLOCK_BYTES)
        self.schema = pa.ipc.read_schema(pa.py_buffer(zlib.decompress(base64.b64decode(details["schema"]))))
        self.cells = pa.schema(_cell_field(field).with_name(str(i)) for i, field in enumerate(self.schema))

    def pieces(self, columns: Sequence[int], *, whole: bool) -> Iterator[pa.Table]:
        names = self.cells.names
        options = {
            "read_options": pyarrow.csv.ReadOptions(
                column_names=names, skip_rows_after_names=1, block_size=self.block_bytes
            ),
            "parse_options": pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            "convert_options": pyarrow.csv.ConvertOptions(
                column_types=self.cells,
                include_columns=[names[position] for position in columns],
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        }
        with pa.BufferReader(self.source.read()) if self.eager else self.source.open() as file:
            pieces = [pyarrow.csv.read_csv(file, **options)] if whole else pyarrow.csv.open_csv(file, **options)
            for piece in pieces:
                piece = piece if whole else pa.Table.from_batches([piece])
                yield conform(piece, fields.select(self.schema, columns))  # a duration gets its unit back

    def extremes(self) -> Iterator[Extreme]:
        # Only in nanoseconds does the greatest integer make a date that can be written.
        return super().extremes() if any(getattr(kind, "unit", "") == "ns" for kind in self.cells.types) else iter(())
