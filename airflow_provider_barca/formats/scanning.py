"""Whether polars and DuckDB can be left to scan a parquet file themselves. Neither is imported to find out."""

from __future__ import annotations

import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.formats.arrow import fields, limits
from airflow_provider_barca.formats.libraries import duckdb_types
from airflow_provider_barca.formats.parquet.reader import ParquetTable


def identity(table: ParquetTable) -> bytes:
    """Equal for files that a lazy reader treats alike. What only pandas uses, such as a range index, is left out."""

    def for_engines(field: pa.Field) -> pa.Field:
        is_ordered = types.is_dictionary(field.type) and field.type.ordered
        names = ("type", "hidden", "categories") if is_ordered else ("type", "hidden")
        return fields.marked(fields.unmarked(field), **{n: mark for n in names if (mark := fields.mark(field, n))})

    schema = fields.rewrite_schema(table.schema, for_engines).remove_metadata()
    facts = fields.mark(table.schema, "writer"), limits.endless_column(table), table.has_stored_types
    return schema.serialize().to_pybytes() + repr(facts).encode()


def direct_engines(table: ParquetTable) -> list[str]:
    """The engines whose plain scan is sure to give the right table, so that reading it need not import pyarrow."""
    parts = [part for field in table.schema for part in fields.walk(field)]
    name_sets = [table.schema.names, *(part.type.names for part in parts if types.is_struct(part.type))]
    if (
        any(len({name.lower() for name in names} - {""}) < max(len(names), 1) for names in name_sets)
        or any(
            fields.mark(part, "hidden") or fields.mark(part, "type") or types.is_interval(part.type) for part in parts
        )
        or any(types.is_decimal(part.type) and part.type.precision - min(part.type.scale, 0) > 38 for part in parts)
        or limits.endless_column(table) is not None
    ):
        return []
    has_zoned_nanoseconds = any(duckdb_types.is_zoned_in_nanoseconds(part) for part in parts)
    has_extensions = any(b"ARROW:extension:name" in (part.metadata or ()) for part in parts)
    needs_help = has_zoned_nanoseconds or has_extensions or any(map(duckdb_types.needs_cast, table.schema))
    return ["polars"] if needs_help else ["polars", "duckdb"]
