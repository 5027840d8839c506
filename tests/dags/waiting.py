"""Dags that wait. A run's conf gives `root`, the folder or S3 prefix to look in."""

import datetime as dt

from airflow.sdk import DAG, task

from airflow_provider_barca import BarcaDataset, File, NotReady, barca_sensor, barca_task
from airflow_provider_barca.sensors import BarcaDatasetSensor, BarcaFileSensor, BarcaPartitionSensor, BarcaTableSensor
from airflow_provider_barca.storage.schemes import open_object_store

ROOT = "{{ dag_run.conf.root }}"
MODES = {"deferred": {}, "poke": {"deferrable": False}, "reschedule": {"deferrable": False, "mode": "reschedule"}}


@barca_task
def texts(files: list[File]):
    return [file.read_text() for file in files]


@barca_sensor
def function(root):
    if not open_object_store(root).stat("a.csv"):
        raise NotReady("a.csv is not there")
    return True


for mode, options in MODES.items():
    options = {"poke_interval": 8 if mode == "reschedule" else 1, "timeout": 170, **options}
    # Sensors that poke hold a worker each, and the cluster has few.
    with DAG(f"waiting_{mode}", schedule=None, max_active_tasks=1 if mode == "poke" else 16):
        texts(BarcaFileSensor(task_id="file", path=f"{ROOT}/*.csv", settle=0.5, **options).output)
        BarcaPartitionSensor(task_id="partition", path=ROOT, partition={"ds": "{{ ds }}"}, settle=0.5, **options)
        BarcaTableSensor(task_id="table", conn_id="waiting_db", table="sales", partition={"ds": "{{ ds }}"}, **options)
        BarcaDatasetSensor(task_id="dataset", dataset="waiting_daily.make", partition={"ds": "{{ ds }}"}, **options)
        function.override(**options | {"poke_interval": 1 if mode == "poke" else 8})(ROOT)


with DAG("waiting_daily", schedule=None):

    @task
    def fetch(dag_run=None):
        assert not dag_run.conf.get("fail")

    @barca_task(partition_on="ds")
    def make(_fetched, ds=None):
        return f"made for {ds}"

    make(fetch())


with DAG("waiting_weekly", schedule=None):

    @barca_task
    def use(made):
        return made

    yesterday = {"ds": "{{ macros.ds_add(ds, -1) }}"}
    use(BarcaDatasetSensor(task_id="wait", dataset=BarcaDataset("waiting_daily.make"), partition=yesterday).output)


with DAG("waiting_restart", schedule=None):
    BarcaFileSensor(task_id="comes", path=f"{ROOT}/late.csv", settle=0)
    BarcaFileSensor(task_id="never", path=f"{ROOT}/never.csv", timeout=dt.timedelta(seconds=25))
