"""Dags to clear, backfill and correct. A test steers each through its folder: see tests/reruns/operating.py."""

import datetime as dt
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from airflow.sdk import (
    DAG,
    Asset,
    CronDataIntervalTimetable,
    CronPartitionTimetable,
    DayWindow,
    MinimumCount,
    PartitionedAssetTimetable,
    RollupMapper,
    StartOfDayMapper,
    get_current_context,
    task,
    task_group,
)
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca import BarcaDataset, barca_task, sink
from airflow_provider_barca.sensors import BarcaDatasetSensor

if TYPE_CHECKING:
    import polars as pl

ROOT = Path(os.environ["AIRFLOW_HOME"], "reruns")
OUT = f"{ROOT}/{{{{ dag.dag_id }}}}"
START = dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
# The scheduler starts no run of its own in a Dag that has ended.
ENDED = {"start_date": START, "end_date": START + dt.timedelta(days=30)}
# One of these runs once, for today, when a test unpauses it.
PAUSED = {"start_date": START, "is_paused_upon_creation": True}
SCHEDULES = {
    "cron": "@daily",
    "timedelta": dt.timedelta(days=1),
    "interval": CronDataIntervalTimetable("@daily", timezone="UTC"),
}


def own(name):
    return ROOT / get_current_context()["dag"].dag_id / name


def source():
    return json.loads(own("source").read_text())


def stumble():
    """The first task to find `hold` waits for the test, and the first to find `fail` fails."""
    with suppress(FileNotFoundError):
        own("hold").rename(own("held"))
        while own("held").exists():
            time.sleep(0.1)
    with suppress(FileNotFoundError):
        own("fail").unlink()
        raise RuntimeError("The test asked for a failure.")


@barca_task
def read():
    return source()


@barca_task
def echo(value):
    return value


@barca_task(retries=1, retry_delay=0)
def unsteady(value):
    stumble()
    return value


@barca_task
@sink(OUT + "/total.json")
def total(parts: list[int]):
    return sum(parts)


@barca_task
def with_source(value):
    return [value, source()]


# Which result stands.

for kind, schedule in SCHEDULES.items():
    with DAG(f"today_{kind}", schedule=schedule, **PAUSED):
        read()

    with DAG(f"today_{kind}_report", schedule=[today := BarcaDataset(f"today_{kind}.read")]):
        total(today)

    with DAG(f"mutual_{kind}", schedule=schedule, **PAUSED):
        read()

with DAG("past_date", schedule="@daily", **PAUSED):
    read()

with DAG("future_date", schedule="@daily", **PAUSED):
    read()

with DAG("fixed_day", schedule="@daily", **ENDED):
    barca_task(task_id="read", partition_on="ds")(sink(OUT + "/{{ ds }}.json")(source))()

with DAG("fixed_key", schedule=CronPartitionTimetable("0 * * * *", timezone="UTC"), **ENDED):
    read()

for kind, decorator in {"step": barca_task, "task": task}.items():
    with DAG(f"last_after_{kind}", schedule="@daily", **ENDED):
        barca_task(task_id="last", partition_on="ds")(echo.function)(decorator(source)())

with DAG("retried_day", schedule="@daily", **ENDED):
    barca_task(partition_on="ds", retries=1, retry_delay=0)(unsteady.function)(read())

with DAG("unscheduled", schedule=None):
    read()

with DAG("unscheduled_reader", schedule=None):
    echo(BarcaDataset("unscheduled.read"))

with DAG("corrected", schedule=[prices := BarcaDataset("corrected_prices")]):
    unsteady(prices)

with DAG("replayed", schedule=[prices := BarcaDataset("replayed_prices")]):
    with_source(prices)


# What a clear reads.

for name in ("own_window", "own_result"):
    with DAG(name, schedule="@daily", **ENDED):
        window = BarcaDataset(f"{name}.read").between(ds=("2024-01-01", "{{ ds }}"))
        barca_task(task_id="read", partition_on="ds")(source)() >> total(window)

with DAG("adds_up", schedule="@daily", **ENDED):
    before = BarcaDataset("adds_up.balance").last("ds")
    barca_task(task_id="balance", partition_on="ds")(lambda before: before + source())(before)

with DAG("spellings", schedule=None):
    grid = BarcaDataset("spellings_grid")
    before = echo.override(task_id="before")(grid.partition(a=1, b=2))
    after = echo.override(task_id="after")(grid.partition(b=2, a=1))
    before >> unsteady(grid.partition(a=1, b=2)) >> after

with DAG("reread", schedule=[orders := BarcaDataset("reread_orders")]):
    echo([orders, BarcaDataset("reread_rate")])

with DAG("mixed_parts", schedule=None):

    @barca_task
    def convert(amount, rate):
        return amount * rate

    convert.partial(rate=BarcaDataset("mixed_parts_rate")).expand(amount=[1, 2])


# Mapped steps. The source lists what each index does.


def part(index):
    match source()[index]:
        case "skip":
            raise AirflowSkipException
        case "fail":
            raise RuntimeError("The test asked for a failure.")
        case "hold":
            stumble()
            return 10
        case value:
            return value


for name in ("parts_whole", "parts_cleared", "parts_held", "parts_failed", "parts_skipped"):
    with DAG(name, schedule="@daily", **ENDED):
        barca_task(partition_on="ds")(part).expand(index=[0, 1, 2])

with DAG("parts_apart", schedule=None):
    barca_task(partition_on="index")(part).expand(index=[0, 1])

with DAG("parts_grouped", schedule=None):

    @task_group
    def group(index):
        barca_task(part)(index)

    group.expand(index=[0, 1, 2])

for name, task_id in {"parts_whole": "part", "parts_cleared": "part", "parts_grouped": "group.part"}.items():
    with DAG(f"{name}_report", schedule=[parts := BarcaDataset(f"{name}.{task_id}")]):
        total(parts)


# Batches. `batch_go` lets a test say when the events that have queued up start their one run.

days = BarcaDataset("batch_days")
with DAG("batch", schedule=days & Asset("batch_go")):

    @barca_task
    def add(amounts):
        return sum(amounts)

    @barca_task
    @sink(OUT + "/{{ ds }}.json")
    def label(amount, ds=None):
        return [ds, amount]

    @barca_task
    def priced(amounts, rate):
        return sum(amounts) * rate

    @barca_task(partition_on="ds")
    def to_date(each_day: list[int]):
        return sum(each_day)

    @barca_task
    def double(amount):
        return 2 * amount

    @barca_task
    def add_doubled(amounts: list[int]):
        return sum(amounts)

    @barca_task(partition_on=())
    def whole(each_day):
        return each_day

    rates = BarcaDataset("batch_rates")
    label(add(days))
    priced(days, rates.partition(ds="{{ ds }}"))
    to_date(rates.between(ds=("2024-01-01", "{{ ds }}")))
    add_doubled(double.expand(amount=echo(days)))
    whole(days)

with DAG("batch_report", schedule=[labels := BarcaDataset("batch.label")]):
    echo(labels)

with DAG("rollup_hours", schedule=CronPartitionTimetable("0 * * * *", timezone="UTC"), **ENDED):
    read()

hours = BarcaDataset("rollup_hours.read")
two_hours = RollupMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow(), wait_policy=MinimumCount(2))
with DAG("rollup_day", schedule=PartitionedAssetTimetable(assets=hours, default_partition_mapper=two_hours)):
    total(hours)


# Exports.


def amounts():
    import pyarrow

    return pyarrow.table({"amount": [source()]})


def refuse_negative(context, result):
    if source() < 0:
        raise ValueError("An amount is negative.")


for name, dimensions in {"filled_days": "ds", "filled_plain": None}.items():
    with DAG(name, schedule="@daily", **PAUSED):
        barca_task(partition_on=dimensions)(sink(OUT + "/latest.csv")(sink(OUT + "/out/{{ ds }}.csv")(amounts)))()

with DAG("rejected", schedule=None):
    barca_task(post_execute=refuse_negative)(sink(OUT + "/latest.csv")(amounts))()


# States that are set by hand.

with DAG("marked_failed", schedule=None):
    read()

with DAG("marked_success", schedule=None):

    @barca_task
    def extract():
        raise RuntimeError("The source is down.")

    @barca_task
    def count(rows: "pl.DataFrame"):
        return 0 if rows is None else rows.height

    count(extract())

with DAG("marked_producer", schedule="@daily", **ENDED):
    barca_task(partition_on="ds")(extract.function)()

with DAG("marked_waiter", schedule=None):
    BarcaDatasetSensor(task_id="wait", dataset="marked_producer.extract", partition={"ds": "2024-01-05"}, timeout=30)
