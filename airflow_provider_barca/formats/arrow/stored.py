"""
The types in which values are stored: those that pyarrow, polars and DuckDB all read from a file as the same values.

A file records the table's own schema beside the stored one, and each reader restores what it can hold of it.
"""

from __future__ import annotations

import re
import zoneinfo

import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import INTERVAL_PARTS

SCHEMA_KEY = b"barca:schema"
_EXTENSIONS_STORED_AS = {"arrow.uuid": pa.string(), "arrow.json": pa.string(), "arrow.bool8": pa.bool_()}


def stored_schema(schema: pa.Schema) -> pa.Schema:
    return fields.rewrite_schema(schema, stored_field).remove_metadata()


def stored_field(field: pa.Field) -> pa.Field:
    """One level of a field, as it is stored."""
    kind = field.type
    bare = fields.unmarked(field)
    if types.is_dictionary(kind) and fields.is_text(kind.value_type):
        return _text_categorical(field)
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return stored_field(bare.with_type(kind.value_type))
    if name := fields.extension_name(kind):
        if name in _EXTENSIONS_STORED_AS:
            return bare.with_type(_EXTENSIONS_STORED_AS[name])
        storage = fields.rewrite(bare.with_type(kind.storage_type), stored_field)
        return bare if storage.type == kind.storage_type else storage
    return bare.with_type(_stored_type(kind))


def _stored_type(kind: pa.DataType) -> pa.DataType:
    if types.is_timestamp(kind):
        return pa.timestamp("ms" if kind.unit == "s" else kind.unit, kind.tz and _portable_zone(kind.tz))
    if types.is_decimal(kind):
        scale = max(kind.scale, 0)
        digits = max(kind.precision - min(kind.scale, 0), scale)
        return pa.decimal128(digits, scale) if digits <= 38 else pa.decimal256(min(digits, 76), scale)
    if types.is_list_view(kind) or types.is_large_list_view(kind):
        return pa.large_list(kind.value_field)
    if types.is_interval(kind):
        return INTERVAL_PARTS
    if types.is_date(kind):
        return pa.date32()
    return pa.time32("ms") if types.is_time32(kind) else kind


def _portable_zone(zone: str) -> str:
    """polars knows named zones and whole hours. Any other zone is stored as UTC: the instants are the same."""
    if zone == "UTC" or re.fullmatch(r"[+-](0\d|1[0-2]):00", zone):
        return zone
    try:
        return zoneinfo.ZoneInfo(zone).key
    except (KeyError, ValueError, OSError):
        return "UTC"


def _text_categorical(field: pa.Field) -> pa.Field:
    """Ordered text categories are recorded as polars records them, so that it reads an Enum."""
    bare = fields.unmarked(field)
    labels = fields.categories(field) if field.type.ordered else None
    if labels is None:
        return bare.with_type(pa.dictionary(field.type.index_type, pa.string()))
    texts = [label.encode() for label in labels.to_pylist() if label is not None]
    listed = b"".join(b"%d;%s" % (len(text), text) for text in dict.fromkeys(texts))
    kind = pa.dictionary(field.type.index_type, pa.string(), ordered=True)
    return bare.with_type(kind).with_metadata({**(bare.metadata or {}), fields.POLARS_ENUM: listed})


def same_values(left: pa.Schema, right: pa.Schema) -> bool:
    """Whether two schemas differ only in layout, such as the width of offsets, which no query engine shows."""
    return [_without_layout(field) for field in left] == [_without_layout(field) for field in right]


def _without_layout(field: pa.Field) -> object:
    kind = field.type
    if nested := fields.children(kind):
        is_plain_list = types.is_list(kind) or types.is_large_list(kind)
        layout = "list" if is_plain_list else (kind.id, getattr(kind, "list_size", 0))
        return layout, kind.names if types.is_struct(kind) else None, [_without_layout(child) for child in nested]
    if types.is_dictionary(kind):
        return "category", _without_layout(pa.field("", kind.value_type))
    return fields.describe(pa.field("", kind)) if fields.is_text(kind) or fields.is_bytes(kind) else kind
