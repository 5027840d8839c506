"""Consumers to pause, and drops whose store fails. The files come in the folder `in`, beside the Dags' folder."""

import datetime as dt
from pathlib import Path

import polars as pl
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, AssetOrTimeSchedule, CronTriggerTimetable

from airflow_provider_barca import BarcaDataset, FileDrop, barca_task, when_complete
from airflow_provider_barca.sensors import BarcaDatasetSensor

INBOX = Path(__file__).parents[1] / "in"
sales = FileDrop(INBOX / "sales/{ds}.csv", name="sales", settle=0.5)
notes = FileDrop(INBOX / "notes/*.txt", name="notes", settle=0.5)
totals = BarcaDataset("load.total")
days = when_complete(totals, per="ds", name="days")
never = CronTriggerTimetable("0 0 1 1 *", timezone="UTC")


@barca_task
def total(rows: pl.DataFrame):
    return rows["amount"].sum()


@barca_task
def copy(value: int):
    return value


with DAG("load", schedule=[sales]):
    total(sales)

with DAG("of_files", schedule=AssetOrTimeSchedule(timetable=never, assets=sales), start_date=dt.datetime(2100, 1, 1)):
    total(sales)

with DAG("of_results", schedule=[totals]):
    copy(totals)

with DAG("of_days", schedule=[days]):
    copy(totals)

with DAG("of_notes", schedule=[notes]):
    EmptyOperator(task_id="note")

with DAG("waits", schedule=None):
    BarcaDatasetSensor(task_id="wait", dataset=totals, partition={"ds": "1999-01-01"})
