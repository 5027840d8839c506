"""
Reading that needs a look at the files' schemas.

pandas and pyarrow read through Arrow. polars and DuckDB scan parquet themselves wherever a projection can make that
right, and otherwise draw batches from Arrow.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.stored import same_values
from airflow_provider_barca.formats.arrow.table import Extreme, Incoming, InMemory
from airflow_provider_barca.formats.arrow.united import United, unite_schemas, with_constants
from airflow_provider_barca.formats.libraries import arrow_side, pyarrow
from airflow_provider_barca.formats.model import Part, TableType, constants, scan_key


def open_table(part: Part, *, eager: bool) -> Incoming:
    if part.content.format == "csv":
        from airflow_provider_barca.formats.csv import CsvTable

        return CsvTable(part.source, part.content.details, eager=eager)
    if part.content.format == "arrow":
        from airflow_provider_barca.formats import ipc

        return ipc.open_table(part.source, eager=eager)
    from airflow_provider_barca.formats.parquet.reader import ParquetTable

    return ParquetTable(part.source, eager=eager)


def from_memory(table: pa.Table, reader: TableType) -> Any:
    return _convert(InMemory(table, pyarrow.outgoing(table).schema), reader, is_owned=False)


def read(parts: Sequence[Part], reader: TableType) -> Any:
    if reader in (TableType.PANDAS, TableType.ARROW):
        members = [(open_table(part, eager=True), part.dimensions) for part in parts]
        table = members[0][0] if len(parts) == 1 and not parts[0].dimensions else United(members)
        return _convert(table, reader, is_owned=all(part.content.format != "arrow" for part in parts))
    files = [_File(part, eager=not reader.is_lazy) for part in parts]
    runs = [list(run) for _, run in groupby(files, key=lambda file: file.key)]
    result = _scan(runs[0], reader) if len(runs) == 1 else _scan_all(runs, reader)
    return result.lazy().collect() if reader is TableType.POLARS else result


def _convert(table: Incoming, reader: TableType, *, is_owned: bool = False) -> Any:
    library = arrow_side(reader)
    if reader is TableType.PANDAS:
        return library.read(table, is_owned=is_owned)
    return library.stream(table) if reader.is_lazy else library.read(table)


class _File(Incoming):
    """A part that is opened only when it has to be."""

    def __init__(self, part: Part, *, eager: bool) -> None:
        self.part = part
        self.eager = eager

    @cached_property
    def table(self) -> Any:
        return open_table(self.part, eager=self.eager)

    @cached_property
    def schema(self) -> pa.Schema:
        return self.table.schema

    def pieces(self, columns: Sequence[int], *, whole: bool) -> Iterator[pa.Table]:
        return self.table.pieces(columns, whole=whole)

    def extremes(self) -> Iterator[Extreme]:
        return self.table.extremes()

    @property
    def key(self) -> object:
        """Equal for files that one scan can read."""
        if self.part.content.format != "parquet":
            return object()
        from airflow_provider_barca.formats import scanning

        return self.part.content.details.get("signature") or scanning.identity(self.table), scan_key(self.part)


def _scan(run: Sequence[_File], reader: TableType) -> Any:
    """Files that are alike, of which the first speaks for all."""
    first = run[0]
    parts = [file.part for file in run]
    sources = [part.source for part in parts]
    added = constants(parts, first.schema.names)
    if first.part.content.format == "parquet" and reader is TableType.DUCKDB:
        from airflow_provider_barca.formats.libraries import duckdb, duckdb_arrow

        if duckdb_arrow.scans_exactly(first.table, len(run)):
            duckdb_arrow.check(first.table)
            return duckdb.scan(sources, first.schema.names, added, duckdb_arrow.projection(first.schema))
    elif first.part.content.format == "parquet":
        from airflow_provider_barca.formats.libraries import polars, polars_arrow

        if first.table.has_stored_types and polars_arrow.scans_exactly(first.schema):
            polars_arrow.check(first.table)
            return polars_arrow.restore(polars.scan(sources, "parquet", added, eager=first.eager), first.schema)
    if len(run) == 1 and not added:
        return _convert(first.table, reader)
    return _convert(United([(file, file.part.dimensions) for file in run]), reader)


def _scan_all(runs: Sequence[Sequence[_File]], reader: TableType) -> Any:
    """Files with different schemas. Those whose types have to change go through Arrow, which checks each value."""
    schemas = [with_constants(run[0].schema, run[0].part.dimensions) for run in runs]
    schema = unite_schemas(schemas)
    by_name = {field.name: field for field in schema}
    everything = United([(file, file.part.dimensions) for run in runs for file in run], schema)
    if not len(schema) or any(types.is_interval(part.type) for field in schema for part in fields.walk(field)):
        return _convert(everything, reader)  # whether intervals are durations is settled for all files together
    library = arrow_side(reader)
    library.check(United([(run[0], {}) for run in runs], schema))
    scans = []
    for run, own in zip(runs, schemas, strict=True):
        shown = fields.select(own, fields.visible(own))
        changed = [field.name for field in shown if not _fits(field, by_name[field.name])]
        if len(shown) and not changed:
            scans.append(_scan(run, reader))
            continue
        table = United([(file, file.part.dimensions) for file in run], schema)
        columns = [position for position, name in enumerate(schema.names) if name in changed]
        for _ in table.stream(columns, fields.select(schema, columns)):  # to fail now, not in the middle of a query
            pass
        scans.append(_convert(table, reader))
    return library.unite(scans if reader is TableType.DUCKDB else [scan.lazy() for scan in scans], schema)


def _fits(own: pa.Field, united: pa.Field) -> bool:
    """Whether any engine's cast keeps every value."""
    kind = own.type.value_type if types.is_dictionary(own.type) and not types.is_dictionary(united.type) else own.type
    is_small_number = (types.is_integer(kind) or types.is_floating(kind)) and kind.bit_width <= 32
    if types.is_null(kind) or (is_small_number and united.type in (pa.int64(), pa.float64())):
        return True
    return same_values(pa.schema([own.with_type(kind)]), pa.schema([united]))
