"""The examples that go from dropped files to whole days, under a real scheduler."""

import json
from pathlib import Path

import polars as pl

from airflow_provider_barca import get
from airflow_provider_barca.catalog.entries import Entry
from airflow_provider_barca.testing import run
from tests.stores import open_catalog, open_store
from tests.testing.examples import assert_same_results, load_example

ROOT = Path(__file__).parents[3]


def deliver(cluster, path, text):
    (file := cluster.home / "examples" / path).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def states(cluster, dag_id, count):
    return [run["state"] for run in cluster.wait_for_runs(dag_id, count)]


def test_each_day_is_reported_when_whole_and_its_export_holds_the_last_correction(cluster, tmp_path):
    def sell(store, day, amount):
        deliver(cluster, f"in/{store}/2024-01-0{day}.csv", f"amount\n{amount}\n-5\n1\n")

    def exported():
        files = sorted((cluster.home / "examples/exports/by_store").glob("ds=*/*.parquet"))
        return [(file.parent.name[-1], *row) for file in files for row in sorted(pl.read_parquet(file).rows())]

    cluster.add_dags(ROOT / "dags_examples/daily_sales.py", "sales", "report")
    cluster.add_dags(ROOT / "tests/dags/deadline.py", "punctual_report")
    for store, day in [("north", 4), ("south", 3), ("north", 1), ("north", 3)]:
        sell(store, day, 10 * day)
    assert states(cluster, "sales", 4) == ["success"] * 4
    assert states(cluster, "report", 1) == ["success"]
    assert exported() == [("3", "north", 31), ("3", "south", 31)]

    for store, day in [("south", 2), ("south", 1), ("north", 2)]:
        sell(store, day, 10 * day)
    assert states(cluster, "report", 3) == ["success"] * 3

    sell("south", 1, 100)
    cluster.wait(lambda: len(cluster.tasks("sales")) == 8 and cluster.tasks("sales")[-1]["end_date"], "a correction")
    sell("south", 1, 200)
    assert states(cluster, "sales", 9) == ["success"] * 9
    cluster.wait(lambda: len(cluster.runs("report")) >= 5, "the reports of both corrections")
    assert states(cluster, "report", 5) == ["success"] * 5
    assert exported() == [
        *[("1", "north", 11), ("1", "south", 201)],
        *[("2", "north", 21), ("2", "south", 21)],
        *[("3", "north", 31), ("3", "south", 31)],
    ]
    example = load_example("daily_sales")
    for file in (cluster.home / "examples/in").glob("*/*.csv"):
        run(example.sales, inputs={example.deliveries: file}, store=tmp_path)
    for day in ("2024-01-01", "2024-01-02", "2024-01-03"):
        (export,) = run(example.report, partition={"ds": day}, store=tmp_path).exports.rglob(f"ds={day}/*.parquet")
        assert sorted(pl.read_parquet(export).rows()) == [row[1:] for row in exported() if row[0] == day[-1]]
    for dataset in ("sales.clean", "report.by_store"):
        assert_same_results(dataset, tmp_path, cluster)
    files = json.loads(cluster.airflow("barca", "files", "deliveries", "--path", "south/*-01.csv").stdout)["files"]
    assert [file["dags"]["sales"]["state"] for file in files] == ["success"] * 3

    # The south never delivered the fourth day. On a slow machine, other days may have timed out before they came.
    def timed_out():
        failed = [task for task in cluster.tasks("punctual_report") if task["state"] == "failed"]
        logs = [(cluster.task_log("punctual_report", task["dag_run_id"], "count"), task) for task in failed]
        return [(log, task) for log, task in logs if "ds=2024-01-04 was still not complete" in log]

    ((log, task),) = cluster.wait(timed_out, "the timeout")
    assert "sales.clean lacks store=south" in log
    assert task["try_number"] == 1


def test_each_supermarket_is_processed_as_it_delivers(cluster, tmp_path):
    cluster.add_dags(ROOT / "dags_examples/supermarkets.py", "supermarket_sales", "supermarket_ranking")
    store = cluster.home / "barca"
    deliver(cluster, "supermarkets/corner/sales-2024-01-31.csv", "product,quantity,price\ntea,2,1.5\ntea,1,1.5\n")
    assert states(cluster, "supermarket_sales", 1) == ["success"]
    assert get("supermarket_sales.takings", pl.DataFrame, store=store).rows() == [("tea", 4.5, "2024-01-31", "corner")]
    assert not cluster.runs("supermarket_ranking")

    # As if the worker had died just after its task's success. Only the watcher is there to ask Airflow about it.
    catalog = open_catalog("supermarket_sales.takings", open_store(str(store)))
    artifact = catalog.newest()
    catalog.objects.delete([record := f"{catalog.folder}history/{Entry.of(artifact).history_path}"])
    catalog.stage(artifact)
    cluster.wait(lambda: catalog.objects.stat(record), "the watcher to commit the result", timeout=60)

    deliver(cluster, "supermarkets/harbour/sales-2024-01-31.csv", "product;quantity;price\r\nfish;4;2,25\r\n")
    deliver(cluster, "supermarkets/market/sales-2024-01-31.csv", "product,quantity,price\nfigs,1,0.5\n")
    deliver(cluster, "supermarkets/station/sales-2024-01-31.csv", "product,quantity,price\ntea,10,2.5\n")
    assert states(cluster, "supermarket_ranking", 1) == ["success"]
    assert len(cluster.runs("supermarket_sales")) == 4
    ranking = get("supermarket_ranking.ranking", pl.DataFrame, store=store).select("supermarket", "takings")
    assert ranking.rows() == [("station", 25), ("harbour", 9), ("corner", 4.5), ("market", 0.5)]

    example = load_example("supermarkets")
    for file in (cluster.home / "examples/supermarkets").glob("*/*.csv"):
        run(example.supermarket_sales, inputs={example.till_rolls: file}, store=tmp_path)
    run(example.supermarket_ranking, partition={"ds": "2024-01-31"}, store=tmp_path)
    for dataset in ("supermarket_sales.takings", "supermarket_ranking.ranking"):
        assert_same_results(dataset, tmp_path, cluster)
