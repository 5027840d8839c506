"""DuckDB's own scan of stored parquet files. It needs no other library."""

from __future__ import annotations

import glob
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb

from airflow_provider_barca.formats.duckdb_session import duckdb_connection, quote_name, quote_text
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.source import Source


def scan(
    sources: Sequence[Source],
    names: Sequence[str],
    constants: Mapping[str, Sequence[Any]],
    columns: Sequence[str] = ("*",),
) -> duckdb.DuckDBPyRelation:
    """
    One scan of files that share the columns `names`, giving the SQL expressions `columns`.

    `constants` are columns to add, with a value for each file.
    """
    for name in constants:
        if clashing := [other for other in [*names, *constants] if other != name and other.lower() == name.lower()]:
            raise InexactError(f"it cannot tell apart the dimension {name!r} and the column {clashing[0]!r}")
    if constants and len(sources) > 1 and "file_index" in map(str.lower, names):  # which hides DuckDB's own
        each = [{name: [values[i]] for name, values in constants.items()} for i in range(len(sources))]
        return union_all([scan([source], names, own, columns) for source, own in zip(sources, each, strict=True)])
    connection = duckdb_connection()
    paths = ", ".join(quote_text(glob.escape(source.duckdb_path(connection))) for source in sources)
    selected = [*columns, *(f"{_for_each_file(values)} AS {quote_name(name)}" for name, values in constants.items())]
    # A file's least and greatest values leave out NaN, which DuckDB counts as greater than any number.
    options = "hive_partitioning = false, can_have_nan = true"
    return connection.sql(f"SELECT {', '.join(selected)} FROM read_parquet([{paths}], {options})")


def with_hugeints(schema: Sequence[tuple[str, str]]) -> list[str]:
    """SQL for all columns of a file that holds its 128-bit integers as decimals."""
    wide = [quote_name(name) for name, kind in schema if kind == "int128"]
    return [f"* REPLACE ({', '.join(f'CAST({name} AS HUGEINT) AS {name}' for name in wide)})" if wide else "*"]


def _for_each_file(values: Sequence[Any]) -> str:
    kind = {str: "VARCHAR", bool: "BOOLEAN", int: "BIGINT"}[type(values[0])]
    literals = [quote_text(value) if isinstance(value, str) else str(value) for value in values]
    if len(set(literals)) == 1:
        return f"CAST({literals[0]} AS {kind})"
    return f"CAST([{', '.join(literals)}] AS {kind}[])[file_index::BIGINT + 1]"


def union_all(relations: Sequence[duckdb.DuckDBPyRelation]) -> duckdb.DuckDBPyRelation:
    """As a balanced tree, because DuckDB limits the depth of a query."""
    if len(relations) == 1:
        return relations[0]
    half = len(relations) // 2
    return union_all(relations[:half]).union(union_all(relations[half:]))
