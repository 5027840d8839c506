"""The Dags of `benchmarks.interfaces`: each job with barca, and the plain way. A run's conf gives the input."""

import datetime as dt
import os

from airflow.sdk import DAG, Asset, PokeReturnValue, get_parsing_context, task

IS_BARCA = "barca" in os.environ["AIRFLOW__CORE__XCOM_BACKEND"].lower()
ROOT = os.environ["BENCHMARK_ROOT"]
BUCKET_AND_PREFIX = ROOT.partition("@")[2]


def supplies(dag_run):
    import pandas as pd

    return pd.read_parquet(dag_run.conf.get("file") or os.environ["BENCHMARK_FILE"])


def in_stock(table):
    return table[table.ps_availqty > 1000]


def count(table):
    return len(table)


def by_hand(function):
    """A table is passed as the path of a parquet file."""

    def wrapper(path=None, dag_run=None, ti=None):
        import pandas as pd

        options = {}
        if BUCKET_AND_PREFIX:
            from airflow.sdk import Connection

            aws = Connection.get("test_s3")
            keys = {"key": aws.login, "secret": aws.password, "endpoint_url": aws.extra_dejson["endpoint_url"]}
            options = {"storage_options": keys}
        result = function(pd.read_parquet(path, **options) if path else dag_run)
        if not isinstance(result, pd.DataFrame):
            return result
        path = f"{f's3://{BUCKET_AND_PREFIX}' if BUCKET_AND_PREFIX else ROOT}/{ti.id}.parquet"
        result.to_parquet(path, **options)
        return path

    return task(wrapper, task_id=function.__name__)


if IS_BARCA:
    from airflow_provider_barca import barca_task as step
else:
    step = task

for dag_id, decorate in {"steps": step if IS_BARCA else by_hand, "plain_tasks": task}.items():
    with DAG(dag_id, schedule=None):
        decorate(count)(decorate(in_stock)(decorate(supplies)()))

with DAG("mapping", schedule=None):
    items = step(lambda dag_run: list(range(dag_run.conf["count"])), task_id="items")()
    squares = step(lambda n: n * n, task_id="square").expand(n=items)
    step(lambda squares: sum(squares), task_id="total")(squares)


def add_sensors():
    folder = "files-{{ dag_run.conf.count }}"
    if IS_BARCA:
        from airflow_provider_barca import barca_sensor, sensors

        sensors.BarcaFileSensor(task_id="file", path=f"{ROOT}/{folder}/ds=7/*.csv")
        sensors.BarcaPartitionSensor(task_id="partition", path=f"{ROOT}/{folder}", partition={"ds": 7})
        sensors.BarcaTableSensor(task_id="table", conn_id="warehouse", table="sales", partition={"ds": 7})
        sensors.BarcaDatasetSensor(task_id="dataset", dataset="steps.count", newer_than="2020-01-01T00:00:00Z")
        barca_sensor(lambda: True, task_id="function")()
    else:
        from airflow.providers.common.sql.sensors.sql import SqlSensor
        from airflow.providers.standard.sensors.external_task import ExternalTaskSensor

        for task_id, name in {"file": "*.csv", "partition": "_SUCCESS"}.items():
            if BUCKET_AND_PREFIX:
                from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor

                key = f"s3://{BUCKET_AND_PREFIX}/{folder}/ds=7/{name}"
                S3KeySensor(task_id=task_id, bucket_key=key, wildcard_match="*" in name, aws_conn_id="test_s3")
            else:
                from airflow.providers.standard.sensors.filesystem import FileSensor

                FileSensor(task_id=task_id, filepath=f"{ROOT}/{folder}/ds=7/{name}", fs_conn_id="files")
        SqlSensor(task_id="table", conn_id="warehouse", sql="select 1 from sales where ds = 7 limit 1")
        day = dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
        ExternalTaskSensor(task_id="dataset", external_dag_id="steps", execution_date_fn=lambda _: day)
        task.sensor(lambda: True, task_id="function")()
        task.sensor(lambda: PokeReturnValue(True, True), task_id="pushing", outlets=[Asset("sensors.pushing")])()


def add_replayed(count):
    from airflow_provider_barca import FileDrop

    # The watcher writes the files in its ledger and starts no run.
    drop = FileDrop(f"{ROOT}/files-{count}/ds=7/*.csv", name=f"files_{count}", existing="ignore")
    for name, schedule in {"replayed": [drop], "backfilled": "@daily"}.items():
        with DAG(f"{name}_{count}", schedule=schedule, is_paused_upon_creation=True):
            step(lambda: None, task_id="nothing")()


# Each task parses this file, and must not pay for the imports of the other Dags.
running = get_parsing_context().dag_id
if running in (None, "sensors"):
    with DAG("sensors", schedule=None, max_active_tasks=1):
        add_sensors()
if IS_BARCA and not running:
    add_replayed(100)
    add_replayed(1000)
    with DAG("published", schedule=[Asset("supplies")], is_paused_upon_creation=True):
        step(lambda: None, task_id="nothing")()
