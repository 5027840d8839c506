import datetime as dt
import enum

import polars as pl
import pytest
from airflow.sdk import task

from airflow_provider_barca import BarcaDataset, BarcaError, barca_task
from airflow_provider_barca.sensors import BarcaDatasetSensor
from airflow_provider_barca.store.partitions import make_partition
from tests.local_airflow import day
from tests.stores import open_catalog, record

pytestmark = pytest.mark.usefixtures("airflow_db")


def producer(local, **options):
    """A Dag whose run's conf may name the task that is to fail. Its id holds a dot, as ids may."""
    with local.dag("shop.sales") as dag:

        @task
        def fetch(dag_run=None):
            assert dag_run.conf.get("fail") != "fetch"

        @barca_task(**{"partition_on": "ds"} | options)
        def clean(_fetched, dag_run=None):
            assert dag_run.conf.get("fail") != "clean"
            return pl.DataFrame({"amount": [1]})

        clean(fetch())
    return dag


def wait(local, dataset, **arguments):
    """What a step gets from the sensor, or the message with which that failed."""
    seen = []
    with local.dag("consumer") as dag:

        @barca_task
        def use(sales: pl.DataFrame):
            seen.extend(sales.rows())

        use(BarcaDatasetSensor(task_id="wait", dataset=dataset, **{"timeout": 0} | arguments).output)
    outcome = local.run(dag)
    return outcome.error if outcome.errors else seen


def test_partitions_are_awaited_and_read_whatever_the_dates_of_the_runs(anywhere):
    dag = producer(anywhere)
    sales, days = BarcaDataset(f"{dag.dag_id}.clean"), {"ds": ["2024-01-01", "2024-01-02"]}
    anywhere.run(dag, logical_date=day(1))
    assert "no result for ds=2024-01-02. Its newest result is for ds=2024-01-01" in wait(
        anywhere, sales, partition=days, timeout=0
    )
    anywhere.run(dag, conf={"partition": {"ds": "2024-01-02"}})
    assert wait(anywhere, sales, partition=days) == [(1, "2024-01-01"), (1, "2024-01-02")]


@pytest.mark.parametrize(("culprit", "words"), [("clean", "{0}.clean failed"), ("fetch", "since {0}.fetch failed")])
def test_a_run_is_known_by_its_logical_date_at_any_hour(local, culprit, words):
    dag = producer(local)
    failed = local.run(dag, logical_date=day(1) + dt.timedelta(hours=6), conf={"fail": culprit})
    error = wait(local, f"{dag.dag_id}.clean", partition={"ds": "2024-01-01"}, timeout=60, soft_fail=True)
    assert f"{words.format(dag.dag_id)} in run {failed.run_id}" in error
    assert wait(local, f"{dag.dag_id}.clean", partition={"ds": "2024-01-02"}).startswith("Timed out")


def test_a_run_is_known_by_the_partition_that_it_noted_rather_than_by_its_date(local):
    dag = producer(local, dataset=f"renamed{id(local)}", partition_on=("ds", "store"))
    partition = {"ds": "2023-06-01", "store": "north"}
    failed = local.run(dag, logical_date=day(1), conf={"partition": partition, "fail": "clean"})
    dataset, task_name = f"renamed{id(local)}", f"{dag.dag_id}.clean"
    assert f"failed in run {failed.run_id}" in wait(local, dataset, partition=partition, producer=task_name)
    for other in (partition | {"store": "south"}, {"ds": "2024-01-01"}):
        assert wait(local, dataset, partition=other, producer=task_name).startswith("Timed out")


def test_newer_than_counts_neither_an_older_result_nor_an_older_failure(local):
    dag = producer(local, partition_on=())
    name = f"{dag.dag_id}.clean"
    local.run(dag)
    before_the_failure = dt.datetime.now(dt.UTC)
    failed = local.run(dag, conf={"fail": "clean"})
    assert wait(local, name, newer_than=dt.timedelta(hours=1)) == [(1,)]
    assert f"failed in run {failed.run_id}" in wait(local, name, newer_than=before_the_failure)
    assert "no result that is new enough" in wait(local, name, newer_than=str(dt.datetime.now(dt.UTC)))


def test_tasks_test_finds_what_was_tested(local):
    dag = producer(local)
    local.test_task(dag, "clean", logical_date="2024-01-01").succeeded()
    with local.dag("consumer") as consumer:
        BarcaDatasetSensor(task_id="wait", dataset=f"{dag.dag_id}.clean", partition={"ds": "{{ ds }}"}, timeout=0)
    assert local.test_task(consumer, "wait", logical_date="2024-01-01").succeeded().states == {"wait": "success"}
    assert local.run(consumer, logical_date=day(1)).error.startswith("Timed out")


@pytest.mark.parametrize(
    ("arguments", "words"), [({}, "newer_than="), ({"newer_than": "x", "producer": "t"}, "dag.task")]
)
def test_a_sensor_that_cannot_work_is_refused_when_the_dag_is_parsed(arguments, words):
    with pytest.raises(BarcaError, match=words):
        BarcaDatasetSensor(task_id="wait", dataset="sales", **arguments)


@pytest.mark.parametrize("value", [dt.datetime(2024, 1, 1, 6), enum.Enum("Store", {"NORTH": "north"}).NORTH])
def test_the_value_that_labelled_a_result_finds_it(local, value):
    record(open_catalog("labelled"), pl.DataFrame({"n": [1]}), partition=make_partition({"key": value}))
    (found,) = BarcaDatasetSensor(task_id="wait", dataset="labelled", partition={"key": value}).check({})
    assert found.rows == 1
