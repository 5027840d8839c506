"""
Arrow fields as trees, and the marks on them.

A mark is a piece of field or schema metadata, under the prefix `barca:`, that says what Arrow's type cannot:

- `type`: the DuckDB type that the Arrow type stands in for, such as HUGEINT
- `categories`: the whole dictionary of a categorical, in order, used or not
- `hidden`: a column that only pandas sees
- `index`, `pandas`, `cells`: how pandas rebuilds its index, a column's dtype, and the objects in its cells
- `writer`: on a schema, "duckdb" if the extreme dates and times stand for infinity
"""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pyarrow import types

Marked = TypeVar("Marked", pa.Field, pa.Schema)

POLARS_ENUM = b"_PL_ENUM_VALUES2"
WIDE_INTEGERS = ("HUGEINT", "UHUGEINT", "BIGNUM")
WIDE_INTEGER = pa.decimal128(38, 0)
_PREFIX = b"barca:"


def mark(item: pa.Field | pa.Schema, name: str) -> str | None:
    value = (item.metadata or {}).get(_PREFIX + name.encode())
    return None if value is None else value.decode()


def marked(item: Marked, **marks: str) -> Marked:
    return item.with_metadata({**(item.metadata or {}), **{_PREFIX + k.encode(): v for k, v in marks.items()}})


def unmarked(item: Marked, name: str = "") -> Marked:
    """`item` without the mark `name`, or by default without any."""
    if not item.metadata:
        return item
    kept = {key: value for key, value in item.metadata.items() if not key.startswith(_PREFIX + name.encode())}
    return item.with_metadata(kept) if kept else item.remove_metadata()


def visible(schema: pa.Schema) -> list[int]:
    """The positions of the columns that readers other than pandas see."""
    return [position for position, field in enumerate(schema) if not mark(field, "hidden")]


def select(schema: pa.Schema, columns: Sequence[int]) -> pa.Schema:
    return pa.schema([schema.field(position) for position in columns], schema.metadata)


def is_text(kind: pa.DataType) -> bool:
    return types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)


def is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(kind)


def is_list(kind: pa.DataType) -> bool:
    """Any of Arrow's five kinds of list."""
    return types.is_nested(kind) and hasattr(kind, "value_field") and not types.is_map(kind)


def extension_name(kind: pa.DataType) -> str | None:
    return kind.extension_name if isinstance(kind, pa.BaseExtensionType) else None


def children(kind: pa.DataType) -> list[pa.Field]:
    if not kind.num_fields:
        return []
    if types.is_map(kind):
        return [kind.key_field, kind.item_field]
    if types.is_struct(kind):
        return list(kind)
    return [kind.value_field] if is_list(kind) else []


def with_children(kind: pa.DataType, fields: Sequence[pa.Field]) -> pa.DataType:
    if not fields:
        return kind
    if types.is_map(kind):
        return pa.map_(*fields, keys_sorted=kind.keys_sorted)
    if types.is_struct(kind):
        return pa.struct(fields)
    if types.is_fixed_size_list(kind):
        return pa.list_(fields[0], kind.list_size)
    producer_runs = {
        pa.LargeListType: pa.large_list,
        pa.ListViewType: pa.list_view,
        pa.LargeListViewType: pa.large_list_view,
    }
    return producer_runs.get(type(kind), pa.list_)(fields[0])


def child_arrays(array: pa.Array) -> list[pa.Array]:
    """The values of each of `children`, without those that lie under a null or outside a slice."""
    if types.is_map(array.type):
        return entries(array).flatten().flatten()
    if types.is_struct(array.type):
        return array.flatten()
    return [array.flatten()] if is_list(array.type) else []


def entries(array: pa.MapArray) -> pa.ListArray:
    """A map as a list of structs, for which pyarrow has more kernels."""
    kind = pa.list_(array.type.field(0))
    return pa.Array.from_buffers(kind, len(array), array.buffers()[:2], offset=array.offset, children=[array.values])


def walk(field: pa.Field) -> Iterator[pa.Field]:
    """The field and all that is nested in it, depth first."""
    yield field
    kind = field.type.storage_type if extension_name(field.type) else field.type
    is_encoded = types.is_dictionary(kind) or types.is_run_end_encoded(kind)
    for child in [pa.field(field.name, kind.value_type)] if is_encoded else children(kind):
        yield from walk(child)


def leaves(field: pa.Field) -> list[pa.Field]:
    """One field for each of parquet's own columns."""
    return [part for part in walk(field) if len(list(walk(part))) == 1]


def rewrite(field: pa.Field, change: Callable[[pa.Field], pa.Field]) -> pa.Field:
    """Apply `change` to the field, then to all that is nested in the result."""
    field = change(field)
    nested = [rewrite(child, change) for child in children(field.type)]
    return field.with_type(with_children(field.type, nested)) if nested else field


def rewrite_schema(schema: pa.Schema, change: Callable[[pa.Field], pa.Field]) -> pa.Schema:
    return pa.schema([rewrite(field, change) for field in schema], schema.metadata)


def categories(field: pa.Field) -> pa.Array | None:
    """A categorical's whole dictionary, where barca or polars recorded it."""
    if packed := mark(field, "categories"):
        return unpack(packed).column(0).combine_chunks()
    listed = (field.metadata or {}).get(POLARS_ENUM)
    if listed is None:
        return None
    labels = []
    start = 0
    while start < len(listed):  # each is its length in bytes, a semicolon, and its text
        semicolon = listed.index(b";", start)
        start = semicolon + 1 + int(listed[start:semicolon])
        labels.append(listed[semicolon + 1 : start].decode())
    return array_of(labels)


def with_categories(field: pa.Field, values: pa.Array) -> pa.Field:
    return marked(field, categories=pack(pa.Table.from_arrays([values], [""])))


def pack(table: pa.Table) -> str:
    """A small table as text, to ride in a mark."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return base64.b64encode(sink.getvalue()).decode()


def unpack(text: str) -> pa.Table:
    return pa.ipc.open_stream(base64.b64decode(text)).read_all()


def pack_schema(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def unpack_schema(text: str | bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def array_of(values: Sequence[str | int]) -> pa.Array:
    """Texts, integers or booleans as an array. `pyarrow.array` would import pandas to do it."""
    if values and isinstance(values[0], int):
        numbers = pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(np.array(values, "int64"))])
        return numbers.cast(pa.bool_()) if isinstance(values[0], bool) else numbers
    encoded = [str(value).encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype="int32")
    return pa.Array.from_buffers(pa.string(), len(values), [None, *map(pa.py_buffer, (offsets, b"".join(encoded)))])


def describe(field: pa.Field) -> str:
    """The type in words that are the same whichever library wrote it, and that hold no categories."""
    kind = field.type
    if types.is_dictionary(kind):
        return "category"
    if mark(field, "type") in WIDE_INTEGERS:
        return "int128"
    if types.is_struct(kind):
        return f"struct<{', '.join(f'{child.name}: {describe(child)}' for child in kind)}>"
    if nested := children(kind):
        return f"{'map' if types.is_map(kind) else 'list'}<{', '.join(map(describe, nested))}>"
    if types.is_floating(kind):
        return f"float{kind.bit_width}"
    if types.is_decimal(kind):
        return f"decimal({kind.precision}, {kind.scale})"
    for name, matches in _FAMILIES.items():
        if matches(kind):
            return name
    return (extension_name(kind) or str(kind)).removeprefix("arrow.")


_FAMILIES = {
    "string": is_text,
    "binary": is_bytes,
    "date": types.is_date,
    "time": types.is_time,
    "interval": types.is_interval,
}
