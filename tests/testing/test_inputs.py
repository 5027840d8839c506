"""What `inputs` can stand for."""

from pathlib import Path

import duckdb
import polars as pl
import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, AssetTriggeredTimetable, dag, task, task_group

from airflow_provider_barca import BarcaDataset, BarcaError, File, FileDrop, barca_task, sink, when_complete
from airflow_provider_barca.sensors import BarcaFileSensor, BarcaPartitionSensor
from airflow_provider_barca.testing import run
from airflow_provider_barca.testing.drop_keys import key_for

NORTH = {"store": "north", "ds": "2024-01-31"}
ORDERS = pl.DataFrame({"amount": [5, 7]})
deliveries = FileDrop("s3://nowhere@landing/{store}/{ds}.csv", name="deliveries")
sales = BarcaDataset("sales")


@barca_task
def total(orders: pl.DataFrame):
    return orders["amount"].sum()


@barca_task
def never():
    raise AssertionError("It was given, so it must not run.")


@pytest.fixture
def csv(tmp_path):
    ORDERS.write_csv(file := tmp_path / "north.csv")
    return file


@dag(schedule=[deliveries])
def shop():
    @barca_task(dataset=sales)
    @sink("s3://nowhere@lake/clean/")
    def clean(raw: duckdb.DuckDBPyRelation):
        return duckdb.sql("select * from raw")

    total(clean(deliveries))


@pytest.mark.parametrize("form", [str, Path, File, Path.read_bytes, pl.read_csv])
def test_a_drop(form, csv):
    result = run(shop, inputs={deliveries: form(csv)}, partition=NORTH)
    assert (result["total"].load(), result["total"].partition) == (12, NORTH)
    (export,) = result.exports.glob("s3/lake/clean/ds=2024-01-31/store=north/*.parquet")
    assert pl.read_parquet(export, hive_partitioning=False).equals(ORDERS)


@pytest.mark.parametrize(
    ("path", "file", "key"),
    [
        ("/in/{store}/{ds}.csv", "/x/north/2024-01-31.csv", "north/2024-01-31.csv"),
        ("/in/{store}/sales-{ds}.csv", "/x/a.csv", "north/sales-2024-01-31.csv"),
        ("/in/{store}/**/*.csv", "/x/a.csv", "north/a.csv"),
        ("/in/*/part-?[0-9]-*.csv", "/x/a.txt", "a/part-00-a.csv"),
        ("/in/rates.csv", "/x/a.csv", "rates.csv"),
        ("/in/{ds}/", "/x/a.csv", "2024-01-31/a.csv"),
    ],
)
def test_a_file_is_named_as_the_drop_expects(path, file, key):
    assert key_for(path, Path(file), NORTH) == key


def test_several_files_need_a_dag_that_takes_batches(csv):
    inbox = FileDrop("/nowhere/*.csv", name="inbox")
    ORDERS.write_csv(other := csv.with_name("south.csv"))
    with DAG("batched", schedule=AssetTriggeredTimetable(inbox, batch_asset_events=True)) as batched:
        total(inbox)
    assert run(batched, inputs={inbox: [csv, other]})["total"].load() == 24
    with DAG("single", schedule=[inbox]) as single:
        total(inbox)
    with pytest.raises(BarcaError, match="a run of single for each of the 2 inputs"):
        run(single, inputs={inbox: [csv, other]})


def test_runs_that_share_a_store_see_each_others_datasets(csv, tmp_path):
    with DAG("report", schedule=[when_complete(sales, per="ds", name="days")]) as report:
        total(sales)
    for store in ("north", "south", "south"):
        run(shop, inputs={deliveries: csv}, partition={**NORTH, "store": store}, store=tmp_path / "store")
    assert run(report, partition={"ds": NORTH["ds"]}, store=tmp_path / "store")["total"].load() == 24
    with pytest.raises(BarcaError, match=r"total reads BarcaDataset\('sales'\), which has nothing"):
        run(report, partition={"ds": NORTH["ds"]})


def test_a_whole_day_of_a_drop(tmp_path):
    with DAG("days", schedule=[when_complete(deliveries, per="ds", name="days")]) as days:
        total(deliveries)
    files = [tmp_path / store / "2024-01-31.csv" for store in ("north", "south")]
    for file in files:
        file.parent.mkdir()
        ORDERS.write_csv(file)
    result = run(days, inputs={deliveries: files}, partition={"ds": "2024-01-31"})["total"]
    assert (result.load(), result.partition) == (24, {"ds": "2024-01-31"})


def test_a_dataset_that_starts_the_run(csv):
    with DAG("consumer", schedule=[sales]) as consumer:
        total(sales)
    for given in (ORDERS, str(csv), run(shop, {deliveries: csv}, NORTH)["clean"]):
        result = run(consumer, inputs={sales: given}, partition=NORTH)["total"]
        assert (result.load(), result.partition) == (12, NORTH)


def test_selections():
    with DAG("selecting", schedule=None) as selecting:
        total(latest := sales.last("ds"))
    days = {sales.partition(ds="2024-01-01"): ORDERS, sales.partition(ds="2024-01-02"): ORDERS.head(1)}
    assert run(selecting, inputs=days)["total"].load() == 5
    assert run(selecting, inputs={latest: ORDERS}, partition=NORTH)["total"].load() == 12
    with pytest.raises(BarcaError, match="Which ds is the input of sales for"):
        run(selecting, inputs={latest: ORDERS})


def test_a_task_by_each_of_its_names(csv):
    with DAG("named", schedule=None) as named:
        total(step := never())
        plain = task(task_id="plain")(lambda: 1 / 0)()
        task(task_id="after")(lambda n: n + 1)(plain)
    for key, value in [("never", ORDERS), (step, str(csv)), (step.operator, csv)]:
        result = run(named, inputs={key: value, plain.operator: 1}, partition=NORTH)
        assert (result["total"].load(), result["total"].partition, result[step].rows) == (12, NORTH, 2)
    assert run(named, inputs=[(step, ORDERS), (plain, 2)])["after"] == 3


def test_other_operators_and_sensors(csv, tmp_path):
    (hive := tmp_path / "store=north").mkdir()
    ORDERS.write_parquet(part := hive / "0.parquet")
    with DAG("others", schedule=None) as others:
        total(BarcaFileSensor(task_id="wait", path="/nowhere/*.csv").output)
        parts = BarcaPartitionSensor(task_id="parts", path="/nowhere", partition={"store": "north"})
        total.override(task_id="by_store", partition_on="store")(parts.output)
        task(task_id="echo")(lambda n: n).expand(n=BashOperator(task_id="shell", bash_command="exit 1").output)
    result = run(others, inputs={"wait": [str(csv), csv], "parts": part, "shell": [1, 2]})
    assert (result["total"].load(), result["by_store"].partition, result["echo"]) == (24, {"store": "north"}, [1, 2])


def test_mapped_steps_and_outputs():
    with DAG("many", schedule=None) as many:
        mapped = barca_task(task_id="mapped")(lambda n: 1 / 0).expand(n=[1, 2, 3])
        total(mapped)
        mapped >> total.override(task_id="published")(BarcaDataset("many.mapped"))
        total.override(task_id="good")(never.override(outputs=("good", "bad"))()["good"])
    result = run(many, inputs={mapped: [ORDERS, ORDERS], "never": {"good": ORDERS, "bad": None}})
    assert [result[name].load() for name in ("total", "published", "good")] == [24, 24, 12]


def test_a_task_in_a_mapped_group():
    @task_group
    def each(n):
        total(task(task_id="load")(lambda n: 1 / 0)(n))

    with DAG("grouped", schedule=None) as grouped:
        each.expand(n=[1, 2])
    assert [each.load() for each in run(grouped, {"each.load": [ORDERS, ORDERS.head(1)]})["each.total"]] == [12, 5]
    with pytest.raises(BarcaError, match="has 2 indexes"):
        run(grouped, {"each.load": [ORDERS]})


def test_a_given_branch_or_short_circuit_rules_tasks_out():
    with DAG("forks", schedule=None) as forks:
        task.branch(task_id="pick")(lambda: "a")() >> [EmptyOperator(task_id="a"), EmptyOperator(task_id="b")]
        task.short_circuit(task_id="go")(lambda: True)() >> EmptyOperator(task_id="c")
    states = run(forks, inputs={"pick": "b", "go": False}).states
    assert [states[name] for name in "abc"] == ["skipped", "success", "skipped"]


def test_one_step(csv):
    @barca_task
    def describe(orders: duckdb.DuckDBPyRelation, raw: File, label: str, ds=None):
        return [label, ds, raw.name, duckdb.sql("select sum(amount) from orders").fetchall()[0][0]]

    for orders in (ORDERS, ORDERS.to_pandas(), str(csv)):
        result = run(describe, {"orders": orders, "raw": str(csv), "label": str(csv)}, partition=NORTH)
        assert result["describe"].load() == [str(csv), "2024-01-31", "north.csv", 12]
        assert (result["describe"].partition, result.states) == (NORTH, {"describe": "success"})
    assert run(total, {"orders": sales, sales: ORDERS})["total"].load() == 12
    assert run(task(task_id="add")(lambda a, b: a + b), {"a": 1, "b": 2})["add"] == 3


@pytest.mark.parametrize(
    ("target", "arguments", "words"),
    [
        (shop, {}, "clean reads FileDrop"),
        (shop, {"inputs": {deliveries: ORDERS}}, "needs its store and ds"),
        (shop, {"inputs": {deliveries: "absent.csv"}}, "There is no file"),
        (shop, {"inputs": {"claen": 1}}, "no task 'claen'. Its tasks are: clean, total"),
        (shop, {"inputs": ["clean"]}, "takes a dict"),
        (shop, {"inputs": {"clean": 1}, "conf": {"a": {1}}}, "must be JSON"),
        (total, {"inputs": {"order": 1}}, "the arguments of total"),
        (print, {}, "run takes a DAG"),
    ],
)
def test_mistakes(target, arguments, words):
    with pytest.raises(BarcaError, match=words):
        run(target, **arguments)
