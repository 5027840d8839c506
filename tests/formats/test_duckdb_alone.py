"""Whichever way a relation is written, every reader gets the same from it."""

import subprocess
import sys
from types import SimpleNamespace

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

from airflow_provider_barca import formats
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import TableType
from airflow_provider_barca.formats.libraries import duckdb_alone
from tests.formats.catalogue import CASES
from tests.formats.compare import assert_identical, columns, read

PLAIN = [case for case in CASES if case.writer == "duckdb" and duckdb_alone.plain_columns(case.make())]


@pytest.fixture
def alone(store, monkeypatch):
    def alone(relation):
        with monkeypatch.context() as patch:
            patch.setattr(duckdb_alone, "is_worth_it", lambda _: True)
            return store(relation)

    return alone


@pytest.mark.parametrize("rows", [0, 9])
@pytest.mark.parametrize("case", [case for case in PLAIN if not case.refused_by], ids=lambda case: case.name)
def test_the_same_as_through_arrow(store, alone, case, rows):
    relation = case.make().limit(rows).project("""x, x AS "it's ""é""\"""")
    own, usual = alone(relation), store(relation)
    assert "DuckDB" in pq.read_metadata(own.source.location).created_by
    assert (own.content.rows, own.content.schema) == (usual.content.rows, usual.content.schema)
    for reader in TableType:
        assert_identical(read(own, reader), read(usual, reader))
        both = [formats.read_parts([usual, second], reader) for second in (own, usual)]
        assert columns(both[0]) == columns(both[1])


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
@pytest.mark.parametrize("endless", ["infinity", "-infinity"])
def test_infinity_is_for_duckdb_only(alone, kind, endless):
    relation = duckdb.sql(f"SELECT unnest(['2024-01-01', '{endless}', NULL])::{kind} AS x")
    part = alone(relation)
    assert read(part).project("x::TEXT").fetchall() == relation.project("x::TEXT").fetchall()
    for reader in set(TableType) - {TableType.DUCKDB}:
        with pytest.raises(BarcaError, match="'x' holds an infinite"):
            read(part, reader)


def test_too_many_digits(alone):
    with pytest.raises(BarcaError, match="column 'b' holds an integer of more than 38 digits"):
        alone(duckdb.sql(f"SELECT 1::HUGEINT AS a, -{10**38}::HUGEINT AS b"))


@pytest.mark.parametrize("may_use_files", [True, False])
def test_a_connection_of_the_user_is_left_as_it_was(alone, may_use_files):
    connection = duckdb.connect(config={"enable_external_access": may_use_files})
    connection.execute("CREATE TABLE t AS SELECT 7 AS x")
    assert read(alone(connection.table("t"))).fetchall() == [(7,)]
    assert connection.sql("SHOW TABLES").fetchall() == [("t",)]


@pytest.mark.parametrize(("rows", "imported"), [(1000, "False"), (2_000_000, "True")])
def test_only_a_long_query_imports_pyarrow(tmp_path, rows, imported):
    script = f"""
import duckdb, pathlib, sys
from airflow_provider_barca import formats
path = pathlib.Path(sys.argv[1])
content = formats.write(duckdb.sql("SELECT range % 2 AS a, sum(range) AS b FROM range({rows}) GROUP BY 1"), path)
assert formats.read(formats.source.LocalSource(path), content).types == ["BIGINT", "HUGEINT"]
print("pyarrow" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a[0]"], text=True).strip() == imported


# Not the default connection, which `airflow barca sql` keeps from seeing variables.
OWN = duckdb.connect()
OWN.create_function("twice", lambda x: 2 * x, ["BIGINT"], "BIGINT")


def from_a_variable():
    earlier = OWN.sql("SELECT range AS x FROM range(5)")  # noqa: F841
    return OWN.sql("FROM earlier WHERE x > 1")


def from_polars():
    frame = pl.DataFrame({"x": [3, 1, 2]})  # noqa: F841
    return OWN.sql("FROM frame")


QUERIES = {
    "a variable": from_a_variable,
    "polars": from_polars,
    "a function": lambda: OWN.sql("SELECT twice(range) AS x FROM range(3)"),
    "order": lambda: duckdb.sql("SELECT range AS x FROM range(300000) ORDER BY hash(x)"),
    "methods": lambda: duckdb.sql("FROM range(9) t(x)").filter("x > 2").order("x DESC").limit(4).project("x, x * 2"),
    "parameters": lambda: duckdb.sql("SELECT ? AS x", params=["it's"]),
    "pivot": lambda: duckdb.sql("PIVOT (VALUES ('a', 1), ('b', 2)) t(k, v) ON k USING max(v)"),
    "describe": lambda: duckdb.sql("DESCRIBE SELECT 1 AS x"),
    "summarize": lambda: duckdb.sql("SUMMARIZE SELECT 1 AS x"),
    "pragma": lambda: duckdb.sql("PRAGMA version"),
    "values": lambda: duckdb.values([1, "a"]),
}


@pytest.mark.parametrize("query", QUERIES)
def test_any_kind_of_relation(store, monkeypatch, query):
    relation = QUERIES[query]()
    monkeypatch.setattr(duckdb_alone, "sys", SimpleNamespace(modules={}))
    part = store(relation)
    assert "DuckDB" in pq.read_metadata(part.source.location).created_by
    assert (read(part).columns, read(part).fetchall()) == (relation.columns, relation.fetchall())


def test_the_query_runs_once(store, monkeypatch):
    connection = duckdb.connect()
    connection.execute("CREATE SEQUENCE runs")
    monkeypatch.setattr(duckdb_alone, "sys", SimpleNamespace(modules={}))
    assert read(store(connection.sql("SELECT nextval('runs') AS x"))).fetchall() == [(1,)]
    assert connection.sql("SELECT nextval('runs')").fetchall() == [(2,)]
