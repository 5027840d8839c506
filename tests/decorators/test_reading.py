"""The value picks the format, and the parameter's annotation picks the reader."""

import decimal
import runpy
import sqlite3
import textwrap
import typing
from typing import Annotated, Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca import Artifact, BarcaError, File, barca_task, duckdb_connection, get
from airflow_provider_barca.execution.annotations import Annotations
from airflow_provider_barca.store.batch import Batch
from airflow_provider_barca.store.reading import read_as
from tests.stores import label

pytestmark = pytest.mark.in_memory

TABLE = pl.DataFrame({"n": [1, 2]})
READERS = [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.Table, duckdb.DuckDBPyRelation]


def test_every_table_type_reaches_every_reader(anywhere):
    makers = {
        "pandas": TABLE.to_pandas,
        "polars": TABLE.clone,
        "lazy": TABLE.lazy,
        "arrow": TABLE.to_arrow,
        "duckdb": lambda: duckdb.sql("select * from range(1, 3) t(n)"),
    }
    seen = []
    with anywhere.dag() as dag:

        @barca_task
        def take(a, b: pl.DataFrame, c: pl.LazyFrame, d: pa.Table, e: duckdb.DuckDBPyRelation, f: Artifact):
            assert [type(table) for table in (a, b, c, d, e)] == READERS
            a.loc[0, "n"] += 0
            sums = [a["n"].sum(), b["n"].sum(), c.sum().collect().item(), sum(d["n"].to_pylist())]
            seen.append((*sums, *duckdb.sql("select sum(n) from e").fetchall()[0], f.format, f.rows))

        for name, make in makers.items():
            take(*[barca_task(task_id=name)(lambda make=make: make())()] * 6)
    anywhere.run(dag).succeeded()

    assert seen == [(3, 3, 3, 3, 3, "parquet", 2)] * 5


def test_the_value_or_the_serializer_picks_the_format(local, tmp_path):
    (tmp_path / "report.pdf").write_bytes(b"%PDF")
    cases = {
        "json": ({"a": [np.int64(1), None]}, None),
        "pickle": ((1, decimal.Decimal(2)), None),
        "file": (File(tmp_path / "report.pdf"), None),
        "csv": (pl.DataFrame({"code": ["007"]}), "csv"),
        "arrow": (TABLE, "arrow"),
    }
    with local.dag() as dag:
        for name, (_, serializer) in cases.items():
            barca_task(task_id=name, serializer=serializer)(lambda name: cases[name][0])(name)
    local.run(dag).succeeded()
    artifacts = {name: get(f"{dag.dag_id}.{name}", Artifact) for name in cases}

    assert [artifact.format for artifact in artifacts.values()] == list(cases)
    assert artifacts["json"].load(pl.DataFrame) == {"a": [1, None]}
    assert artifacts["pickle"].load() == (1, decimal.Decimal(2))
    assert (artifacts["file"].load().name, artifacts["file"].load(bytes)) == ("report.pdf", b"%PDF")
    assert artifacts["csv"].load()["code"].tolist() == ["007"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sqlite3.connect(":memory:"), "(?i)return data"),
        (lambda: (n for n in [1]), "(?i)return data"),
        (lambda: {"a": TABLE.lazy()}, "outputs="),
    ],
)
def test_what_cannot_be_stored_fails_the_step_and_leaves_nothing(local, tmp_path, make, message):
    with local.dag() as dag:
        barca_task(task_id="make")(make)()
    outcome = local.run(dag)

    with pytest.raises(BarcaError, match=message):
        outcome.succeeded()
    assert outcome.events == [] and not [*tmp_path.glob("store/artifacts"), *tmp_path.glob("store/.scratch/*")]


def test_a_step_that_skips_stores_and_emits_nothing(local, tmp_path):
    with local.dag() as dag:

        @barca_task
        def skip():
            raise AirflowSkipException

        skip()
    outcome = local.run(dag)
    assert (outcome.states, outcome.events, list(tmp_path.glob("store/artifacts"))) == ({"skip": "skipped"}, [], [])


def test_an_underscore_parameter_only_orders_the_tasks(local):
    with local.dag() as dag:

        @barca_task
        def after(_table, _literal, *, _many):
            return [_table, _literal, _many]

        @barca_task
        def each(_n):
            return [_n]

        table, listed = barca_task(task_id="table")(lambda: TABLE)(), barca_task(task_id="listed")(lambda: [1, 2])()
        after(table, 5, _many=[table, listed]), each.expand(_n=listed)
    local.run(dag).succeeded()

    assert dag.get_task("after").upstream_task_ids == {"table", "listed"}
    assert (get(f"{dag.dag_id}.after"), get(f"{dag.dag_id}.each")) == ([None, 5, None], [[None], [None]])


def test_a_relation_input_is_a_view_that_hides_a_table_until_the_result_is_written(local):
    duckdb_connection().execute("create or replace table orders as select 99 as n")
    with local.dag() as dag:

        @barca_task
        def total(orders: duckdb.DuckDBPyRelation):
            return duckdb.sql("select sum(n)::int as total from orders")

        @barca_task
        def mixed(orders: duckdb.DuckDBPyRelation):
            return orders.join(duckdb.connect().sql("select 1 as n"), "n")

        table = barca_task(task_id="table")(lambda: TABLE)()
        total(table), mixed(table)
    outcome = local.run(dag)

    assert get(f"{dag.dag_id}.total")["total"].tolist() == [3]
    assert "barca: a task's relations belong to" in outcome.error
    assert duckdb.sql("from orders").fetchall() == [(99,)]
    duckdb.sql("drop table orders")


def test_a_step_that_takes_no_relation_downloads_no_extension_either(local):
    duckdb.set_default_connection(duckdb.connect())
    with local.dag() as dag:

        @barca_task
        def setting():
            return duckdb.sql("select current_setting('autoinstall_known_extensions')").fetchall()[0][0]

        setting()
    local.run(dag).succeeded()
    assert get(f"{dag.dag_id}.setting") is False


def test_a_step_passes_an_artifact_on_without_copying_it(local):
    with local.dag() as dag:

        @barca_task
        def alone(table: Artifact):
            return table

        @barca_task
        def nested(table: Artifact):
            return [table]

        table = barca_task(task_id="table")(lambda: TABLE)()
        alone(table), nested(table)

    assert "Return it alone, or declare `outputs=`" in local.run(dag).error
    assert get(f"{dag.dag_id}.alone", Artifact).key == get(f"{dag.dag_id}.table", Artifact).key


class Named(typing.TypedDict):
    table: pa.Table


def test_containers_and_optional_annotations(store):
    table, none = store.save(TABLE, label()), store.save(None, label())

    assert type(read_as(table, Annotated[pl.DataFrame | None, "note"])) is pl.DataFrame
    assert type(read_as(table, pd.DataFrame | pl.DataFrame)) is pl.DataFrame
    assert type(read_as(table, Any)) is pd.DataFrame
    assert read_as(none, pl.DataFrame | None) is None
    assert [type(each) for each in read_as(table, list[pa.Table])] == [pa.Table]
    assert type(read_as({"table": table}, Named)["table"]) is pa.Table
    assert type(read_as({"a": [table]}, dict[str, list[pl.LazyFrame]])["a"][0]) is pl.LazyFrame
    assert read_as([table, none, table], pl.DataFrame)["n"].to_list() == [1, 2, 1, 2]
    assert type(read_as(Batch([table]), None)) is pd.DataFrame


def test_a_datasets_lone_list_is_not_wrapped_in_another(store):
    names, record = Batch([store.save(["a"], label())]), Batch([store.save({"a": 1}, label())])

    assert [read_as(names, each) for each in (None, list, list[str], list[list[str]])] == [["a"]] * 3 + [[["a"]]]
    assert read_as(record, list[dict]) == [{"a": 1}]
    assert read_as(names, list[Artifact]) == names


def test_what_cannot_be_read_as_asked_is_an_error(store):
    table, text = store.save(TABLE, label()), store.save(pl.DataFrame({"n": ["a"]}), label())
    pickled = store.save(pd.DataFrame({"mixed": [1, "a"]}), label())

    assert read_as(pickled, None)["mixed"].tolist() == [1, "a"]
    for value, annotation, message in [
        (table, dict, "cannot be read as dict"),
        ([table, text], pl.DataFrame, "'n'"),
        ([table, store.save([1], label())], pl.DataFrame, "is not a stored table"),
        ([table, table], Artifact, r"list\[Artifact\]"),
        ({"a": table}, pl.DataFrame, r"result\[key\]"),
        ([], pl.DataFrame, "none was produced"),
        (pickled, pl.DataFrame, "pickle"),
    ]:
        with pytest.raises(BarcaError, match=message):
            read_as(value, annotation)


def test_annotations_resolve_however_their_names_were_imported(tmp_path):
    source = """
        from __future__ import annotations
        from typing import TYPE_CHECKING, Optional
        from airflow_provider_barca import barca_task
        if TYPE_CHECKING:
            import polars as bears
            import not_installed
            from pyarrow import Table as Frame

        def elsewhere():
            from pandas import DataFrame as Frame

        def make_dag():
            import duckdb
            Alias = duckdb.DuckDBPyRelation

            @barca_task
            def step(a: bears.LazyFrame, b: Optional["Frame"], c: list[Alias], d: not_installed.Thing, e): ...

            return step
    """
    path = tmp_path / "dag_file.py"
    path.write_text(textwrap.dedent(source))
    step = runpy.run_path(str(path))["make_dag"]()
    annotations = Annotations(step.function, step.kwargs["scope"])

    expected = [pl.LazyFrame, pa.Table | None, list[duckdb.DuckDBPyRelation], None]
    assert [annotations.of(name) for name in "abce"] == expected
    assert "not_installed" in repr(annotations.of("d"))
