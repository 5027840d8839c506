"""Drops whose files are corrected, overwritten and removed. Tests steer them as they do the Dags of reruns.py."""

import os
import time
from contextlib import suppress
from pathlib import Path

from airflow.sdk import DAG

from airflow_provider_barca import File, FileDrop, barca_task, when_complete

ROOT = Path(os.environ["AIRFLOW_HOME"], "reruns")


def drop(dag_id, folder, pattern):
    return FileDrop(f"{ROOT}/{dag_id}/{folder}/{pattern}", name=f"{dag_id}_{folder}", settle=0, poke_interval=0.5)


@barca_task
def text(file: File, dag=None):
    """The first task to find `hold` waits for the test before it reads."""
    folder = ROOT / dag.dag_id
    with suppress(FileNotFoundError):
        (folder / "hold").rename(folder / "held")
        while (folder / "held").exists():
            time.sleep(0.1)
    return file.read_text()


@barca_task
def convert(orders: File, rates: File):
    return int(orders.read_text()) * int(rates.read_text())


for name in ("overwritten", "removed", "redelivered"):
    with DAG(name, schedule=[files := drop(name, "in", "{store}.csv")], max_active_runs=1):
        text(files)

orders, rates = (drop("paired", folder, "{ds}.csv") for folder in ("orders", "rates"))
with DAG("paired", schedule=orders & rates):
    convert(orders, rates)

orders, rates = (drop("whole_pairs", folder, "{ds}.csv") for folder in ("orders", "rates"))
with DAG("whole_pairs", schedule=[when_complete(orders, rates, per="ds", name="whole_pairs")]):
    convert(orders, rates)
