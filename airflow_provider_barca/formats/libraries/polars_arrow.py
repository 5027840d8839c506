"""polars frames by way of Arrow, for the types that polars' own files and scans would get wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source
from pyarrow import types

from airflow_provider_barca.formats.arrow import fields, limits
from airflow_provider_barca.formats.arrow.convert import without_columns
from airflow_provider_barca.formats.arrow.stored import stored_schema
from airflow_provider_barca.formats.arrow.table import BATCH_ROWS, Incoming, Outgoing
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.libraries.polars import Frame, children, walk, with_children

_WIDE = {pl.Int128: "HUGEINT", pl.UInt128: "UHUGEINT"}


def outgoing(frame: Frame) -> Outgoing:
    own = frame.collect_schema()
    for name, dtype in own.items():
        if any(part == pl.Object for part in walk(dtype)):
            raise InexactError(f"column {name!r} holds Python objects")
    exported = _export(pl.DataFrame(schema=own)).schema
    schema = pa.schema(_with_marks(field, dtype) for field, dtype in zip(exported, own.dtypes(), strict=True))
    return Outgoing(schema, [_export(frame)] if isinstance(frame, pl.DataFrame) else map(_export, _batches(frame)))


def _batches(frame: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    yield from frame.collect_batches(chunk_size=BATCH_ROWS)  # starts the query only when a batch is wanted


def _export(frame: pl.DataFrame) -> pa.Table:
    if not frame.width:
        return without_columns(frame.height)
    columns = []
    for column in frame.iter_columns():
        try:
            columns.append(column.cast(_narrowed(column.dtype)))
        except pl.exceptions.PolarsError as error:
            raise InexactError(f"column {column.name!r} holds an integer of more than 38 digits") from error
    return pl.DataFrame(columns).to_arrow()


def _narrowed(dtype: Any) -> Any:
    return pl.Decimal(38, 0) if type(dtype) in _WIDE else with_children(dtype, [*map(_narrowed, children(dtype))])


def _with_marks(field: pa.Field, dtype: Any) -> pa.Field:
    if type(dtype) in _WIDE:
        return fields.marked(field, type=_WIDE[type(dtype)])
    nested = [_with_marks(*pair) for pair in zip(fields.children(field.type), children(dtype), strict=False)]
    return field.with_type(fields.with_children(field.type, nested))


def _widened(dtype: Any, field: pa.Field) -> Any:
    if (name := fields.mark(field, "type")) in fields.WIDE_INTEGERS:
        return pl.UInt128() if name == "UHUGEINT" else pl.Int128()
    nested = [_widened(*pair) for pair in zip(children(dtype), fields.children(field.type), strict=False)]
    return with_children(dtype, nested) if nested else dtype


def scans_exactly(schema: pa.Schema) -> bool:
    """Whether `restore` can make polars' own scan of the stored types right."""
    has_intervals = any(types.is_interval(part.type) for field in schema for part in fields.walk(field))
    return not has_intervals and len(set(schema.names)) == len(schema) and bool(fields.visible(schema))


def needs_restoring(schema: pa.Schema) -> bool:
    parts = (part for field in schema for part in fields.walk(field))
    return any(fields.mark(part, "hidden") or fields.mark(part, "type") in fields.WIDE_INTEGERS for part in parts)


def check(table: Incoming) -> pa.Schema:
    """Refuse what polars cannot hold, and return the schema that it gets."""
    limits.refuse_infinity(table)
    schema = fields.select(limits.with_durations(table), fields.visible(table.schema))
    limits.refuse_clashing_names(schema, str)
    limits.refuse_types(schema, lambda field: types.is_interval(field.type) or types.is_union(field.type))
    return schema


def restore(frame: pl.LazyFrame, schema: pa.Schema) -> pl.LazyFrame:
    """From a scan of the stored types, drop what is hidden and widen the integers."""
    if not needs_restoring(schema):
        return frame
    scanned = frame.collect_schema()
    hidden = [field.name for field in schema if fields.mark(field, "hidden")]
    wanted = {field.name: _widened(scanned[field.name], field) for field in schema if field.name not in hidden}
    return frame.drop(pl.selectors.by_name(hidden)).with_columns(
        pl.nth(position).cast(dtype) for position, (name, dtype) in enumerate(wanted.items()) if dtype != scanned[name]
    )


def read(table: Incoming) -> pl.DataFrame:
    schema = check(table)
    return _import(table.read(fields.visible(table.schema), stored_schema(schema)), schema)


def stream(table: Incoming) -> pl.LazyFrame:
    """A lazy frame that reads, in batches, the columns that a query needs."""
    schema = check(table)
    visible = fields.visible(table.schema)
    if not visible:
        return read(table).lazy()

    def source(names: list[str] | None, keep: pl.Expr | None, limit: int | None, _: object) -> Iterator[pl.DataFrame]:
        chosen = [i for i, name in enumerate(schema.names) if not names or name in names]
        wanted = fields.select(schema, chosen)
        for piece in table.stream([visible[i] for i in chosen], stored_schema(wanted)):
            frame = _import(piece if limit is None else piece.slice(0, limit), wanted)
            frame = frame if keep is None else frame.filter(keep)
            yield frame.select(frame.get_column(name) for name in names) if names else frame
            if limit is not None and (limit := limit - len(piece)) <= 0:
                return

    return register_io_source(source, schema=dtypes(schema))


def dtypes(schema: pa.Schema) -> pl.Schema:
    return _import(pa.Table.from_batches([], stored_schema(schema)), schema).schema


def _import(table: pa.Table, schema: pa.Schema) -> pl.DataFrame:
    if not table.num_columns:
        return pl.DataFrame(height=table.num_rows)
    # polars would make up a name in place of an empty one.
    numbered = table.rename_columns([str(position) for position in range(table.num_columns)])
    frame = cast(pl.DataFrame, pl.from_arrow(numbered, rechunk=False))
    frame.columns = schema.names
    return restore(frame.lazy(), schema).collect() if needs_restoring(schema) else frame


def unite(frames: Sequence[pl.LazyFrame], schema: pa.Schema) -> pl.LazyFrame:
    """Frames one after another, each with all of the schema's columns."""
    wanted = dtypes(schema)

    def widen(frame: pl.LazyFrame) -> pl.LazyFrame:
        own = {name: position for position, name in enumerate(frame.collect_schema())}
        return frame.select(
            (pl.nth(own[name]).cast(dtype) if name in own else pl.repeat(None, pl.len(), dtype=dtype)).alias(name)
            for name, dtype in wanted.items()
        )

    return pl.concat(map(widen, frames))
