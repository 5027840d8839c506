"""The Dags that wrote the sample of reruns. Its tests run them again, so their names and options may not change."""

import datetime as dt
from pathlib import Path

import polars as pl
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca import BarcaDataset, FileDrop, barca_task, sink, when_complete

SAMPLE = Path(__file__).with_name("sample-0.1.0-reruns.tar.gz")
BUCKET = "reruns"
URL = f"s3://sample_s3@{BUCKET}"


def new_dag(name, schedule=None):
    dag = DAG(name, schedule=schedule, start_date=dt.datetime(2024, 1, 1, tzinfo=dt.UTC))
    dag.relative_fileloc = "sample.py"
    return dag


def source(name, path=None, **options):
    """A daily Dag whose step `make` returns conf["n"] as a table."""
    with new_dag(name, "@daily") as dag:

        def make(dag_run):
            return pl.DataFrame({"n": [dag_run.conf["n"]]})

        barca_task(**options)(sink(f"{URL}/exports/{path}")(make) if path else make)()
    return dag


def mapped(name, **options):
    """A step `part` with three indexes. Each returns its item of conf["n"] as a table, or fails or skips."""
    with new_dag(name) as dag:

        @barca_task(**options)
        def part(site, dag_run):
            n = dag_run.conf["n"]["abc".index(site)]
            if n == "skip":
                raise AirflowSkipException
            return pl.DataFrame({"n": [int(n)]})

        part.expand(site=list("abc"))
    return dag


def consumer(name, given, path=None, schedule=None):
    """`kept` has the rows that it is given, and `total` their sum, in a table with no column for a dimension."""
    given = BarcaDataset(given) if isinstance(given, str) else given
    with new_dag(name, [schedule or given]) as dag:

        def kept(table: pl.DataFrame):
            return table

        @barca_task
        def total(table: pl.DataFrame):
            return table.select(pl.sum("n"))

        total(barca_task(sink(f"{URL}/exports/{path}")(kept) if path else kept)(given))
    return dag


def by_store():
    return FileDrop(f"{URL}/in/stores/{{store}}/{{ds}}.csv", name="old_stores", poke_interval=0.02, existing="ignore")


def loose():
    return FileDrop(f"{URL}/in/loose/*.csv", name="old_loose", poke_interval=0.02)


def whole_days():
    return when_complete("old_clean.kept", per="ds", expect={"store": ["north", "south"]}, name="old_whole_days")


DAGS = {
    "old_daily": lambda name: source(name, "latest.csv"),
    "old_sales": lambda name: source(name, "sales/{{ ds }}.csv", partition_on="ds"),
    "old_pending": source,
    "old_merged": lambda name: consumer(name, "old_sales.make", "merged/"),
    "old_overtaken": lambda name: consumer(name, "old_sales.make", "overtaken/"),
    "old_after_merged": lambda name: consumer(name, "old_merged.kept"),
    "old_parts": mapped,
    "old_day_parts": lambda name: mapped(name, partition_on="ds"),
    "old_sites": lambda name: mapped(name, partition_on="site"),
    "old_cleared": mapped,
    "old_failed": mapped,
    "old_skipped": mapped,
    "old_pending_part": mapped,
    "old_fragment": lambda name: consumer(name, "old_parts.part", "fragment.csv"),
    "old_day_fragment": lambda name: consumer(name, "old_day_parts.part"),
    "old_clean": lambda name: consumer(name, by_store(), "clean/"),
    "old_each_file": lambda name: consumer(name, loose()),
    "old_report": lambda name: consumer(name, "old_clean.kept", "report/{{ ds }}.csv", whole_days()),
}


def dag(name):
    return DAGS[name](name)
