"""
A table's rows, dealt to their partitions in their own order, with memory that does not grow with the rows.

A window of rows at a time is sorted by partition and set aside in one temporary file. Each partition is then read
back from there, so its files have full row groups, and however many partitions there are, few files are open.
"""

from __future__ import annotations

import os
import tempfile
from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, count
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.table import Outgoing
from airflow_provider_barca.sinks import keys, tables
from airflow_provider_barca.sinks.declaration import Sink
from airflow_provider_barca.sinks.ledger import Layout
from airflow_provider_barca.store.partitions import Value, value_text

WINDOW_BYTES = 32 << 20
_MAX_THREADS = 8
_KEY_KINDS = (fields.is_text, types.is_integer, types.is_boolean, types.is_date, types.is_timestamp, types.is_null)


def key_schema(schema: pa.Schema, dimensions: Mapping[str, Value], columns: Sequence[str]) -> pa.Schema:
    """The types of the values that become folders."""
    found = []
    for name in [*dimensions, *columns]:
        if name in dimensions and name not in schema.names:
            found.append(pa.field(name, fields.array_of([dimensions[name]]).type))
            continue
        if schema.names.count(name) != 1:
            raise BarcaError(f"The table must have one column named {name!r}, and it has {schema.names}.")
        field = schema.field(name)
        if not any(is_kind(field.type) for is_kind in (*_KEY_KINDS, types.is_decimal, types.is_floating)):
            raise BarcaError(f"Column {name!r} holds {fields.describe(field)}, which cannot name a folder. Cast it.")
        found.append(pa.field(name, field.type))
    if len(found) and set(schema.names) <= {field.name for field in found}:
        raise BarcaError("Every column would become a folder, and none be left for the files. Partition by fewer.")
    return pa.schema(found)


def write_partitions(
    table: Outgoing, dimensions: Mapping[str, Value], layout: Layout, sink: Sink, staging: Path
) -> dict[str, list[Path]]:
    """The files of each partition's folder, written in `staging`. The keys are in the folders' names alone."""
    columns = layout.columns
    kept = [position for position, name in enumerate(table.schema.names) if name not in {*dimensions, *columns}]
    schema, numbers = fields.select(table.schema, kept), count()
    pieces = (_checked(piece, dimensions) for piece in table.pieces)

    def write(pieces: Iterable[pa.Table]) -> list[Path]:
        paths = []
        for rows in _in_files(pieces, sink.rows_per_file):
            paths.append(staging / str(next(numbers)))
            tables.write(Outgoing(schema, rows), paths[-1], layout.format, sink.formulas)
        return [path for path in paths if path.stat().st_size]  # No reader takes an empty JSON Lines file.

    if not columns:
        return {"": write(piece.select(kept) for piece in pieces)}
    threads = min(pa.cpu_count(), _MAX_THREADS)
    with tempfile.TemporaryFile(dir=staging) as file, ThreadPoolExecutor(threads) as pool:
        shelf = _Shelf(file, schema)
        pending: deque[Future[list[tuple[str, pa.Buffer]]]] = deque()
        for window in chain(_gathered(pieces, shelf.window_bytes), [None]):
            if window is not None:
                pending.append(pool.submit(_by_folder, window, columns, kept))
            while len(pending) > (0 if window is None else threads - 1):
                shelf.put(pending.popleft().result())
                _check_count(len(shelf.spans), columns)
        return dict(zip(shelf.spans, pool.map(write, map(shelf.rows_of, shelf.spans)), strict=True))


class _Shelf:
    """:ivar spans: for each folder, where each of its batches starts in the file, and then how long it is."""

    def __init__(self, file: BinaryIO, schema: pa.Schema) -> None:
        self._file, self._schema = file, schema
        self.spans: dict[str, array[int]] = defaultdict(lambda: array("q"))

    def window_bytes(self) -> int:
        """More partitions need a larger window, or each would get only a few rows of it."""
        return WINDOW_BYTES * min(1 + len(self.spans) // 1000, 4)

    def put(self, batches: Iterable[tuple[str, pa.Buffer]]) -> None:
        for folder, batch in batches:
            self.spans[folder].extend((self._file.tell(), len(batch)))
            self._file.write(batch)
        self._file.flush()

    def rows_of(self, folder: str) -> Iterator[pa.Table]:
        """In pieces that are large enough to encode well."""
        spans = self.spans[folder]
        batches = map(self._batch, spans[::2], spans[1::2])
        return (piece.combine_chunks() for piece in _gathered(batches, lambda: WINDOW_BYTES // 2))

    def _batch(self, start: int, size: int) -> pa.Table:
        data = pa.allocate_buffer(size)
        os.preadv(self._file.fileno(), [data], start)
        return pa.Table.from_batches([pa.ipc.read_record_batch(data, self._schema)])


def _gathered(pieces: Iterable[pa.Table], wanted_bytes: Callable[[], int]) -> Iterator[pa.Table]:
    held, size = [], 0
    for piece in filter(len, pieces):
        held.append(piece)
        size += piece.get_total_buffer_size()
        if size >= wanted_bytes():
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)


def _by_folder(window: pa.Table, columns: Sequence[str], kept: list[int]) -> list[tuple[str, pa.Buffer]]:
    """The rows of each partition, serialized."""
    codes, *others = (window[n].combine_chunks().dictionary_encode(null_encoding="encode").indices for n in columns)
    for other in others:
        codes = pc.add(pc.shift_left(codes.cast(pa.int64()), 32), other).dictionary_encode().indices
    groups = np.from_dlpack(codes)
    sizes = np.bincount(groups)
    _check_count(len(sizes), columns)
    order = np.argsort(groups.astype(np.uint16), kind="stable")  # For 16 bits, this is a radix sort.
    starts = np.cumsum(sizes) - sizes
    firsts = window.select(columns).take(_as_arrow(order[starts]))
    texts = zip(*(column.cast(pa.string()).to_pylist() for column in firsts.columns), strict=True)
    rows = pc.take(window.select(kept), _as_arrow(order), boundscheck=False)
    return [
        ("".join(map(keys.level, columns, values)), batch.serialize())
        for values, start, size in zip(texts, starts.tolist(), sizes.tolist(), strict=True)
        for batch in rows.slice(start, size).to_batches()
    ]


def _as_arrow(positions: np.ndarray) -> pa.Array:
    """`pyarrow.array` would import pandas to do it."""
    return pa.Array.from_buffers(pa.int64(), len(positions), [None, pa.py_buffer(positions)])


def _check_count(partitions: int, columns: Sequence[str]) -> None:
    if partitions > keys.MAX_PARTITIONS:
        raise BarcaError(
            f"partition_by={list(columns)} would make more than {keys.MAX_PARTITIONS:,} partitions, which is the most "
            "that one write may. Nothing was written. Partition by something coarser, such as a day or a month."
        )


def _checked(piece: pa.Table, dimensions: Mapping[str, Value]) -> pa.Table:
    """Readers take a dimension's column from the folder's name, so the two must agree."""
    for name in dimensions.keys() & piece.column_names:
        text = value_text(dimensions[name])
        try:
            meant = fields.array_of([text]).cast(piece[name].type)
        except pa.ArrowException:
            meant = None
        if len(piece) and (meant is None or not piece[name].unique().equals(meant)):
            raise BarcaError(
                f"The result is for {name}={text}, but its column {name!r} holds other values, which the folder's "
                f"name would replace. Rename the column, or leave {name!r} out of partition_on= and use partition_by=."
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
