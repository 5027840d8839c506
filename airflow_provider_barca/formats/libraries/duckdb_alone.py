"""
A quick query's result through DuckDB's own parquet writer, which saves importing pyarrow.

In a fresh task, storing 1,000 rows takes 100 ms of CPU time this way, and 275 ms through pyarrow.

That writer rounds 128-bit integers and intervals, and its memory grows with the result. So it gets only flat tables of
plain types that are expected to be small.
"""

from __future__ import annotations

import glob
import json
import re
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.duckdb_session import quote_name, quote_text
from airflow_provider_barca.formats.model import HUGEINTS_KEY

_MAX_ROWS = 1_000_000
_TOO_LONG = "barca: too many digits in column number"
_ROWS_AND_INFINITY = """
    SELECT coalesce(sum(row_group_num_rows) FILTER (column_id = 0), 0),
        count(*) FILTER (type LIKE 'INT%' AND concat(stats_min_value, stats_max_value) LIKE '%infinity%') > 0
    FROM parquet_metadata({file})
"""
_NAMES = {
    "BOOLEAN": "bool",
    "TINYINT": "int8",
    "SMALLINT": "int16",
    "INTEGER": "int32",
    "BIGINT": "int64",
    "HUGEINT": "int128",
    "UTINYINT": "uint8",
    "USMALLINT": "uint16",
    "UINTEGER": "uint32",
    "UBIGINT": "uint64",
    "FLOAT": "float32",
    "DOUBLE": "float64",
    "VARCHAR": "string",
    "BLOB": "binary",
    "DATE": "date",
    "TIMESTAMP": "timestamp[us]",
    "TIMESTAMP WITH TIME ZONE": "timestamp[us, tz=UTC]",
}


def is_worth_it(relation: duckdb.DuckDBPyRelation) -> bool:
    if "pyarrow" in sys.modules:
        return False
    estimates = re.findall(r"~([\d,]+) row", relation.explain())
    return all(int(rows.replace(",", "")) <= _MAX_ROWS for rows in estimates)


def plain_columns(relation: duckdb.DuckDBPyRelation) -> tuple[tuple[str, str], ...] | None:
    """Each name, and its type in the words of `arrow.fields.describe`. None unless the writer keeps them all."""
    names = relation.columns
    kinds = [
        str(kind).lower().replace(",", ", ") if kind.id == "decimal" else _NAMES.get(str(kind), "")
        for kind in relation.types
    ]
    is_plain = all(kinds) and len({name.lower() for name in names if name and "\0" not in name}) == len(names)
    return tuple(zip(names, kinds, strict=True)) if is_plain else None


def write(relation: duckdb.DuckDBPyRelation, columns: tuple[tuple[str, str], ...], path: Path) -> tuple[int, bool]:
    """Return the number of rows, and whether a date or time is infinite."""
    view = f"barca_{uuid.uuid4().hex}"
    wide = [name for name, kind in columns if kind == "int128"]
    selected = [
        _as_decimal(number, name) if name in wide else quote_name(name) for number, (name, _) in enumerate(columns)
    ]
    marks = f"{{{quote_text(HUGEINTS_KEY)}: decode(from_hex('{json.dumps(wide).encode().hex()}'))}}"
    options = f"FORMAT parquet, COMPRESSION snappy, USE_TMP_FILE false, KV_METADATA {marks}"
    try:
        # Only `query` runs a statement on the relation's own connection.
        relation.query(view, f"COPY (SELECT {', '.join(selected)} FROM {view}) TO {quote_text(str(path))} ({options})")
        written: Any = relation.query(view, _ROWS_AND_INFINITY.format(file=quote_text(glob.escape(str(path)))))
        return written.fetchall()[0]
    except duckdb.InvalidInputException as error:
        if found := re.search(rf"{_TOO_LONG} (\d+)", str(error)):
            raise BarcaError(
                f"The result cannot be stored as parquet: column {columns[int(found[1])][0]!r} holds an integer of "
                "more than 38 digits. Cast it, to text for example."
            ) from None
        raise
    finally:
        with suppress(duckdb.Error):  # After a failure in a transaction, the first error is the one to show.
            relation.query(view, f"DROP VIEW {view}")


def _as_decimal(number: int, name: str) -> str:
    column = quote_name(name)
    limit = f"'{10**38 - 1}'::HUGEINT"
    refusal = f"error('{_TOO_LONG} {number}')"
    checked = f"CASE WHEN {column} NOT BETWEEN -{limit} AND {limit} THEN {refusal} ELSE {column} END"
    return f"CAST({checked} AS DECIMAL(38, 0)) AS {column}"
