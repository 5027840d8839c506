"""
A table's rows, dealt to their partitions in their own order, with memory that does not grow with the rows.

A window of rows at a time is sorted by partition and set aside in one temporary file. Each partition is then read
back from there, so its files have full row groups, and however many partitions there are, few files are open.
"""

from __future__ import annotations

import os
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.table import Outgoing
from airflow_provider_barca.formats.parallel import in_parallel
from airflow_provider_barca.store.hive_folders import MAX_PARTITIONS, level

WINDOW_BYTES = 32 << 20

Write = Callable[[Iterable[pa.Table]], list[Path]]


def write_each(
    table: Outgoing, columns: Sequence[str], kept: list[int], write: Write, staging: Path
) -> dict[str, list[Path]]:
    """For each folder that the values of `columns` name, the files that `write` makes of its rows' `kept` columns."""
    if not columns:
        return {"": write(piece.select(kept) for piece in table.pieces)}
    with tempfile.TemporaryFile(dir=staging) as file:
        shelf = _Shelf(file, fields.select(table.schema, kept))
        windows = _gathered(table.pieces, shelf.window_bytes)
        for batches in in_parallel(lambda window: _by_folder(window, columns, kept), windows):
            shelf.put(batches)
            _check_count(len(shelf.spans), columns)
        return dict(zip(shelf.spans, in_parallel(write, map(shelf.rows_of, shelf.spans)), strict=True))


class _Shelf:
    """:ivar spans: for each folder, where each of its batches starts in the file, and then how long it is."""

    def __init__(self, file: BinaryIO, schema: pa.Schema) -> None:
        self._file = file
        self._schema = schema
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
    held = []
    size = 0
    for piece in filter(len, pieces):
        held.append(piece)
        size += piece.get_total_buffer_size()
        if size >= wanted_bytes():
            yield pa.concat_tables(held)
            held = []
            size = 0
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
        ("".join(map(level, columns, values)), batch.serialize())
        for values, start, size in zip(texts, starts.tolist(), sizes.tolist(), strict=True)
        for batch in rows.slice(start, size).to_batches()
    ]


def _as_arrow(positions: np.ndarray) -> pa.Array:
    """`pyarrow.array` would import pandas to do it."""
    return pa.Array.from_buffers(pa.int64(), len(positions), [None, pa.py_buffer(positions)])


def _check_count(partitions: int, columns: Sequence[str]) -> None:
    if partitions > MAX_PARTITIONS:
        raise BarcaError(
            f"partition_by={list(columns)} would make more than {MAX_PARTITIONS:,} partitions, which is the most "
            "that one write may. Nothing was written. Partition by something coarser, such as a day or a month."
        )
