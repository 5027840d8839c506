"""Arrow IPC: uncompressed, and memory-mapped when it is local."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import conform
from airflow_provider_barca.formats.arrow.stored import SCHEMA_KEY, stored_schema
from airflow_provider_barca.formats.arrow.table import Incoming, InMemory, Outgoing
from airflow_provider_barca.formats.source import Source

_BATCH_ROWS = 2**18


def write(table: Outgoing, path: Path) -> int:
    """Write the table and return its number of rows."""
    stored = file_schema(table.schema)
    rows = 0
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, stored) as writer:
        for piece in table.pieces:
            writer.write_table(conform(piece, stored).unify_dictionaries(), max_chunksize=_BATCH_ROWS)
            rows += len(piece)
    return rows


def file_schema(schema: pa.Schema) -> pa.Schema:
    """The stored types, with the table's own recorded for `own_schema`."""
    stored = stored_schema(fields.rewrite_schema(schema, _with_fixed_dictionary))
    return stored.with_metadata({SCHEMA_KEY: fields.pack_schema(schema)})


def _with_fixed_dictionary(field: pa.Field) -> pa.Field:
    """A file has one dictionary for a column. Where that is not known beforehand, the values are stored."""
    if types.is_dictionary(field.type):
        known = fields.categories(field)
        if known is None or known.null_count:
            return pa.field(field.name, field.type.value_type, field.nullable)
    return field


def open_table(source: Source, *, eager: bool) -> Incoming:
    if not (eager or source.is_local):
        return _RemoteTable(source)
    table = pa.ipc.open_file(pa.py_buffer(source.read())).read_all()
    return InMemory(table, own_schema(table.schema))


def own_schema(stored: pa.Schema) -> pa.Schema:
    recorded = (stored.metadata or {}).get(SCHEMA_KEY)
    return stored if recorded is None else fields.unpack_schema(recorded)


class _RemoteTable(Incoming):
    """Fetched a batch at a time."""

    def __init__(self, source: Source) -> None:
        self.source = source
        with source.open() as file:
            self.schema = own_schema(pa.ipc.open_file(file).schema)

    def pieces(self, columns: Sequence[int], *, whole: bool) -> Iterator[pa.Table]:
        with self.source.open() as file:
            batches = pa.ipc.open_file(file)
            for number in range(batches.num_record_batches):
                yield pa.Table.from_batches([batches.get_batch(number)]).select(columns)
