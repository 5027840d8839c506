"""Stored tables, one or many, as any of the five readers' types."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import pickle
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.model import TABLE_FORMATS, Content, Part, TableType, constants, scan_key
from airflow_provider_barca.formats.source import Source

if TYPE_CHECKING:
    import pyarrow as pa

_FOREIGN = Content("parquet", TableType.ARROW.value)
_ENGINES = {TableType.POLARS: "polars", TableType.POLARS_LAZY: "polars", TableType.DUCKDB: "duckdb"}


def read_parts(parts: Sequence[Part], reader: TableType) -> Any:
    """Tables as one, united by column name, with their dimensions as columns. A lazy reader gets a lazy scan."""
    if not parts:
        raise BarcaError("There are no tables to read. Annotate the parameter as a list, which may be empty.")
    for part in parts:
        if part.content.table_type is None:
            raise BarcaError(
                f"{part.source.location} holds {part.content.format}, not a table, so it cannot be read as a "
                f"{reader.value}. Annotate the parameter as a list."
            )
    with _reading(parts[0].source.location + (f" and {len(parts) - 1} more" if parts[1:] else ""), reader):
        if any(part.content.format == "pickle" for part in parts):
            return _read_pickled(parts, reader)
        if _can_scan_directly(parts, reader):
            return _scan_directly(parts, reader)
        from airflow_provider_barca.formats import table_routes

        return table_routes.read(parts, reader)


def read_foreign(
    sources: Sequence[Source], reader: TableType, dimensions: Sequence[Mapping[str, Any]] | None = None
) -> Any:
    """`read_parts`, for parquet files that barca did not write."""
    pairs = zip(sources, dimensions or [{}] * len(sources), strict=True)
    return read_parts([Part(source, _FOREIGN, own) for source, own in pairs], reader)


def from_arrow(table: pa.Table, reader: TableType) -> Any:
    """An Arrow table as `reader`'s type, just as if it had been stored and read."""
    if reader is TableType.ARROW:
        return table
    from airflow_provider_barca.formats import table_routes

    with _reading("The table", reader):
        return table_routes.from_memory(table, reader)


def to_batches(source: Source, content: Content) -> pa.RecordBatchReader:
    """A stored table as a stream of bounded memory, with the columns that readers other than pandas see."""
    if content.format not in TABLE_FORMATS:
        raise BarcaError(f"{source.location} is stored as {content.format}, so it cannot be read as rows and columns.")
    from airflow_provider_barca.formats import table_routes
    from airflow_provider_barca.formats.libraries import pyarrow

    with _reading(source.location, TableType.ARROW):
        return pyarrow.batches(table_routes.open_table(Part(source, content), eager=False))


@contextmanager
def _reading(what: str, reader: TableType) -> Iterator[None]:
    try:
        yield
    except InexactError as error:
        raise BarcaError(
            f"{what} cannot be read exactly as a {reader.value}: {error}. "
            "Rename or cast the column where the table is made, or annotate the parameter with the type that made it."
        ) from error


def _can_scan_directly(parts: Sequence[Part], reader: TableType) -> bool:
    first = parts[0]
    if _ENGINES.get(reader) not in first.content.details.get("direct", ()):
        return False
    if first.content.format == "arrow" and not reader.is_lazy:
        return False  # polars would copy the file, and pyarrow maps it
    key = scan_key(first)
    return all(part.content.details == first.content.details and scan_key(part) == key for part in parts[1:])


def _scan_directly(parts: Sequence[Part], reader: TableType) -> Any:
    sources = [part.source for part in parts]
    content = parts[0].content
    names = [name for name, _ in content.schema or ()]
    if reader is TableType.DUCKDB:
        from airflow_provider_barca.formats.libraries import duckdb

        return duckdb.scan(sources, names, constants(parts, names), duckdb.with_hugeints(content.schema or ()))
    from airflow_provider_barca.formats.libraries import polars

    frame = polars.scan(sources, content.format, constants(parts, names), eager=not reader.is_lazy)
    return frame if reader.is_lazy else frame.collect()


def _read_pickled(parts: Sequence[Part], reader: TableType) -> Any:
    part = next(part for part in parts if part.content.format == "pickle")
    returned = part.content.returned
    added = constants([part], [name for name, _ in part.content.schema or ()])
    preface = f"{part.source.location} is a {returned} that is stored as a pickle, so it cannot be"
    remedy = "The upstream step's log names the column that parquet cannot hold: convert it there, or annotate"
    if returned.split(".")[0] != reader.value.split(".")[0]:
        raise BarcaError(f"{preface} read as a {reader.value}. {remedy} the parameter as {returned}.")
    if len(parts) > 1 or (added and reader is not TableType.PANDAS):
        raise BarcaError(f"{preface} united with other tables or dimensions. {remedy} the parameter as a list.")
    value = pickle.load(part.source)
    if reader is TableType.DUCKDB:
        return from_arrow(value, reader)
    for name, (constant,) in added.items():
        value[name] = constant
    return value.lazy() if reader is TableType.POLARS_LAZY else value
