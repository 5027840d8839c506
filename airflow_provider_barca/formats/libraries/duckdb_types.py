"""Each DuckDB type as an Arrow type and back, and the SQL that converts the values on the way."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import UNITS_A_DAY
from airflow_provider_barca.formats.duckdb_session import quote_name, quote_text

_SAME = {
    '"NULL"': pa.null(),
    "BOOLEAN": pa.bool_(),
    "TINYINT": pa.int8(),
    "SMALLINT": pa.int16(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "UTINYINT": pa.uint8(),
    "USMALLINT": pa.uint16(),
    "UINTEGER": pa.uint32(),
    "UBIGINT": pa.uint64(),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    "VARCHAR": pa.string(),
    "BLOB": pa.binary(),
    "UUID": pa.uuid(),
    "JSON": pa.json_(),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "TIME_NS": pa.time64("ns"),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMP_NS": pa.timestamp("ns"),
    "TIMESTAMP WITH TIME ZONE": pa.timestamp("us", "UTC"),
    "TIMESTAMPTZ_NS": pa.timestamp("ns", "UTC"),
}
# Arrow has no type that means just these, so a mark on the field names them.
_MARKED = {
    **dict.fromkeys(fields.WIDE_INTEGERS, fields.WIDE_INTEGER),
    "TIMESTAMP_S": pa.timestamp("s"),
    "TIMESTAMP_MS": pa.timestamp("ms"),
    "INTERVAL": pa.month_day_nano_interval(),
    "BIT": pa.string(),
    "TIME WITH TIME ZONE": pa.string(),
    "GEOMETRY": pa.string(),
}
_EXPORTED_AS_TEXT = ("UHUGEINT", "BIGNUM", "BIT", "TIME WITH TIME ZONE", "GEOMETRY")


def arrow_field(column: str, name: str, kind: Any) -> pa.Field:
    """The field for a value of the DuckDB type `kind`, somewhere in `column`."""
    text = str(kind)
    if text in _SAME:
        return pa.field(name, _SAME[text])
    if text in _MARKED:
        return fields.marked(pa.field(name, _MARKED[text]), type=text)
    if kind.id in ("decimal", "enum", "list", "array", "map", "struct", "tuple", "union"):
        return _composite_field(column, name, kind)
    raise BarcaError(
        f"Column {column!r} holds {text}, which cannot be stored. Cast it, to JSON or VARCHAR for example."
    )


def _composite_field(column: str, name: str, kind: Any) -> pa.Field:
    parts = [part for _, part in kind.children]
    if kind.id == "decimal":
        return pa.field(name, pa.decimal128(*parts))
    if kind.id == "enum":
        ordered = pa.field(name, pa.dictionary(pa.int32(), pa.string(), ordered=True))
        return fields.with_categories(ordered, fields.array_of(parts[0]))
    if kind.id in ("list", "array"):
        return pa.field(name, pa.list_(arrow_field(column, "item", parts[0]), *parts[1:]))
    members = [arrow_field(column, label or f"element{i + 1}", part) for i, (label, part) in enumerate(kind.children)]
    if kind.id == "map":
        return pa.field(name, pa.map_(members[0].with_nullable(False), members[1]))
    if kind.id == "union":
        if any(map(needs_cast, members)):
            raise BarcaError(f"Column {column!r} holds {kind}, which cannot be stored. Select its members as columns.")
        return pa.field(name, pa.sparse_union(members[1:]))
    struct = pa.field(name, pa.struct(members))
    return fields.marked(struct, type="TUPLE") if members and not kind.children[0][0] else struct


def sql_type(field: pa.Field) -> str:
    kind = field.type
    if (name := fields.mark(field, "type")) in _MARKED:
        return str(name)
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        labels = _enum_labels(field)
        return f"ENUM({', '.join(map(quote_text, labels))})" if labels else sql_type(pa.field("", kind.value_type))
    if extension := fields.extension_name(kind):
        known = {"arrow.uuid": "UUID", "arrow.json": "JSON", "arrow.bool8": "BOOLEAN"}
        return known.get(extension) or sql_type(pa.field("", kind.storage_type))
    if types.is_struct(kind) or types.is_union(kind):
        members = ", ".join(f"{quote_name(member.name)} {sql_type(member)}" for member in kind)
        return f"{'STRUCT' if types.is_struct(kind) else 'UNION'}({members})"
    if types.is_map(kind):
        return f"MAP({sql_type(kind.key_field)}, {sql_type(kind.item_field)})"
    if fields.is_list(kind):
        return f"{sql_type(kind.value_field)}[{kind.list_size if types.is_fixed_size_list(kind) else ''}]"
    if types.is_decimal(kind):
        return f"DECIMAL({max(kind.precision - min(kind.scale, 0), kind.scale)}, {max(kind.scale, 0)})"
    if types.is_duration(kind) or types.is_interval(kind):
        return "INTERVAL"
    return next(name for name, same in _SAME.items() if same == nearest(kind))


def nearest(kind: pa.DataType) -> pa.DataType:
    """The type of a simple value in DuckDB."""
    if types.is_timestamp(kind):
        is_fine = kind.unit == "ns" and (kind.tz is None or has_zoned_nanoseconds())
        return pa.timestamp("ns" if is_fine else "us", kind.tz and "UTC")
    if types.is_time32(kind):
        return pa.time64("us")
    if types.is_date(kind):
        return pa.date32()
    if fields.is_text(kind) or fields.is_bytes(kind):
        return pa.string() if fields.is_text(kind) else pa.binary()
    return pa.float32() if types.is_float16(kind) else kind


def is_zoned_in_nanoseconds(field: pa.Field) -> bool:
    return types.is_timestamp(field.type) and field.type.unit == "ns" and field.type.tz is not None


@cache
def has_zoned_nanoseconds() -> bool:
    import duckdb  # The parquet writer uses this module too, for tables that never meet DuckDB.

    return not duckdb.__version__.startswith("1.")


def _enum_labels(field: pa.Field) -> list[str]:
    is_enum = types.is_dictionary(field.type) and field.type.ordered and fields.is_text(field.type.value_type)
    labels = fields.categories(field) if is_enum else None
    texts = [] if labels is None else [label for label in dict.fromkeys(labels.to_pylist()) if label is not None]
    return [] if any("\0" in text for text in texts) else texts  # SQL cannot spell that in a type


def needs_cast(field: pa.Field) -> bool:
    """Whether DuckDB reads the stored values as another type than the nearest."""
    return any(
        fields.mark(part, "type")
        or fields.extension_name(part.type)
        or types.is_duration(part.type)
        or types.is_interval(part.type)
        or types.is_fixed_size_list(part.type)
        or _enum_labels(part)
        for part in fields.walk(field)
    )


def exported(sql: str, field: pa.Field) -> str:
    """SQL for the value in a form that DuckDB hands to Arrow whole."""

    def leaf(sql: str, field: pa.Field) -> str:
        name = fields.mark(field, "type")
        if name == "INTERVAL":
            months = f"CAST(year({sql}) * 12 + month({sql}) AS INTEGER)"
            micros = f"hour({sql}) * 3600000000 + minute({sql}) * 60000000 + microsecond({sql})"
            parts = f"months := {months}, days := CAST(day({sql}) AS INTEGER), microseconds := {micros}"
            return f"CASE WHEN {sql} IS NOT NULL THEN struct_pack({parts}) END"
        return f"CAST({sql} AS VARCHAR)" if name in _EXPORTED_AS_TEXT else sql

    return _each_leaf(sql, field, leaf, has_tuples=True)


def restored(sql: str, field: pa.Field) -> str:
    """SQL for a stored value in its nearest DuckDB type."""
    column = field.name

    def leaf(sql: str, field: pa.Field) -> str:
        kind = getattr(field.type, "storage_type", field.type)
        kind = getattr(kind, "value_type", kind) if not fields.children(kind) else kind
        if types.is_interval(kind):
            return f"to_months(({sql}).months) + to_days(({sql}).days) + to_microseconds(({sql}).microseconds)"
        if types.is_duration(kind):
            return _interval(sql, kind.unit, column)
        if fields.mark(field, "type") == "BIGNUM":
            return f"CAST({sql} AS VARCHAR)"
        return sql

    if not needs_cast(field):
        return sql
    value = f"CAST({_each_leaf(sql, field, leaf)} AS {sql_type(field)})"
    return _each_leaf(value, field, lambda sql, _: sql, make_tuples=True)


def _interval(sql: str, unit: str, column: str) -> str:
    """Whole days and the rest, as DuckDB gives the difference of two timestamps."""
    day = UNITS_A_DAY[unit]
    rest = f"({sql} % {day})"
    micros = f"{rest} // 1000" if unit == "ns" else f"{rest} * {UNITS_A_DAY['us'] // day}"
    interval = f"to_days(CAST({sql} // {day} AS INTEGER)) + to_microseconds({micros})"
    if unit != "ns":
        return interval
    message = f"barca: column {column!r} has nanoseconds, which an INTERVAL cannot hold. Round it in the upstream step."
    return f"CASE WHEN {sql} % 1000 != 0 THEN error({quote_text(message)}) ELSE {interval} END"


def _each_leaf(
    sql: str,
    field: pa.Field,
    change: Callable[[str, pa.Field], str],
    *,
    has_tuples: bool = False,
    make_tuples: bool = False,
    depth: int = 0,
) -> str:
    """
    SQL that applies `change` to the simple values at any depth of `sql`. It is `sql` itself if none changes.

    A tuple is stored as a struct. `has_tuples` says that `sql` still has them, and `make_tuples` brings them back.
    """
    kind = field.type
    item = f"item{depth}"

    def inner(sql: str, child: pa.Field) -> str:
        return _each_leaf(sql, child, change, has_tuples=has_tuples, make_tuples=make_tuples, depth=depth + 1)

    if types.is_struct(kind):
        is_tuple = fields.mark(field, "type") == "TUPLE"
        keys = [str(i + 1) if is_tuple and has_tuples else quote_text(name) for i, name in enumerate(kind.names)]
        before = [f"struct_extract({sql}, {key})" for key in keys]
        after = [inner(*pair) for pair in zip(before, kind, strict=True)]
        if is_tuple and make_tuples:
            return f"CASE WHEN {sql} IS NOT NULL THEN row({', '.join(after)}) END"
        members = ", ".join(f"{quote_name(name)} := {value}" for name, value in zip(kind.names, after, strict=True))
        is_same = before == after and not (is_tuple and has_tuples)
        return sql if is_same else f"CASE WHEN {sql} IS NOT NULL THEN struct_pack({members}) END"
    if types.is_map(kind):
        before = [f"{item}.key", f"{item}.value"]
        after = [inner(*pair) for pair in zip(before, fields.children(kind), strict=True)]
        entries = f"list_transform(map_entries({sql}), lambda {item}: row({', '.join(after)}))"
        return sql if before == after else f"map_from_entries({entries})"
    if fields.is_list(kind):
        value = inner(item, kind.value_field)
        return sql if value == item else f"list_transform({sql}, lambda {item}: {value})"
    return change(sql, field)
