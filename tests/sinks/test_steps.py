"""`@sink` on real steps."""

import json
import logging
import re
from pathlib import Path

import polars as pl
import pytest
from airflow.sdk import task

from airflow_provider_barca import BarcaDataset, BarcaError, File, barca_sensor, barca_task, get, sink
from airflow_provider_barca.sensors import BarcaFileSensor
from airflow_provider_barca.store.store import Store
from tests.local_airflow import day

pytestmark = pytest.mark.in_memory


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_stacked_sinks_export_one_run_of_the_query(local, out):
    calls = []
    with local.dag() as dag:

        @barca_task(partition_on=("region", "ds"))
        @sink(f"{out}/{{{{ region }}}}-{{{{ ds }}}}.csv")
        @sink(f"{out}/hive/", partition_by="kind")
        def orders(region):
            calls.append(region)
            return pl.LazyFrame({"kind": ["a", "b"], "n": [1, 2]})

        orders("eu")
    assert len(local.run(dag, logical_date=day(2)).succeeded().events) == len(calls) == 1
    folder = "hive/region=eu/ds=2024-01-02/"
    leaves = [f"{folder}kind={kind}/{name}" for kind in "ab" for name in ("_SUCCESS", "part-0.parquet")]
    assert files(out) == ["eu-2024-01-02.csv", f"{folder}_SUCCESS", *leaves]
    assert (out / "eu-2024-01-02.csv").read_text() == '"kind","n"\n"a",1\n"b",2\n'


def test_a_failed_sink_fails_the_step_after_the_others_and_nothing_counts(local, out):
    with local.dag() as dag:

        @barca_task
        @sink(f"{out}/a.csv")
        @sink(f"{out}/b.json")
        @sink(f"{out}/{{{{ nothing }}}}.json")
        def totals():
            return {"n": 1}

        totals()
    outcome = local.run(dag)
    assert "a.csv' failed. The result is not a table" in outcome.error
    assert "'nothing' is undefined" in outcome.error
    assert (files(out), outcome.events) == (["b.json"], [])
    with pytest.raises(BarcaError):
        get(f"{dag.dag_id}.totals")


def test_a_path_sees_files_values_and_references(local, out, tmp_path):
    (tmp_path / "memo.txt").write_text("hello")
    with local.dag() as dag:

        @barca_task
        def table():
            return pl.DataFrame({"n": [1, 2, 3]})

        @barca_task
        def settings():
            return {"lang": "pt"}

        @barca_task
        @sink(f"{out}/" + "{{ options.lang }}/{{ doc.stem }}-{{ rows.rows }}-{{ size }}.pdf")
        def render(doc: File, rows, options, size="a4"):
            return doc.read_bytes()

        found = BarcaFileSensor(task_id="wait", path=tmp_path / "*.txt", settle=0, deferrable=False)
        render(found.output, table(), settings())
    local.run(dag).succeeded()
    assert (out / "pt/memo-3-a4.pdf").read_text() == "hello"


def test_a_cache_hit_reads_nothing_unless_its_sink_is_out_of_date(local, out, monkeypatch, caplog):
    with local.dag() as source:
        barca_task(task_id="rows")(lambda: pl.DataFrame({"k": ["a"], "n": [1]}))()
    with local.dag() as dag:

        @barca_task(cache=True)
        @sink(f"{out}/{{{{ rows.rows }}}}.csv")
        @sink(f"{out}/hive/", partition_by="k")
        def copy(rows: pl.DataFrame):
            return rows

        copy(BarcaDataset(f"{source.dag_id}.rows"))
    local.run(source).succeeded()
    local.run(dag).succeeded()
    before = files(out)
    with monkeypatch.context() as patch:
        patch.delattr(Store, "_checked")  # Every read of an artifact goes through it.
        local.run(dag).succeeded()
    (out / "1.csv").write_text("edited")
    (out / "hive/k=a/part-0.parquet").unlink()
    with monkeypatch.context() as patch:
        patch.delattr(Store, "save")
        local.run(dag).succeeded()
    assert files(out) == before
    assert pl.read_csv(out / "1.csv").rows() == [("a", 1)]


def test_a_backfill_does_not_overwrite_a_newer_export(local, out):
    with local.dag() as dag:
        barca_task(task_id="latest")(sink(f"{out}/latest.json")(lambda ds=None: ds))()
    for number in (5, 3):
        local.run(dag, logical_date=day(number), run_after=day(number)).succeeded()
    assert json.loads((out / "latest.json").read_text()) == "2024-01-05"


def test_map_indexes_need_a_target_each(local, out):
    with local.dag() as dag:

        def shard(n):
            return pl.DataFrame({"x": [n]})

        barca_task(task_id="own", partition_on="n")(sink(f"{out}/own/")(shard)).expand(n=[1, 2])
        barca_task(task_id="shared")(sink(f"{out}/shared/")(shard)).expand(n=[1, 2])
    assert "Give each its own target" in local.run(dag).error
    assert pl.read_parquet(out / "own").sort("n").rows() == [(1, 1), (2, 2)]


@pytest.mark.parametrize("options", [{"outputs": ("good", "bad")}, {"multiple_outputs": True}])
def test_each_output_gets_its_own_path(local, out, options):
    with local.dag() as dag:

        @barca_task(**options)
        @sink(f"{out}/{{{{ output }}}}.json")
        @sink(f"{out}/both.json")
        def split():
            return {"good": [1], "bad": [2]}

        split()
    assert "Put {{ output }} in it" in local.run(dag).error
    assert {name: (out / name).read_text() for name in files(out)} == {"bad.json": "[2]", "good.json": "[1]"}


def test_a_sensor_has_sinks(local, out):
    with local.dag() as dag:
        barca_sensor(task_id="ready")(sink(f"{out}/ready.json")(lambda: [1]))()
    local.run(dag).succeeded()
    assert (out / "ready.json").read_text() == "[1]"


def test_a_tested_task_exports_to_a_scratch_folder(local, out, caplog):
    with local.dag() as dag:

        @barca_task
        @sink(f"{out}/hive/")
        @sink("s3://unknown@bucket/rows.csv")
        def rows():
            return pl.DataFrame({"n": [1]})

        rows()
    with caplog.at_level(logging.INFO):
        local.test_task(dag, "rows").succeeded()
    scratch = Path(re.search(r"scratch folder ([\w/.-]+)", caplog.text)[1])
    assert (scratch / "s3/bucket/rows.csv").is_file()
    assert Path(f"{scratch}{out}/hive/part-0.parquet").is_file()
    assert not out.exists()


def test_a_sink_anywhere_but_under_a_step_is_an_error(local):
    with pytest.raises(BarcaError, match="not above it"):
        sink("a.csv")(barca_task(lambda: 1))
    with local.dag() as dag:
        task(task_id="plain")(sink("a.csv")(lambda: 1))()
    assert "directly under @barca_task" in local.run(dag).error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"path": lambda: 1}, "takes a path"),
        ({"path": "a.csv", "partition_by": "k"}, "End it with /"),
        ({"path": "a/", "serializer": "pickle"}, "cannot write 'pickle'"),
        ({"path": "a/", "rows_per_file": 0}, "1 or more"),
        ({"path": "a/", "partition_by": ["k", "k"]}, "distinct"),
        ({"path": "a/", "replace": True}, "'all' or 'written'"),
    ],
)
def test_bad_options_fail_when_the_dag_is_parsed(arguments, message):
    with pytest.raises(BarcaError, match=message):
        sink(**arguments)
