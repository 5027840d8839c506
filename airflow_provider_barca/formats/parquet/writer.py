"""Writes one ordinary parquet file, with every core encoding row groups and only a few of them in memory."""

from __future__ import annotations

import json
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import conform, convert_column, without_views
from airflow_provider_barca.formats.arrow.stored import SCHEMA_KEY, stored_schema
from airflow_provider_barca.formats.arrow.table import Outgoing, regroup
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.parallel import in_parallel
from airflow_provider_barca.formats.parquet import chunks, encodings, layout
from airflow_provider_barca.formats.sizing import SAMPLE_ROWS, row_group_rows

_MAX_METADATA_BYTES = 50_000_000  # pyarrow reads no text of over 100 MB from a footer
_MAX_DEPTH = 30  # and no schema of over 100 levels, of which a list takes two
_MAX_PAGE_BYTES = 2**30
_TEXTS = (pa.string(), pa.large_string())
_OPTIONS = {
    "compression": "lz4",
    "store_schema": False,
    "store_decimal_as_integer": True,
    "write_batch_size": 8192,
    # Pages end at a count of rows. Their size is checked where chunks end, so the bytes would depend on the chunks.
    "max_rows_per_page": 16_384,
    "data_page_size": 2**28,
    "dictionary_pagesize_limit": 2**28,
}


def write(table: Outgoing, path: Path) -> None:
    stored = stored_schema(table.schema)
    for field in stored:
        _check(field.name, field, depth=0)
    entries = _metadata(table.schema, stored)
    pieces = filter(len, table.pieces)
    empty = pa.Table.from_batches([], stored)
    first = next(pieces, empty)
    is_whole = isinstance(table.pieces, list)
    rows = row_group_rows(first.nbytes / max(len(first), 1), first.num_columns, len(first) if is_whole else None)
    groups = regroup(chain([first], pieces), rows)
    head = list(islice(groups, 2)) or [empty]
    if len(head) == 1 and len(head[0]) < SAMPLE_ROWS:
        path.write_bytes(_by_pyarrow(head[0], stored, {}, entries))
        return
    others = [position for position, field in enumerate(stored) if not chunks.is_number(field.type)]
    options = encodings.choose(head[0].select(others), fields.select(stored, others))
    groups = chain((head.pop(0) for _ in range(len(head))), groups)
    encoded = in_parallel(partial(_encode, stored=stored, options=options), groups)
    layout.join(encoded, _by_pyarrow(empty, stored, {}, entries), path)


def _check(column: str, field: pa.Field, depth: int) -> None:
    kind = field.type.storage_type if fields.extension_name(field.type) else field.type
    if _is_unwritable(kind):
        raise InexactError(f"column {column!r} holds {fields.describe(field)}")
    if depth > _MAX_DEPTH:
        raise InexactError(f"column {column!r} is nested more than {_MAX_DEPTH} deep")
    for child in fields.children(kind):
        _check(column, child, depth + 1)


def _is_unwritable(kind: pa.DataType) -> bool:
    is_empty_array = types.is_fixed_size_list(kind) and kind.list_size == 0
    return types.is_union(kind) or is_empty_array or kind in (pa.struct([]), pa.binary(0))


def _encode(group: pa.Table, stored: pa.Schema, options: dict[str, Any]) -> layout.RowGroup:
    own: dict[int, layout.Chunk] = {}
    repeating = set(options.get("use_dictionary", ()))
    for position, (field, column) in enumerate(zip(stored, group.columns, strict=True)):
        if chunks.is_number(field.type):
            own[position] = chunks.of_numbers(field, convert_column(column, field))
        elif field.name in repeating and field.type in _TEXTS and _is_one_page(texts := convert_column(column, field)):
            own[position] = chunks.of_repeating_text(field, texts)
    rest = [position for position in range(len(stored)) if position not in own]
    file = _by_pyarrow(group.select(rest), fields.select(stored, rest), options, {}) if rest else None
    theirs = iter(layout.chunks_of(file) if file else ())
    in_order = ([own[i]] if i in own else islice(theirs, len(fields.leaves(field))) for i, field in enumerate(stored))
    return layout.RowGroup(len(group), list(chain.from_iterable(in_order)))


def _is_one_page(texts: pa.ChunkedArray) -> bool:
    return texts.null_count < len(texts) and texts.nbytes < _MAX_PAGE_BYTES


def _by_pyarrow(group: pa.Table, stored: pa.Schema, options: dict[str, Any], entries: dict[str, str]) -> pa.Buffer:
    """A whole parquet file, with one row group if there are rows."""
    schema = pa.schema(_writable(field, column) for field, column in zip(stored, group.columns, strict=True))
    sink = pa.BufferOutputStream()
    try:
        with pq.ParquetWriter(sink, schema, **(_OPTIONS | options)) as writer:
            if len(group):
                writer.write_table(conform(group, schema), row_group_size=len(group))
            writer.add_key_value_metadata(entries)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:  # such as a null in a column declared without
        raise InexactError(str(error)) from error
    return sink.getvalue()


def _writable(field: pa.Field, column: pa.ChunkedArray) -> pa.Field:
    """A dictionary is copied whole into each row group, and may hold no null. Parquet can make its own instead."""
    if types.is_dictionary(column.type) and column.num_chunks:
        dictionary = column.chunk(0).dictionary
        is_shared = all(chunk.dictionary.equals(dictionary) for chunk in column.chunks[1:])
        if is_shared and len(dictionary) <= max(len(column) // 8, 1000) and not dictionary.null_count:
            return field

    def plain(part: pa.Field) -> pa.Field:
        if types.is_dictionary(part.type):
            return pa.field(part.name, pa.large_string(), part.nullable)
        return part.with_type(without_views(part.type))  # pyarrow cannot cut a view that is nested

    return fields.rewrite(field, plain)


def _metadata(schema: pa.Schema, stored: pa.Schema) -> dict[str, str]:
    own = {**(fields.unmarked(schema).metadata or {}), **_pandas_metadata(schema)}
    own.pop(b"ARROW:schema", None)
    entries = {
        **{key.decode(): value.decode() for key, value in own.items() if _is_text(key + b" " + value)},
        "ARROW:schema": fields.pack_schema(stored.with_metadata(own)),
        SCHEMA_KEY.decode(): fields.pack_schema(schema),
    }
    if max(map(len, entries.values())) > _MAX_METADATA_BYTES:
        largest = max(schema, key=lambda field: pa.schema([field]).serialize().size)
        raise InexactError(f"its metadata, with the categories of column {largest.name!r}, is over 50 MB")
    return entries


def _is_text(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _pandas_metadata(schema: pa.Schema) -> dict[bytes, bytes]:
    """What a plain `pandas.read_parquet` needs to find the index."""
    levels = sorted((json.loads(mark), field.name) for field in schema if (mark := fields.mark(field, "index")))
    if not levels or len(set(schema.names)) < len(schema):
        return {}
    columns = [
        {"name": label, "field_name": name, "pandas_type": "object", "numpy_type": "object", "metadata": None}
        for (_, label), name in levels
    ]
    return {b"pandas": json.dumps({"index_columns": [name for _, name in levels], "columns": columns}).encode()}
