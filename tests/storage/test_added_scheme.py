"""A scheme that another package adds, through its entry point."""

from importlib import metadata
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest

from airflow_provider_barca import FileDrop, barca_task, get, sink
from airflow_provider_barca.errors import StoreRefusedError
from airflow_provider_barca.gc.leftovers import find_leftovers
from airflow_provider_barca.storage import schemes
from airflow_provider_barca.storage.schemes import open_object_store
from tests.watchers.driving import watching
from tests.watchers.fixtures import no_pauses, start  # noqa: F401


@pytest.fixture
def install(tmp_path, monkeypatch):
    def make(package, entry_point):
        (folder := tmp_path / "site" / f"{package}-1.dist-info").mkdir(parents=True)
        (folder / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(f"[{schemes.GROUP}]\n{entry_point}\n")
        monkeypatch.syspath_prepend(folder.parent)

    monkeypatch.syspath_prepend(Path(__file__).parent)
    yield make
    schemes._load.cache_clear()


@pytest.fixture
def shelf(install, local, tmp_path, monkeypatch):
    install("barca_shelf", "shelf = shelf_scheme:Shelf")
    url = f"shelf://{tmp_path}/shelf.db"
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", f"{url}/store")
    return url


def test_it_serves_as_store_drop_and_sink(shelf, local, start, tmp_path):  # noqa: F811
    objects = open_object_store(shelf)
    objects.put("in/north.csv", b"kind,n\na,1\nb,2\n")
    drop = FileDrop(f"{shelf}/in/{{store}}.csv", name="shelved")
    with local.dag(schedule=[drop]) as dag:

        @barca_task
        @sink(f"{shelf}/out/{{{{ store }}}}.csv")
        @sink(f"{shelf}/out/hive/", partition_by="kind")
        def orders(rows: pd.DataFrame):
            return rows

        @barca_task
        def total(lazy: pl.LazyFrame, relation: duckdb.DuckDBPyRelation):
            return [lazy.collect()["n"].sum(), relation.sum("n").fetchall()[0][0]]

        rows = orders(drop)
        total(rows, rows)
    with watching(drop) as events:
        announced = events.take(1)
    start(dag, *announced).succeeded()

    assert get(f"{dag.dag_id}.total", partition={"store": "north"}) == [3, 3]
    assert objects.get("out/north.csv") == b'"kind","n"\n"a",1\n"b",2\n'
    assert pl.read_parquet(objects.get("out/hive/store=north/kind=b/part-0.parquet")).rows() == [(2,)]
    assert objects.folders("") == ["in", "out", "store"]
    assert not (tmp_path / "store").exists()
    assert find_leftovers(open_object_store(f"{shelf}/store"), before=float("inf")) == []


def test_a_drop_takes_its_timing_from_the_scheme(shelf):
    timings = {}
    for root in (shelf, "s3://bucket", "/data"):
        arguments = FileDrop(f"{root}/*.csv", name="timed").definition
        timings[root] = arguments["poke_interval"], arguments["settle"]
    assert timings == {shelf: (0.05, 0), "s3://bucket": (5, 0), "/data": (1, 2)}


def test_built_in_schemes_look_for_no_entry_point(monkeypatch):
    schemes._load.cache_clear()
    open_object_store("s3://bucket")  # Its libraries may look for their own as they are imported.
    schemes._load.cache_clear()
    monkeypatch.delattr(metadata, "entry_points")
    assert [open_object_store(url).locate("a") for url in ("/data", "s3://bucket")] == ["/data/a", "s3://bucket/a"]


@pytest.mark.parametrize(
    ("targets", "cause"),
    [
        (["no_such_module:Shelf"], "No module named"),
        (["builtins:dict"], "not a subclass of Scheme"),
        (["shelf_scheme:Shelf"] * 2, "two packages"),
    ],
)
def test_a_broken_package_is_named(install, targets, cause):
    for number, target in enumerate(targets):
        install(f"broken{number}", f"shelf = {target}")
    with pytest.raises(StoreRefusedError, match=f"the package broken0.*{cause}") as caught:
        open_object_store("shelf://hush@host")
    assert "hush" not in str(caught.value)
