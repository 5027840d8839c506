"""`airflow barca sql`"""

from __future__ import annotations

import json
import re
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa

from airflow_provider_barca.cli.console import command, print_table, wants_json
from airflow_provider_barca.cli.values import print_rows, rows_in
from airflow_provider_barca.datasets.lookup import find_results
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import TableType, duckdb_connection
from airflow_provider_barca.formats.duckdb_session import quote_name
from airflow_provider_barca.store.artifact import parts_of
from airflow_provider_barca.store.batch import Batch
from airflow_provider_barca.store.preview import cell_text

_SHOWN_ROWS = 100
_CELL_WIDTH = 60
_PART = rb'(?:"(?:[^"]|"")+"|[\w$\x80-\xff]+)'
_DOTTED_NAME = re.compile(_PART + rb"(?:\s*\.\s*" + _PART + rb")*")
_DESCRIBING = rb"\b(?i:describe|desc|show|summarize|table)\s+"
# Through Arrow, these come as raw bytes or counts, or lose their sign or offset. The type may be nested.
# A TIME would turn 24:00:00 into 00:00:00.
_NOT_IN_ARROW = re.compile(r"\b(UHUGEINT|BIT|BIGNUM|VARINT|VARIANT|INTERVAL|TIME WITH TIME ZONE)($|[,)\[])|^TIME$")


@command
def run(args: Namespace) -> None:
    connection = duckdb_connection()
    connection.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")
    try:
        relation = _readable(connection.sql(_over_views(args.query, connection)))
        if wants_json(args):
            print_rows(_rows(relation))
        else:
            _show(relation)
    except (duckdb.Error, OSError) as error:  # A fault in mid-stream comes through Arrow, as an OSError.
        if isinstance(error, BrokenPipeError):
            raise
        raise BarcaError(" ".join(str(error).partition("\nLINE ")[0].split())) from error


def _over_views(query: str, connection: duckdb.DuckDBPyConnection) -> str:
    """Rewrite the query with a view in place of each Dataset that it names. No other Dataset is opened."""
    text = query.encode()
    views: dict[str, str] = {}
    for start in sorted(_table_positions(query, connection), reverse=True):
        if found := _DOTTED_NAME.match(text, start):  # A file's path in single quotes is left to DuckDB.
            parts = [part.decode().strip('"').replace('""', '"') for part in re.findall(_PART, found[0])]
            if (name := ".".join(parts)) not in views:
                views[name] = _create_view(name, f"barca_{len(views)}", parts[-1], connection)
            text = text[:start] + views[name].encode() + text[found.end() :]
    return text.decode()


def _table_positions(query: str, connection: duckdb.DuckDBPyConnection) -> set[int]:
    """Find the byte at which each table's name starts, with DuckDB's own parser."""
    ((tree,),) = connection.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    parsed = json.loads(tree)
    if parsed["error"] and parsed["error_type"] == "parser":
        raise BarcaError(f"The query has a {parsed['error_message']}. Put a name with odd characters in double quotes.")
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise BarcaError("sql runs one query: a SELECT, DESCRIBE, SUMMARIZE, or a PIVOT that lists its values with IN.")
    positions = set()
    text = query.encode()
    for table in _tables_in(parsed, frozenset()):
        if table["query_location"] < len(text):
            positions.add(table["query_location"])
        else:  # The parser keeps no place for a name that follows one of these words.
            last = re.escape(table["table_name"].encode())
            its_name = rb'(?=(?:%b\s*\.\s*)*"?%b(?!\w))' % (_PART, last)
            positions |= {found.end() for found in re.finditer(_DESCRIBING + its_name, text)}
    return positions


def _tables_in(node: Any, own_names: frozenset[str]) -> Iterator[dict[str, Any]]:
    """Find the tables that `node` reads, except `own_names`, which the WITH clauses around it define."""
    if isinstance(node, list):
        for child in node:
            yield from _tables_in(child, own_names)
    elif isinstance(node, dict):
        if node.get("type") == "BASE_TABLE" and (node["schema_name"] or node["table_name"].lower() not in own_names):
            yield node
        if node.get("type") == "SHOW_REF" and not node["query"]:
            raise BarcaError("sql opens only the Datasets that a query names. List them with `airflow barca status`.")
        if node.get("type") == "RECURSIVE_CTE_NODE":
            own_names |= {node["cte_name"].lower()}
        for definition in node.get("cte_map", {}).get("map", ()):
            yield from _tables_in(definition["value"], own_names)
            own_names |= {definition["key"].lower()}
        yield from _tables_in([child for key, child in node.items() if key != "cte_map"], own_names)


def _create_view(name: str, schema: str, alias: str, connection: duckdb.DuckDBPyConnection) -> str:
    # A schema of its own lets the view keep the last part of its name, by which columns are qualified.
    if not (artifacts := Batch.of(parts_of(find_results(name)))):
        raise BarcaError(f"{name} is empty, because its step mapped over nothing. So it has no columns to query.")
    if odd := next((artifact for artifact in artifacts if not artifact.table_type), None):
        raise BarcaError(f"{odd.dataset} is not a table but {odd.format}. Read it with `airflow barca get`.")
    connection.register(f"{schema}_scan", artifacts[0].store.load_table(artifacts, TableType.DUCKDB))
    view = f"{schema}.{quote_name(alias)}"
    connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; CREATE OR REPLACE VIEW {view} AS FROM {schema}_scan")
    return view


def _readable(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    relation = relation.project("*")  # This tells apart the columns that share a name.
    columns = zip(map(quote_name, relation.columns), map(str, relation.types), strict=True)
    casts = [f"{name}::VARCHAR AS {name}" for name, kind in columns if _NOT_IN_ARROW.search(kind)]
    return relation.project(f"* REPLACE ({', '.join(casts)})") if casts else relation


def _rows(relation: duckdb.DuckDBPyRelation) -> Iterator[dict[str, Any]]:
    # A sum of integers is a HUGEINT, which Arrow holds as a decimal.
    wide = [name for name, kind in zip(relation.columns, relation.types, strict=True) if str(kind) == "HUGEINT"]
    for batch in pa.RecordBatchReader.from_stream(relation):
        for row in rows_in(batch):
            yield row | {name: int(row[name]) for name in wide if row[name] is not None}


def _show(relation: duckdb.DuckDBPyRelation) -> None:
    table = pa.RecordBatchReader.from_stream(relation.limit(_SHOWN_ROWS + 1)).read_all()
    columns = ([cell_text(cell, _CELL_WIDTH) for cell in column[:_SHOWN_ROWS]] for column in table.columns)
    print_table(table.column_names, zip(*columns, strict=True))
    if len(table) > _SHOWN_ROWS:
        print(f"These are the first {_SHOWN_ROWS} rows. --json, or a pipe, gives them all.")
