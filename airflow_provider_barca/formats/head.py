"""The first rows of a stored table, at a cost that does not depend on its size."""

from __future__ import annotations

import io
from collections.abc import Generator
from contextlib import closing
from typing import Any, BinaryIO

import pyarrow as pa

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import conform
from airflow_provider_barca.formats.arrow.stored import SCHEMA_KEY
from airflow_provider_barca.formats.model import Content
from airflow_provider_barca.formats.source import Source

MAX_READ_BYTES = 64 << 20
_ENOUGH_BYTES = 16 << 20
_BUFFER_BYTES = 256 << 10
_BATCH_ROWS = 1000

Pieces = Generator[pa.Table, None, None]
"""An empty table with the right schema, then the rows."""


class _OverBudget(Exception):
    pass


def read_head(source: Source, content: Content, rows: int, columns: int | None = None) -> pa.Table:
    """At most `rows` rows of the first `columns` columns. Where rows are too wide there are fewer, or even none."""
    reader = {"parquet": _parquet, "arrow": _arrow, "csv": _csv}[content.format]
    taken: list[pa.Table] = []
    missing = rows
    size = 0
    try:
        with closing(reader(source, content, rows, columns)) as pieces:
            for piece in pieces:
                piece = piece.slice(0, missing)
                taken.append(conform(piece, taken[0].schema) if taken else piece)
                missing = missing - len(piece)
                size = size + piece.nbytes
                if not missing or size > _ENOUGH_BYTES:
                    break
    except _OverBudget:
        if not taken:
            raise BarcaError(f"{source.location} has too many columns to preview. Load it with get().") from None
    except (pa.ArrowException, OSError) as error:
        raise BarcaError(f"{source.location} is damaged: {error}. Clear its task to store it again.") from error
    return pa.concat_tables(taken)


def _shown(schema: pa.Schema, count: int | None) -> tuple[list[int], pa.Table]:
    columns = fields.visible(schema)[:count]
    return columns, pa.Table.from_batches([], fields.select(schema, columns))


def _parquet(source: Source, _: Content, rows: int, count: int | None) -> Pieces:
    import pyarrow.parquet as pq

    from airflow_provider_barca.formats.parquet.reader import ParquetTable

    table = ParquetTable(source, eager=False)
    columns, empty = _shown(table.schema, count)
    yield empty
    with _Metered(source.open()) as stream:
        # With a buffer, a column is read page by page, however large its row group is.
        options = {"buffer_size": _BUFFER_BYTES, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
        file = pq.ParquetFile(stream, metadata=table.metadata, **options)
        names = set(fields.select(table.physical, columns).names)
        leaves = [leaf for leaf, path in enumerate(file.reader.column_paths) if path[0] in names]
        for number in range(table.metadata.num_row_groups if columns else 0):
            group = table.metadata.row_group(number)
            fitting = _ENOUGH_BYTES * group.num_rows // max(group.total_byte_size, 1)
            batch_rows = max(min(rows, fitting, _BATCH_ROWS), 1)
            for batch in file.reader.iter_batches(batch_rows, [number], leaves, use_threads=False):
                yield pa.Table.from_batches([batch])


def _arrow(source: Source, _: Content, __: int, count: int | None) -> Pieces:
    # A mapped file costs only the pages that are looked at. A remote one is fetched a whole batch at a time.
    with pa.BufferReader(source.read()) if source.is_local else _Metered(source.open()) as stream:
        file = pa.ipc.open_file(stream)
        recorded = (file.schema.metadata or {}).get(SCHEMA_KEY)
        columns, empty = _shown(fields.unpack_schema(recorded) if recorded else file.schema, count)
        yield empty
        for number in range(file.num_record_batches):
            yield pa.Table.from_batches([file.get_batch(number).select(columns)])


def _csv(source: Source, content: Content, _: int, count: int | None) -> Pieces:
    from airflow_provider_barca.formats.csv import CsvTable

    start: Any = _Start(source)
    table = CsvTable(start, content.details, eager=True)
    columns, empty = _shown(table.schema, count)
    yield empty
    # Arrow would read far ahead in a stream, so it gets one block, cut at the end of a row.
    if start.fetch(min(table.block_bytes, MAX_READ_BYTES)):
        yield from table.pieces(columns, whole=True)


class _Start:
    """The first whole rows of a CSV artifact."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._rows = b""

    def fetch(self, size: int) -> bool:
        with self._source.open() as stream:
            block = stream.read(size)
        # All text is quoted, so a newline ends a row where an even number of quotes is before it.
        end = len(block)
        quotes = block.count(b'"')
        while (newline := block.rfind(b"\n", 0, end)) >= 0:
            quotes = quotes - block.count(b'"', newline, end)
            end = newline
            if quotes % 2 == 0:
                self._rows = block[: newline + 1]
                break
        return bool(self._rows)

    def read(self) -> bytes:
        return self._rows


class _Metered(io.RawIOBase):
    """Refuses the read that would take it past `MAX_READ_BYTES`."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._left = MAX_READ_BYTES

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        self._left -= size
        if size < 0 or self._left < 0:
            raise _OverBudget
        return self._stream.read(size)

    def close(self) -> None:
        self._stream.close()
        super().close()
