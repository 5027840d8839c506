"""What the sample of format 2 was given. Its writer and its tests share this, so nothing here may change."""

from pathlib import Path

import numpy as np
import polars as pl
from airflow.sdk import DAG

from airflow_provider_barca import FileDrop, barca_task, when_complete
from tests.lasting import contents

SAMPLE = Path(__file__).with_name("sample-format-2.tar.gz")
BUCKET = "sample-format-2"
URL = f"s3://sample_s3@{BUCKET}"
NEXT_DAY = "2024-02-01"
STORES = {"store": ["north", "south"]}
MANY_FILES = 24
"""So many inputs do not fit in a reference."""


def results():
    """For each step, its value and its serializer."""
    return contents.results() | {
        "array": (np.array([[1, -2], [3, 4]], ">i2"), None),
        "text": ("# é\n", None),
        "wide": (pl.DataFrame({f"{number:03}{'_' * 100}": [number] for number in range(50)}), None),
    }


def deliveries():
    path = f"{URL}/in/sales/{{store}}/{{ds}}.csv"
    return FileDrop(path, name="sample_deliveries", poke_interval=0.02, existing="ignore")


def rosters():
    return FileDrop(f"{URL}/in/rosters/{{ds}}.csv", name="sample_rosters", poke_interval=0.02)


def whole_days():
    return when_complete("sample_sales.clean", rosters(), per="ds", expect=STORES, name="sample_days")


def late_days():
    return when_complete("sample_sales.clean", per="ds", expect={"store": "east"}, timeout=0.01, name="sample_late")


def new_dag(name, schedule=None):
    dag = DAG(f"sample_{name}", schedule=schedule)
    dag.relative_fileloc = "sample.py"
    return dag


def dag_of_open_stores():
    """It makes a partition for each store in a day's roster."""
    with new_dag("open", schedule=[drop := rosters()]) as dag:

        @barca_task
        def stores(roster: pl.DataFrame):
            return roster["store"].to_list()

        @barca_task(partition_on=["ds", "store"])
        def letters(store):
            return contents.small(len(store))

        letters.expand(store=stores(drop))
    return dag
