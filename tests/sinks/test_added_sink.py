"""A kind of sink that says only how to write gets templates, ranks, locks and scratch runs from the shared code."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import polars as pl
import pytest
from jinja2 import Environment

from airflow_provider_barca import BarcaError, barca_task, sink
from airflow_provider_barca.sinks.declaration import attach
from airflow_provider_barca.sinks.export import SCRATCH_EXPORTS, export, export_all
from airflow_provider_barca.sinks.hive import HiveSink
from tests.local_airflow import day
from tests.sinks.sqlite_sink import SqliteSink

pytestmark = pytest.mark.in_memory


@pytest.fixture
def database(tmp_path):
    return str(tmp_path / "shop.db")


def rows(database):
    with closing(sqlite3.connect(database)) as connection:
        return sorted(connection.execute("SELECT * FROM orders"))


def write(folder, database, n, **label):
    export(SqliteSink(database, "orders"), database, folder.stored(pl.DataFrame({"n": [n]}), **label), folder.records)


def test_it_is_checked_as_it_is_declared():
    with pytest.raises(BarcaError, match=r"The sink 'a\.db' takes a plain name"):
        SqliteSink("a.db", "a b")


def test_it_stacks_with_other_sinks_and_is_emptied_with_them(local, tmp_path):
    numbers = [1, 2]
    with local.dag() as dag:

        @barca_task
        def listed():
            return numbers

        @barca_task(partition_on="ds")
        @attach(SqliteSink(f"{tmp_path}/{{{{ dag.dag_id }}}}.db", "orders"))
        @sink(f"{tmp_path}/hive/")
        def orders(n):
            return pl.DataFrame({"n": [n]})

        orders.expand(n=listed())
    database = tmp_path / f"{dag.dag_id}.db"
    numbers[:] = [1]
    for number in (1, 2):
        local.run(dag, logical_date=day(number)).succeeded()
    assert rows(database) == [("ds=2024-01-01", 1), ("ds=2024-01-02", 1)]
    numbers.clear()
    local.run(dag, logical_date=day(2))
    assert rows(database) == [("ds=2024-01-01", 1)]
    assert [path.parent.name for path in tmp_path.glob("hive/*/*.parquet")] == ["ds=2024-01-01"]


def test_each_partition_keeps_its_highest_rank(folder, database):
    write(folder, database, 2, on={"store": "north"}, day=2)
    write(folder, database, 1, on={"store": "north"}, day=1)
    write(folder, database, 1, on={"store": "south"}, day=1)
    write(folder, database, 3, on={"store": "south"}, day=3)
    assert rows(database) == [("store=north", 2), ("store=south", 3)]


def test_a_slow_older_run_does_not_land_on_a_newer_one(folder, database, monkeypatch):
    has_begun = threading.Event()
    newer_is_done = threading.Event()
    own_write = SqliteSink.write

    def slow_write(*args):
        if not has_begun.is_set():
            has_begun.set()
            newer_is_done.wait(1)
        own_write(*args)

    monkeypatch.setattr(SqliteSink, "write", slow_write)
    with ThreadPoolExecutor(1) as pool:
        older = pool.submit(write, folder, database, 1, day=1)
        assert has_begun.wait(60)
        write(folder, database, 2, day=2)
        newer_is_done.set()
        older.result()
    assert rows(database) == [("", 2)]


def test_a_scratch_run_leaves_the_real_target_alone(folder, database, tmp_path):
    token = SCRATCH_EXPORTS.set(str(tmp_path / "scratch"))
    try:
        export_all([SqliteSink(database, "orders")], {None: folder.stored(pl.DataFrame({"n": [1]}))}, {}, Environment())
    finally:
        SCRATCH_EXPORTS.reset(token)
    assert rows(f"{tmp_path}/scratch{database}") == [("", 1)]
    assert not (tmp_path / "shop.db").exists()


def test_the_text_that_stored_records_hash_stays_the_same():
    assert repr(HiveSink("out/", partition_by=("k",))) == (
        "Sink(path='out/', serializer=None, partition_by=('k',), rows_per_file=None, replace=None, formulas=None)"
    )
