"""Each Python example runs as it is written. A test supplies only what the example takes for granted."""

import datetime as dt
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import polars as pl
import pytest
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor

from airflow_provider_barca import Artifact, NotReady, barca_task, get
from tests.docs.blocks import blocks_in, dags_in, execute, python_block
from tests.local_airflow import day
from tests.stores import open_catalog, record
from tests.testing.examples import load_example
from tests.watchers.driving import watching

pytestmark = pytest.mark.in_memory

RUN = set()
ORDERS = pl.DataFrame({"store": ["north", "north", "south"], "amount": [5, -1, 7]})
NORTH = {"partition": {"store": "north", "ds": "2024-01-31"}}


def runs(page, words):
    """Gives a test, as `example`, the block of that page which has those words."""
    RUN.add(block := python_block(page, words))
    return pytest.mark.parametrize("example", [block], ids=[page])


def test_every_example_has_a_test():
    assert [block for block in blocks_in("python") if block not in RUN] == []


def rows(dataset):
    return sorted(get(dataset, pl.DataFrame).rows())


def extract():
    return barca_task(task_id="extract")(lambda: ORDERS)()


def keep(rows: pl.DataFrame):
    return rows


def part(example, heading):
    """What stands under `# Before` or `# After`."""
    before, _, after = example.text.partition("# After")
    return example._replace(text=before if heading == "Before" else f"# After{after}")


@runs("README", "def shop")
def test_a_drop_to_an_export(example, local, home, deliver):
    deliver("deliveries/north/2024-01-31.csv", "product,amount\ntea,2\ntea,3\ntea,-1\n")
    local.run(dags_in(example, home)["shop"], conf=NORTH).succeeded()
    assert pl.read_parquet(home / "exports/totals/ds=2024-01-31/store=north/part-0.parquet").rows() == [("tea", 5)]


@runs("getting-started", "import os")
def test_the_imports_are_all_needed(example, home):
    fragments = "".join(block.text for block in blocks_in("python") if not block.text.startswith(("import", "from")))
    assert [name for name in execute(example, home) if name not in fragments and not name.startswith("__")] == []


@runs("getting-started", "def first")
def test_a_first_dag(example, local, home):
    local.run(dags_in(example, home)["first"]).succeeded()
    assert get("best_sellers", pl.DataFrame).rows() == [("jam", 7), ("tea", 5)]


@runs("steps", "def orders")
def test_steps(example, local, home):
    local.run(dags_in(example, home)["orders"]).succeeded()
    assert (rows("orders.totals"), rows("orders.split.bad")) == ([("north", 5), ("south", 7)], [("north", -1)])


@runs("datasets", "def traffic")
def test_datasets(example, local, home):
    dags = dags_in(example, home)
    for number in (1, 2):
        events = local.run(dags["traffic"], logical_date=day(number)).succeeded().events
    local.run(dags["traffic_trend"], started_by=events[:1]).succeeded()
    assert rows("last_week") == [("blog", 8, "2024-01-02"), ("shop", 8, "2024-01-02")]


@runs("local-work", "get(")
def test_a_notebook(example, local, home):
    local.run(dags_in(python_block("datasets", "def traffic"), home)["traffic"], logical_date=day(3)).succeeded()
    names = execute(example, home)
    assert names["everything"].values.tolist() == [[4, "2024-01-03", "blog"], [4, "2024-01-03", "shop"]]
    assert names["shop"].collect().rows() == [(4, "2024-01-03", "shop")]
    assert [each.partition["site"] for each in names["references"]] == ["blog", "shop"]


@runs("file-drops", "def sales")
def test_a_drop(example, local, home, deliver):
    deliver("deliveries/north/2024-01-31.csv", "amount\n2\n-1\n")
    local.run(dags_in(example, home)["sales"], conf=NORTH).succeeded()
    assert rows("sales.clean") == [(2, "2024-01-31", "north")]


@runs("delivered-files", "read_options")
def test_read_options(example, local, home, deliver):
    deliver("returns/north.csv", "day,country\n01/02/2024,NA\n03/02/2024,FR\n")
    table = local.receive(pl.DataFrame, execute(example, home)["returns"], conf={"partition": {"store": "north"}})
    assert table.rows() == [(dt.date(2024, 2, 1), None), (dt.date(2024, 2, 3), "FR")]


@runs("whole-days", "when_complete")
def test_whole_days(example, local, home):
    for store in ("north", "south"):
        partition = {"ds": "2024-01-31", "store": store}
        record(open_catalog("sales.clean"), pl.DataFrame({"amount": [len(store), 1]}), partition=partition)
    with watching(execute(example, home)["whole_days"]) as events:
        event = events.next()
    local.run(dags_in(example, home)["report"], started_by=[event]).succeeded()
    assert rows("report.by_store") == [("north", 6, "2024-01-31"), ("south", 6, "2024-01-31")]


@runs("sinks", "@sink")
def test_sinks(example, local, home, lake):
    with local.dag() as dag:
        execute(example, home)["orders"](extract())
    local.run(dag, logical_date=day(31)).succeeded()
    assert (home / "exports/latest.csv").read_text() == '"store","amount"\n"north",5\n"south",7\n'
    south = lake.get_object(Bucket="lake", Key="orders/ds=2024-01-31/store=south/part-0.parquet")["Body"]
    assert pl.read_parquet(south.read()).rows() == [(7,)]


@runs("cache", "cache=True")
def test_the_cache(example, local, home, monkeypatch):
    names = execute(example, home, fetch_rates=str.upper)
    with local.dag() as dag:
        names["by_store"](extract()), names["rates"]()
    hits = []
    for region in ("eu", "eu", "us"):
        monkeypatch.setenv("REGION", region)
        local.run(dag).succeeded()
        hits.append([get(step, Artifact).cached_from is not None for step in ("by_store", "rates")])
    assert hits == [[False, False], [True, True], [True, False]]
    assert (rows("by_store"), get("rates")) == ([("north", 4), ("south", 7)], "US")


@runs("waiting", "BarcaFileSensor")
def test_a_file_sensor(example, local, home, lake):
    lake.put_object(Bucket="lake", Key="in/2024-01-04/a.csv", Body=ORDERS.write_csv())
    local.run(dags_in(example, home)["daily_orders"], logical_date=day(4)).succeeded()
    assert get("clean", pl.DataFrame).select("store", "amount").rows() == [("north", 5), ("south", 7)]


@runs("waiting", "BarcaDatasetSensor")
def test_dataset_sensors(example, local, home):
    record(open_catalog("sales.clean"), ORDERS, partition={"ds": "2024-01-01"})
    record(open_catalog("rates.fetch"), [1.04])
    with local.dag() as dag:
        execute(example, home)
    outcome = local.run(dag, logical_date=day(2)).succeeded()
    assert "sales.clean" in str(outcome.row("wait")) and "rates.fetch" in str(outcome.row("fresh"))


@pytest.fixture
def rates_api():
    """It has one currency on its first request, and 30 afterwards."""
    counts = iter([1])

    class Rates(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps([{"asked": self.path}] * next(counts, 30)).encode())

    with HTTPServer(("127.0.0.1", 0), Rates) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@runs("waiting", "@barca_sensor")
def test_a_check_of_your_own(example, local, home, rates_api, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    rates = execute(example, home, RATES_API=rates_api)["rates"]
    with pytest.raises(NotReady, match="only 1 of 30"):
        rates.function("2024-01-02")
    with local.dag() as dag:
        rates()
    local.run(dag, logical_date=day(2)).succeeded()
    assert get("rates", pl.DataFrame)["asked"].to_list() == ["/?day=2024-01-02"] * 30


@runs("from-sensors", "S3KeySensor")
def test_from_a_key_sensor(example, local, home, lake):
    lake.put_object(Bucket="lake", Key="in/2024-01-05/a.csv", Body=ORDERS.write_csv())
    with local.dag() as before:
        execute(part(example, "Before"), home, S3KeySensor=S3KeySensor, load=extract)
    assert local.run(before, logical_date=day(5)).states == {"wait": "success", "extract": "success"}
    with local.dag() as after:
        execute(part(example, "After"), home, load=barca_task(keep))
    local.run(after, logical_date=day(5)).succeeded()
    assert get("keep", pl.DataFrame).select("store", "amount").equals(ORDERS)


@runs("from-sensors", "ExternalTaskSensor")
def test_from_an_external_task_sensor(example, local, home):
    with local.dag() as before:
        execute(part(example, "Before"), home, ExternalTaskSensor=ExternalTaskSensor)
    assert before.get_task("wait").execution_date_fn(day(2)) == day(1).replace(hour=6)
    for number in (1, 2):
        record(open_catalog("sales.clean"), pl.DataFrame({"n": [number]}), partition={"ds": f"2024-01-0{number}"})
    with local.dag() as after:
        execute(part(example, "After"), home, report=barca_task(keep))
    local.run(after, logical_date=day(2)).succeeded()
    assert rows("keep") == [(1, "2024-01-01")]


@runs("from-sensors", "vendor.export")
@pytest.mark.parametrize(("heading", "not_yet"), [("Before", ValueError), ("After", NotReady)])
def test_from_retrying(example, heading, not_yet, local, home):
    def start(ds):
        return SimpleNamespace(done=ds == "2024-01-02", status="running", rows=lambda: [ds])

    export = execute(part(example, heading), home, vendor=SimpleNamespace(export=start))["export"]
    with pytest.raises(not_yet):
        export.function("2024-01-03")
    with local.dag() as dag:
        export()
    assert "['2024-01-02']" in str(local.run(dag, logical_date=day(2)).succeeded().row("export"))


@runs("from-sensors", "TriggerDagRunOperator")
def test_from_calling_the_consumer(example, local, home):
    with local.dag() as before:
        execute(part(example, "Before"), home, TriggerDagRunOperator=TriggerDagRunOperator)
    consumer = dags_in(part(example, "After"), home, summarise=barca_task(keep))
    with local.dag() as producer:
        barca_task(task_id="clean", dataset="sales.clean")(lambda: ORDERS)()
    events = local.run(producer).succeeded().events
    local.run(consumer[before.get_task("call_report").trigger_dag_id], started_by=events).succeeded()
    assert get("report.keep", pl.DataFrame).equals(ORDERS)


@runs("publish-and-replay", "publish(")
def test_publishing(example, home, cluster, publisher):
    before, after = example.text.split("https://airflow.example.com")
    execute(example._replace(text=before + cluster.url + after), home)
    assert publisher() == (2, {"ds": "2025-01-31"})
    assert get("rates", store="s3://lake/barca")["rate"].tolist() == [1.04, 0.84]


@runs("testing", "test_refunds_are_dropped")
def test_testing_a_dag(example, home, deliver, monkeypatch):
    deliver("fixtures/north.csv", "amount\n5\n-1\n")
    monkeypatch.chdir(home)
    monkeypatch.setitem(sys.modules, "daily_sales", load_example("daily_sales"))
    names = execute(example, home)
    names["test_refunds_are_dropped"]()
    names["test_a_day_is_reported"](home / "store")


@runs("testing", "test_small_orders_are_dropped")
def test_testing_a_step(example, home):
    execute(example, home)["test_small_orders_are_dropped"]()
