"""Tables that come a piece at a time, stored as one."""

from __future__ import annotations

import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import ipc, table_writing
from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import conform
from airflow_provider_barca.formats.arrow.table import BATCH_ROWS, InMemory, Outgoing
from airflow_provider_barca.formats.arrow.united import MismatchError, United, unite_schemas
from airflow_provider_barca.formats.detect import refuse_subclass, table_type, type_name
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.libraries import arrow_side, pyarrow
from airflow_provider_barca.formats.model import Content, TableType

_SMALL_BYTES = 64 << 10
_JOINED_AT_ONCE = 64


def write(frames: Iterator[Any], path: Path, format: str) -> Content:
    """Store the tables that an iterator yields. The last may widen a column, so all wait in a temporary file."""
    with tempfile.TemporaryFile(dir=path.parent) as file:
        try:
            kind, schema, count = _write_frames(frames, file)
        finally:
            if isinstance(frames, Generator):
                frames.close()  # If a frame was refused, its `finally` blocks run now.
        file.seek(0)
        table = Outgoing(schema, _joined(_read_frames(file, count, schema)))
        try:
            return table_writing.write_through_arrow(table, kind, path, format)
        except InexactError as error:
            raise BarcaError(
                f"The frames cannot be stored as {format}: {error}. Cast it, to text for example."
            ) from error


def write_arrow_stream(value: Any, path: Path, format: str) -> Content:
    """Store what has `__arrow_c_stream__`. It is read once, and counts as a pyarrow Table."""
    if isinstance(value, pa.RecordBatch):  # It is in memory, so a pickle can still be tried.
        whole = pyarrow.outgoing(pa.Table.from_batches([value]))
        return table_writing.write_through_arrow(whole, TableType.ARROW, path, format)
    try:
        # Through the C interface, an error in a reader's own generator would lose its class.
        batches = value if isinstance(value, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(value)
    except pa.ArrowInvalid as error:
        if "non-struct" not in str(error):
            raise
        raise InexactError(f"a {type_name(value)} is one column, not a table") from error
    with batches:
        pieces = (pa.Table.from_batches([batch]) for batch in batches)
        if any(pa.types.is_dictionary(part.type) for field in batches.schema for part in fields.walk(field)):
            # The categories are written before the rows, and are known only once all batches have come.
            first = next(pieces, None)
            return write(chain([batches.schema.empty_table() if first is None else first], pieces), path, format)
        try:
            table = Outgoing(batches.schema, _joined(pieces))
            return table_writing.write_through_arrow(table, TableType.ARROW, path, format)
        except InexactError as error:  # A stream may run only once, so there is no second try as a pickle.
            raise BarcaError(
                f"The {type_name(value)} cannot be stored as {format}: {error}. Cast it, to text for example."
            ) from error


def _write_frames(frames: Iterator[Any], file: IO[bytes]) -> tuple[TableType, pa.Schema, int]:
    """The type of the first frame, the schema of all, and their number."""
    first, schema = None, None
    for number, frame in enumerate(frames, 1):
        if isinstance(frame, pa.RecordBatch):
            frame = pa.Table.from_batches([frame])
        if not (kind := table_type(frame)):
            raise BarcaError(
                f"Item {number} that the step yielded is of type {type_name(frame)}, not a table. Return data, such as "
                "a list, or yield only pandas, polars, pyarrow or DuckDB tables, which are stored as one."
            )
        with _naming(number):
            refuse_subclass(frame, kind)
            table = arrow_side(kind).outgoing(frame).with_a_column()
            schema = table.schema if schema is None else unite_schemas([schema, table.schema])
            stored = ipc.file_schema(table.schema)
            with pa.ipc.new_stream(file, stored) as stream:
                for piece in table.pieces:
                    stream.write_table(conform(piece, stored), max_chunksize=BATCH_ROWS)
        first = first or kind
    if first is None:
        raise BarcaError(
            "The step yielded nothing, so its table has no columns. Yield or return an empty table that has them, "
            "or raise AirflowSkipException."
        )
    return first, schema, number


def _read_frames(file: IO[bytes], count: int, schema: pa.Schema) -> Iterator[pa.Table]:
    for number in range(1, count + 1):
        with _naming(number), pa.ipc.open_stream(file) as stream:
            own = ipc.own_schema(stream.schema)
            for batch in stream:
                piece = United([(InMemory(pa.Table.from_batches([batch]), own), {})], schema)
                yield from piece.stream(range(len(schema)), schema)


def _joined(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """A row group is gathered in memory, where a tiny piece takes far more room than its values."""
    small: list[pa.Table] = []
    for piece in pieces:
        is_small = piece.num_columns and piece.nbytes < _SMALL_BYTES
        if small and (not is_small or len(small) == _JOINED_AT_ONCE):
            joined = pa.concat_tables(small)
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Not all dictionaries can be joined.
                joined = joined.combine_chunks()
            yield joined
            small = []
        if is_small:
            small.append(piece)
        else:
            yield piece
    yield from small


@contextmanager
def _naming(number: int) -> Iterator[None]:
    try:
        yield
    except (InexactError, MismatchError) as error:
        reason = error.reason if isinstance(error, MismatchError) else error
        raise BarcaError(
            f"Frame {number} that the step yielded cannot be stored with the others as one table: {reason}. "
            "Convert it, so that each column has one plain type in all frames."
        ) from error
