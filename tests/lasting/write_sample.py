"""
Writes the sample store: `python -m tests.lasting.write_sample`.

Real Dags, watchers and `gc` run on moto's S3, so that no record holds a path of the machine. The archive has that
bucket (`store/`, `in/`, `exports/`), and under `airflow/` the XCom rows and events that Airflow's database held.
"""

import tests.conftest  # noqa: F401  # isort: skip  # Airflow's settings, which must come before Airflow.

import datetime as dt
import io
import json
import os
import tarfile
import tempfile
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from airflow.models.taskinstance import TaskInstance
from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowSkipException
from airflow.utils.session import create_session
from sqlalchemy import update

from airflow_provider_barca import BarcaDataset, File, barca_task, sink
from airflow_provider_barca.catalog.catalog import Catalog
from airflow_provider_barca.compat.stores import open_catalog, open_store
from airflow_provider_barca.sensors import BarcaFileSensor
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.watchers.ledger import Ledger, LedgerEntry
from tests.gc.past import collect, set_state
from tests.lasting.contents import BUCKET, DAY, SAMPLE, URL, deliveries, pushed, results, small, whole_days
from tests.local_airflow import LocalAirflow, day, prepare_database
from tests.s3_server import running_s3_server
from tests.stores import label, record
from tests.watchers.driving import until, watching


def new_dag(name, schedule=None):
    dag = DAG(f"sample_{name}", schedule=schedule)
    dag.relative_fileloc = "sample.py"
    return dag


def keep(name, value):
    open_object_store(URL).put(f"airflow/{name}.json", json.dumps(value, separators=(",", ":")).encode())


def collected_results(airflow):
    """First, so that `gc` takes nothing else. It removes a cached result, a mapped one, and one partition of two."""
    with new_dag("collected") as dag:
        barca_task(task_id="step", cache=True)(lambda ds=None: [ds])()
    for number in (1, 2, 3):
        outcome = airflow.run(dag, logical_date=day(number)).succeeded()
    attempt = outcome.row("step")["_barca_artifact"]["producer"]["attempt"]
    for number, sites in [(1, "ab"), (2, "a")]:
        run = {"run_after": day(number), "run_id": f"run{number}", "attempt": attempt}
        for index, site in enumerate(sites):
            mapped = {"map_index": index, "map_count": len(sites)}
            record(open_catalog("thinned"), [number], partition={"site": site}, **mapped, **run)
        for index in range(2):
            record(open_catalog("remnant"), [number], map_index=index, map_count=2, parts=2, **run)
    objects = open_store().objects
    folder = open_catalog("remnant").folder
    before = {key: objects.get(key) for key in objects.keys(folder) if key.endswith("-0")}
    with create_session() as session:  # While the cached step runs, `gc` keeps a note of what left its cache.
        running = {"state": "running", "start_date": dt.datetime.now(dt.UTC) + dt.timedelta(hours=1)}
        session.execute(update(TaskInstance).filter_by(run_id=outcome.run_id).values(running))
    collect()
    set_state(TaskInstance, "success", dag_id=dag.dag_id)
    for key, content in before.items():  # As if it had been killed between two parts.
        objects.put(key, content)


def every_format(airflow):
    with tempfile.TemporaryDirectory() as folder, new_dag("formats") as dag:
        for name, (_, serializer) in results().items():
            barca_task(task_id=name, serializer=serializer)(lambda name: results()[name][0])(name)
        (note := Path(folder, "note.txt")).write_text("é")
        barca_task(task_id="file")(lambda: File(note))()
        barca_task(task_id="several", multiple_outputs=True)(lambda: {"table": small(3), "count": 1})()
        outcome = airflow.run(dag).succeeded()
    keep("xcom/artifact", outcome.row("json"))
    keep("events/dataset", next(each["extra"] for each in outcome.events if each["asset"].endswith(".json")))


def every_row(airflow):
    with new_dag("rows") as dag:
        for name in pushed():
            task(task_id=name)(lambda name: pushed()[name])(name)
        BarcaFileSensor(task_id="batch", path=f"{URL}/in/{{store}}/{DAY}.csv")
        barca_task(task_id="tested")(lambda: small(4))()
    outcome = airflow.run(dag).succeeded()
    for name in [*pushed(), "batch"]:
        keep(f"xcom/{name}", outcome.row(name))
    keep("xcom/file", outcome.row("batch")["_barca_batch"]["items"][0])
    airflow.test_task(dag, "tested").succeeded()


def mapped_and_unfinished_results(airflow):
    with new_dag("mapped") as dag:

        @barca_task
        def part(number):
            if number == 2:
                raise AirflowSkipException
            return small(number)

        part.expand(number=[1, 2, 3])
    airflow.run(dag).succeeded()

    all_done = SimpleNamespace(all_indexes_done=lambda _: True)
    sealed = Catalog(open_store(), "sealed", all_done)
    record(sealed, small(5), map_index=0, map_count=2, parts=2)
    sealed.newest()
    open_catalog("pending").stage(open_store().save(small(6), label("pending")))

    with new_dag("failed") as dag:
        barca_task(task_id="step", cache=True)(lambda: 1 / 0)()
    keep("failed_run", airflow.run(dag).run_id)


def watch(asset, count, meanwhile=lambda: None):
    ledger = Ledger(open_store().objects, asset.name)
    with watching(asset) as events:
        until(lambda: ledger.load("start", dict))
        meanwhile()
        found = events.take(count)
        last = max(int(event["extra"]["_barca_watcher"]["id"].partition("-")[0]) for event in found)
        until(lambda: (ledger.load("announced", dict) or {}).get("through") == last)
    return found


def files_to_a_report(airflow):
    inbox, drop = open_object_store(f"{URL}/in"), deliveries()
    files = {
        f"north/{DAY}.csv": b"n,paid\n1,true\n",
        f"south/{DAY}.csv": b"n,paid\n2,false\n",
        "west/late.csv": b"n\n3\n",
    }
    inbox.put("north/ignored.csv", b"n\n0\n")
    events = watch(drop, 3, lambda: [inbox.put(key, content) for key, content in files.items()])
    north, south, west = sorted(events, key=lambda event: event["extra"]["file"]["key"])
    keep("events/watcher", north)

    with new_dag("sales", schedule=[drop]) as dag:

        @barca_task(cache=True)
        @sink(f"{URL}/exports/sales/", partition_by="paid")
        @sink(f"{URL}/exports/{{{{ store }}}}.csv")
        def clean(raw: pl.DataFrame):
            return raw

        clean(drop)
    for event in (north, south, south):  # The last is a cache hit.
        airflow.run(dag, started_by=[event]).succeeded()
    inbox.put("west/late.csv", b"being written")
    assert airflow.run(dag, started_by=[west]).states == {"clean": "skipped"}
    inbox.put("west/late.csv", files["west/late.csv"])

    with new_dag("report", schedule=[days := whole_days()]) as dag:

        @barca_task
        def total(sales: pl.DataFrame):
            return sales["n"].sum()

        total(BarcaDataset("sample_sales.clean"))
    keep("report_run", airflow.run(dag, started_by=watch(days, 1)).succeeded().run_id)

    ledger = Ledger(open_store().objects, "drop:sample_busy")
    for number in range(100):  # So many pages make a volume.
        ledger.append([LedgerEntry(f"{number}.parquet", passed_over="no footer")])


def pack():
    objects = open_object_store(URL)
    with tarfile.open(SAMPLE, "x:gz") as archive:
        for key in objects.keys(""):
            member, content = tarfile.TarInfo(key), objects.get(key)
            member.size, member.mtime = len(content), int(dt.datetime.now(dt.UTC).timestamp())
            archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    with running_s3_server() as server, pytest.MonkeyPatch.context() as patch:
        os.environ.update(server.env("sample_s3"), AIRFLOW__BARCA__STORE=f"{URL}/store")
        patch.setattr("socket.gethostname", lambda: "sample-host")
        server.client().create_bucket(Bucket=BUCKET)
        prepare_database()
        airflow = LocalAirflow(patch)
        for write in (collected_results, every_format, files_to_a_report, every_row, mapped_and_unfinished_results):
            write(airflow)
        pack()
