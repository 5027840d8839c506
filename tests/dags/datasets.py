"""Datasets under a real scheduler."""

import time
from pathlib import Path

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG

from airflow_provider_barca import BarcaDataset, barca_task

GATE = Path(__file__).with_name("datasets.gate")


@barca_task
def echo(value):
    return value


@barca_task
def from_conf(dag_run):
    return dag_run.conf["value"]


with DAG("shards", schedule=None):
    echo.override(partition_on="value").expand(value=[1, 2, 3])

with DAG("one_at_a_time", schedule=[BarcaDataset("shards.echo")], max_active_runs=1):

    @barca_task(partition_on=())
    def held(values):
        while not GATE.exists():
            time.sleep(0.1)
        return values if isinstance(values, list) else [values]

    held(BarcaDataset("shards.echo"))

for name in ("left", "right"):
    with DAG(name, schedule=None):
        from_conf()

left, right = BarcaDataset("left.from_conf"), BarcaDataset("right.from_conf")
with DAG("both", schedule=left & right):
    echo([left, right])

with DAG("cleared", schedule=None):
    from_conf()

with DAG("triggering", schedule=None):
    TriggerDagRunOperator(task_id="start", trigger_dag_id="triggered", conf={"value": echo("passed on")})

with DAG("triggered", schedule=None):
    from_conf()
