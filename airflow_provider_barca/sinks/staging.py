"""All the files of one write to a Hive dataset, made before the first change. Keys are in the folders' names alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.table import Outgoing
from airflow_provider_barca.sinks import tables
from airflow_provider_barca.sinks.path_sink import PathSink
from airflow_provider_barca.sinks.records import HiveLayout
from airflow_provider_barca.sinks.splitting import write_each
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.partitions import Partition, Value, value_text

_KEY_KINDS = (
    *(fields.is_text, types.is_integer, types.is_boolean, types.is_date, types.is_timestamp, types.is_null),
    *(types.is_decimal, types.is_floating),
)


class Staged(NamedTuple):
    folder: Path
    key_types: str
    files: dict[str, dict[str, list[Path]]]
    """For each scope, the files of each partition's folder."""


def make_files(artifact: Artifact, scope: str, layout: HiveLayout, sink: PathSink, folder: Path) -> Staged:
    table = tables.open_table(artifact)
    key_types = _key_schema(table.schema, artifact.partition, [*layout.dimensions, *layout.columns])
    kept = [position for position, name in enumerate(table.schema.names) if name not in key_types.names]
    schema = fields.select(table.schema, kept)
    numbers = count()

    def write(pieces: Iterable[pa.Table]) -> list[Path]:
        paths = []
        for rows in _in_files(pieces, sink.rows_per_file):
            paths.append(folder / str(next(numbers)))
            tables.write(Outgoing(schema, rows), paths[-1], layout.format, sink.formulas)
        return [path for path in paths if path.stat().st_size]  # No reader takes an empty JSON Lines file.

    checked = Outgoing(table.schema, (_checked(piece, artifact.partition) for piece in table.pieces))
    files = write_each(checked, layout.columns, kept, write, folder)
    return Staged(
        folder, fields.pack_schema(key_types), {scope: {scope + below: each for below, each in files.items()}}
    )


def _key_schema(schema: pa.Schema, dimensions: Partition, names: Sequence[str]) -> pa.Schema:
    """The types of the values that become folders."""
    found = []
    for name in names:
        if name in dimensions and name not in schema.names:
            found.append(pa.field(name, fields.array_of([dimensions[name]]).type))
            continue
        if schema.names.count(name) != 1:
            raise BarcaError(f"The table must have one column named {name!r}, and it has {schema.names}.")
        field = schema.field(name)
        if not any(is_kind(field.type) for is_kind in _KEY_KINDS):
            raise BarcaError(f"Column {name!r} holds {fields.describe(field)}, which cannot name a folder. Cast it.")
        found.append(pa.field(name, field.type))
    if names and set(schema.names) <= set(names):
        raise BarcaError("Every column would become a folder, and none be left for the files. Partition by fewer.")
    return pa.schema(found)


def _as_cell(value: Value, kind: pa.DataType) -> pa.Array | None:
    with suppress(pa.ArrowException):
        return fields.array_of([value_text(value)]).cast(kind)
    return None


def _checked(piece: pa.Table, dimensions: Partition) -> pa.Table:
    """Readers take a dimension's column from the folder's name, so the two must agree."""
    for name in dimensions.keys() & piece.column_names:
        meant = _as_cell(dimensions[name], piece[name].type)
        if len(piece) and (meant is None or not piece[name].unique().equals(meant)):
            raise BarcaError(
                f"The result is for {name}={value_text(dimensions[name])}, but its column {name!r} holds other values, "
                f"which the folder's name would replace. Rename the column, or leave {name!r} out of partition_on= and "
                "use partition_by=."
            )
    return piece


def _in_files(pieces: Iterable[pa.Table], limit: int | None) -> Iterator[Iterable[pa.Table]]:
    """The rows of each file, which must be used up before the next. Even no rows make one file."""
    if limit is None:
        yield pieces
        return
    rest = filter(len, pieces)
    head = next(rest, None)

    def one_file(room: int) -> Iterator[pa.Table]:
        nonlocal head
        while room and head is not None:
            taken = head.slice(0, room)
            head = head.slice(room) if room < len(head) else next(rest, None)
            room -= len(taken)
            yield taken

    yield one_file(limit)
    while head is not None:
        yield one_file(limit)
