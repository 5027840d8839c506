"""A table on its way in or out of a file, as each format and each library sees it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import conform

BATCH_ROWS = 65_536


class Outgoing(NamedTuple):
    """A table to write. Its pieces have types that `conform` can turn into the schema's."""

    schema: pa.Schema
    pieces: Iterable[pa.Table]
    """A list of one, if the table is in memory. Otherwise they come once."""

    def with_a_column(self) -> Outgoing:
        """A file without columns would have no rows either, so such a table gets a hidden one."""
        if len(self.schema):
            return self
        field = fields.marked(pa.field("__no_columns__", pa.null()), hidden="1")
        pieces = (pa.Table.from_arrays([pa.nulls(len(piece))], [field.name]) for piece in self.pieces)
        return Outgoing(self.schema.append(field), pieces)


class Extreme(NamedTuple):
    """The least and greatest raw integers of a date, time or timestamp somewhere in a column."""

    column: str
    kind: pa.DataType
    low: int
    high: int


class Incoming(ABC):
    """A table that can be read as often as is needed."""

    schema: pa.Schema
    """The table's own types and marks, hidden columns included."""

    @abstractmethod
    def pieces(self, columns: Sequence[int], *, whole: bool) -> Iterator[pa.Table]:
        """Those columns as they are stored: in pieces of bounded size or, if `whole`, in the quickest way."""

    def stream(self, columns: Sequence[int], schema: pa.Schema) -> Iterator[pa.Table]:
        return (conform(piece, schema) for piece in self.pieces(columns, whole=False))

    def read(self, columns: Sequence[int], schema: pa.Schema) -> pa.Table:
        pieces = [conform(piece, schema) for piece in self.pieces(columns, whole=True)]
        if len(pieces) == 1:
            return pieces[0]
        return pa.Table.from_batches([batch for piece in pieces for batch in piece.to_batches()], schema)

    def extremes(self) -> Iterator[Extreme]:
        columns = [i for i, field in enumerate(self.schema) if any(is_instant(f.type) for f in fields.walk(field))]
        for piece in self.pieces(columns, whole=False) if columns else ():
            for position, column in zip(columns, piece.columns, strict=True):
                for chunk in column.chunks:
                    yield from _extremes(self.schema.field(position).name, chunk)


class InMemory(Incoming):
    def __init__(self, table: pa.Table, schema: pa.Schema | None = None) -> None:
        self.table = table
        self.schema = table.schema if schema is None else schema

    def pieces(self, columns: Sequence[int], *, whole: bool) -> Iterator[pa.Table]:
        table = self.table.select(columns)
        if whole:
            yield table
        else:
            for start in range(0, len(table), BATCH_ROWS):
                yield table.slice(start, min(BATCH_ROWS, len(table) - start))


def is_instant(kind: pa.DataType) -> bool:
    return types.is_date32(kind) or types.is_timestamp(kind) or types.is_time64(kind)


def _extremes(column: str, array: pa.Array) -> Iterator[Extreme]:
    import pyarrow.compute as pc

    for child in fields.child_arrays(array):
        yield from _extremes(column, child)
    if is_instant(array.type) and array.null_count < len(array):
        found = pc.min_max(array)
        yield Extreme(column, array.type, found["min"].value, found["max"].value)


def regroup(pieces: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """The same rows in groups of one size, however they were cut before."""
    held: list[pa.Table] = []
    count = 0
    for piece in pieces:
        while count + len(piece) >= rows:
            yield pa.concat_tables([*held, piece.slice(0, rows - count)])
            piece = piece.slice(rows - count)
            held = []
            count = 0
        if len(piece):
            held.append(piece)
            count += len(piece)
    if held:
        yield pa.concat_tables(held)
