"""What a reader cannot hold. It is refused by name before any of it is read wrongly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import UNITS_A_DAY
from airflow_provider_barca.formats.arrow.table import Extreme, Incoming
from airflow_provider_barca.formats.faults import InexactError


def endless_column(table: Incoming) -> str | None:
    """A column that holds one of the integers which DuckDB, and no other library, takes for infinity or 24:00."""
    return next((extreme.column for extreme in table.extremes() if _is_endless(extreme)), None)


def _is_endless(extreme: Extreme) -> bool:
    if types.is_time(extreme.kind):
        return extreme.high >= UNITS_A_DAY[extreme.kind.unit]
    limit = 2 ** (extreme.kind.bit_width - 1) - 1
    return extreme.high == limit or extreme.low == -limit


def refuse_infinity(table: Incoming) -> None:
    if fields.mark(table.schema, "writer") == "duckdb" and (column := endless_column(table)) is not None:
        raise InexactError(f"column {column!r} holds an infinite date or time, or 24:00:00, which only DuckDB has")


def refuse_types(columns: Iterable[pa.Field], is_refused: Callable[[pa.Field], bool]) -> None:
    for column in columns:
        for part in fields.walk(column):
            is_too_wide = types.is_decimal(part.type) and part.type.precision > 38
            if is_too_wide or is_refused(part):
                raise InexactError(f"column {column.name!r} holds {fields.describe(part)}, for which it has no type")


def refuse_clashing_names(columns: pa.Schema, fold: Callable[[str], str]) -> None:
    """Names that a reader would change: those of columns, and those of a struct's fields."""
    structs = [
        (f" in column {c.name!r}", p.type.names) for c in columns for p in fields.walk(c) if types.is_struct(p.type)
    ]
    for place, names in [("", columns.names), *structs]:
        counts = Counter(map(fold, names))
        if clashing := [name for name in names if counts[fold(name)] > 1]:
            raise InexactError(f"it cannot tell apart the names {', '.join(map(repr, clashing))}{place}")


def with_durations(table: Incoming, *, marked_only: bool = False) -> pa.Schema:
    """
    The table's schema, with durations in place of each column of intervals that has no months. It reads those to see.

    With `marked_only`, only the intervals that DuckDB wrote are changed.
    """

    def as_duration(field: pa.Field) -> pa.Field:
        if types.is_interval(field.type) and (fields.mark(field, "type") or not marked_only):
            return fields.marked(field.with_type(pa.duration("us")), type="INTERVAL")
        return field

    schema = table.schema
    for position, field in enumerate(schema):
        changed = fields.rewrite(field, as_duration)
        if changed.type != field.type:
            try:
                for _ in table.stream([position], pa.schema([changed])):
                    pass
            except InexactError:
                continue
            schema = schema.set(position, changed)
    return schema
