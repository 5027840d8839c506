"""Reads a parquet file through Arrow, whether barca wrote it or not."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import convert_column
from airflow_provider_barca.formats.arrow.stored import SCHEMA_KEY, same_values, stored_schema
from airflow_provider_barca.formats.arrow.table import BATCH_ROWS, Extreme, Incoming, is_instant
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.model import HUGEINTS_KEY
from airflow_provider_barca.formats.source import Source

_CODED_BYTES_A_ROW = 3  # more than that, and the writer may have given up on its dictionary


class ParquetTable(Incoming):
    """Opening one reads its footer. Unless it is `eager`, only the columns that are asked for are fetched."""

    def __init__(self, source: Source, *, eager: bool) -> None:
        self.source = source
        self.eager = eager
        try:
            with self._open(None) as file:
                self.metadata = file.metadata
                self.physical = file.schema_arrow
        except pa.ArrowException as error:
            if "more than 64 bits" in str(error):
                raise InexactError(f"polars wrote the columns {_wide_columns(source)} as 128-bit integers") from error
            raise BarcaError(
                f"{source.location} cannot be read as parquet: {error} If it is whole, write it with other types."
            ) from error
        counts = [len(fields.leaves(field)) for field in self.physical]
        self._leaf_starts = [0, *accumulate(counts)]
        self._leaf_types = [self.metadata.schema.column(leaf) for leaf in range(self.metadata.num_columns)]
        self.schema = self._recorded_schema() or self._foreign_schema()

    @contextmanager
    def _open(self, metadata: pq.FileMetaData | None, coded: Sequence[int] = ()) -> Iterator[pq.ParquetFile]:
        if self.source.is_local:
            # A stream is not mapped, or the pages that it has passed would count as its memory.
            where = pa.memory_map(self.source.location) if self.eager else pa.OSFile(self.source.location)
        else:
            where = pa.BufferReader(self.source.read()) if self.eager else self.source.open()
        with where:
            # Spark's INT96 timestamps are in microseconds, and as nanoseconds its year 9999 would wrap around.
            yield pq.ParquetFile(
                where, metadata=metadata, read_dictionary=coded, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )

    def _recorded_schema(self) -> pa.Schema | None:
        """The record counts only while it fits: other tools copy a file's metadata into what they make of it."""
        recorded = (self.metadata.metadata or {}).get(SCHEMA_KEY)
        if recorded is not None:
            schema = fields.unpack_schema(recorded)
            if schema.names == self.physical.names and same_values(stored_schema(schema), self.physical):
                return schema
        return None

    def _foreign_schema(self) -> pa.Schema:
        leaves = iter(self._leaf_types)
        hugeints = json.loads((self.metadata.metadata or {}).get(HUGEINTS_KEY.encode(), "[]"))

        def with_own_type(field: pa.Field) -> pa.Field:
            if not fields.children(field.type):
                kinds = [next(leaves).converted_type for _ in fields.leaves(field)]
                if kinds == ["INTERVAL"]:
                    return fields.marked(field.with_type(pa.month_day_nano_interval()), type="INTERVAL")
            is_hugeint = field.name in hugeints and field.type == fields.WIDE_INTEGER
            return fields.marked(field, type="HUGEINT") if is_hugeint else field

        schema = _with_pandas_index(fields.rewrite_schema(fields.unmarked(self.physical), with_own_type))
        return fields.marked(schema, writer="duckdb") if "DuckDB" in (self.metadata.created_by or "") else schema

    @property
    def has_stored_types(self) -> bool:
        """Whether the file's types are those that barca would have stored, so that any engine's scan is right."""
        if any(leaf.physical_type == "INT96" for leaf in self._leaf_types):
            return False
        declared = (self.metadata.metadata or {}).get(b"ARROW:schema")  # which polars goes by
        stored = stored_schema(self.schema)
        return same_values(stored, self.physical) and (
            not declared or same_values(stored, fields.unpack_schema(declared))
        )

    def pieces(self, columns: Sequence[int], *, whole: bool) -> Iterator[pa.Table]:
        groups = range(self.metadata.num_row_groups)
        if whole:
            yield self._read(columns, groups)
            return
        with self._open(self.metadata) as file:
            for group in groups:  # a batch cannot span the dictionaries of two groups
                for batch in file.reader.iter_batches(BATCH_ROWS, [group], self._leaves(columns)):
                    yield pa.Table.from_batches([batch])

    def _leaves(self, columns: Iterable[int]) -> list[int]:
        return [leaf for i in columns for leaf in range(self._leaf_starts[i], self._leaf_starts[i + 1])]

    def _read(self, columns: Sequence[int], groups: Sequence[int]) -> pa.Table:
        """Columns of fixed width come in one piece, which pandas need not copy. The others share out the cores."""
        fixed = [i for i in columns if types.is_primitive(self.physical.field(i).type)]
        varying = [i for i in columns if not types.is_primitive(self.physical.field(i).type)]
        with self._open(self.metadata) as file:
            if len(groups) < 2 or not varying:
                is_large = self.metadata.num_rows > 10_000
                return file.reader.read_row_groups(groups, self._leaves(columns), use_threads=is_large)
            with ThreadPoolExecutor(pa.cpu_count()) as pool:
                by_group = pool.map(partial(self._read_group, varying), groups)
                arrays = dict(zip(fixed, file.reader.read_row_groups(groups, self._leaves(fixed)).columns, strict=True))
                arrays.update(zip(varying, pa.concat_tables(by_group).columns, strict=True))
        return pa.Table.from_arrays([arrays[i] for i in columns], [self.physical.field(i).name for i in columns])

    def _read_group(self, columns: Sequence[int], group: int) -> pa.Table:
        """Text that repeats is read as codes and then looked up, which takes pyarrow little over half the time."""

        def read(coded: Sequence[int]) -> pa.Table:
            with self._open(self.metadata, self._leaves(coded)) as file:
                table = file.reader.read_row_groups([group], self._leaves(columns), use_threads=False)
            for i in coded:
                position = columns.index(i)
                field = self.physical.field(i)
                table = table.set_column(position, field, convert_column(_looked_up(table[position]), field))
            return table

        try:
            return read([i for i in columns if self._is_coded_text(i, group)])
        except InexactError:  # The text comes to over 2 GB, which only pyarrow's own reading cuts into arrays.
            return read([])

    def _is_coded_text(self, column: int, group: int) -> bool:
        if self.physical.field(column).type not in (pa.string(), pa.large_string()):
            return False
        chunk = self.metadata.row_group(group).column(self._leaf_starts[column])
        return chunk.has_dictionary_page and chunk.total_uncompressed_size < _CODED_BYTES_A_ROW * chunk.num_values

    def extremes(self) -> Iterator[Extreme]:
        """From the footer's statistics, so that no data is read."""
        leaves = [(field.name, leaf.type) for field in self.physical for leaf in fields.leaves(field)]
        instants = [(position, *leaf) for position, leaf in enumerate(leaves) if is_instant(leaf[1])]
        for group in map(self.metadata.row_group, range(self.metadata.num_row_groups) if instants else ()):
            for position, column, kind in instants:
                found = group.column(position).statistics
                if found is not None and found.has_min_max and isinstance(found.min_raw, int):
                    yield Extreme(column, kind, found.min_raw, found.max_raw)


def _looked_up(coded: pa.ChunkedArray) -> pa.ChunkedArray:
    """Texts of one length, such as currencies, are looked up as plain bytes in half the time. Others stay coded."""
    if coded.num_chunks == 1 and len(labels := coded.chunk(0).dictionary):
        length = labels[0].as_buffer().size
        with suppress(pa.ArrowInvalid):  # The lengths differ.
            if 0 < length * len(coded) < 2**31:
                texts = labels.cast(pa.binary(length)).take(coded.chunk(0).indices)
                return pa.chunked_array([texts.cast(pa.binary()).view(pa.string())])
    return coded


def _wide_columns(source: Source) -> list[str]:
    """pyarrow cannot open a file that has such a column, even to name it."""
    import polars as pl

    with source.open() as file:
        return [name for name, dtype in pl.read_parquet_schema(file).items() if "Int128" in str(dtype)]


def _with_pandas_index(schema: pa.Schema) -> pa.Schema:
    """Turn what pandas notes of its index and its nullable dtypes into marks."""
    noted = json.loads((schema.metadata or {}).get(b"pandas", "{}"))
    columns = {column.get("field_name"): column for column in noted.get("columns", ())}
    levels = noted.get("index_columns", [])
    for position, field in enumerate(schema):
        column = columns.get(field.name, {})
        dtype = str(column.get("numpy_type"))
        if dtype.endswith("[pyarrow]") or dtype in ("string", "boolean") or dtype.startswith(("Int", "UInt", "Float")):
            field = fields.marked(field, pandas=json.dumps({"dtype": "arrow" if "pyarrow" in dtype else "nullable"}))
        if field.name in levels:
            label = column.get("name")
            field = fields.marked(field, index=json.dumps([levels.index(field.name), label]))
            field = field if label == field.name else fields.marked(field, hidden="1")
        if field.metadata:
            schema = schema.set(position, field)
    layout = {"attrs": noted["attributes"]} if noted.get("attributes") else {}
    if levels and isinstance(levels[0], dict):
        layout["range"] = [levels[0][key] for key in ("start", "stop", "step", "name")]
    kept = {key: value for key, value in (schema.metadata or {}).items() if key != b"pandas"}
    return fields.marked(schema.with_metadata(kept), pandas=json.dumps(layout)) if noted else schema
