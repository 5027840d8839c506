"""
Writes the sample store of format 2: `python -m tests.lasting.write_sample`. It never replaces an archive.

Real Dags, watchers, `retract` and `gc` run on moto's S3, so that no record holds a path of the machine. The archive has
that bucket (`store/`, `in/`, `exports/`), and under `airflow/` the XCom rows and events that Airflow's database held.
"""

import tests.conftest  # noqa: F401  # isort: skip  # Airflow's settings, which must come before Airflow.

import datetime as dt
import io
import json
import os
import tarfile
import tempfile
from pathlib import Path

import polars as pl
import pytest
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.sdk import task
from airflow.sdk.exceptions import AirflowSkipException
from airflow.utils.session import create_session
from sqlalchemy import select, update

from airflow_provider_barca import BarcaDataset, File, barca_task, sink
from airflow_provider_barca.compat.xcom_rows import artifact_row
from airflow_provider_barca.sensors import BarcaFileSensor
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.watchers.ledger import Ledger, LedgerEntry
from tests.cli.running import in_a_pipe
from tests.gc.past import collect, set_state
from tests.lasting.contents import DAY, pushed, small
from tests.lasting.format2_contents import (
    BUCKET,
    MANY_FILES,
    NEXT_DAY,
    SAMPLE,
    URL,
    dag_of_open_stores,
    deliveries,
    late_days,
    new_dag,
    results,
    rosters,
    whole_days,
)
from tests.local_airflow import LocalAirflow, day, prepare_database
from tests.s3_server import running_s3_server
from tests.stores import label, open_catalog, open_store, record
from tests.watchers.driving import until, watching


def put(key, content):
    open_object_store(URL).put(key, content)


def keep(name, value):
    put(f"airflow/{name}.json", json.dumps(value, separators=(",", ":")).encode())


def collected_results(airflow):
    """First, so that `gc` takes nothing else. It takes a result out of a cache, and one partition of a run's two."""
    with new_dag("collected") as dag:
        barca_task(task_id="step", cache=True)(lambda ds=None: [ds])()
    first, _, last = (airflow.run(dag, logical_date=day(number)).succeeded() for number in (1, 2, 3))
    keep("xcom/cached", first.row("step"))
    attempt = last.row("step")["_barca_artifact"]["producer"]["attempt"]
    for number, sites in [(1, "ab"), (2, "a")]:
        run = {"run_after": day(number), "run_id": f"run{number}", "attempt": attempt}
        for index, site in enumerate(sites):
            mapped = {"map_index": index, "map_count": len(sites)}
            result = record(open_catalog("thinned"), [number], partition={"site": site}, **mapped, **run)
            if (number, site) == (1, "a"):
                keep("xcom/removed", artifact_row(result))
    with create_session() as session:  # While the cached step runs, `gc` keeps a note of what left its cache.
        running = {"state": "running", "start_date": dt.datetime.now(dt.UTC) + dt.timedelta(hours=1)}
        session.execute(update(TaskInstance).filter_by(run_id=last.run_id).values(running))
    collect()
    set_state(TaskInstance, "success", dag_id=dag.dag_id)


def every_format(airflow):
    with tempfile.TemporaryDirectory() as folder, new_dag("formats") as dag:
        for name, (_, serializer) in results().items():
            barca_task(task_id=name, serializer=serializer)(lambda name: results()[name][0])(name)
        (note := Path(folder, "note.txt")).write_text("é")
        barca_task(task_id="file")(lambda: File(note))()
        barca_task(task_id="several", multiple_outputs=True)(lambda: {"table": small(3), "count": 1})()
        outcome = airflow.run(dag).succeeded()
    keep("xcom/artifact", outcome.row("json"))
    keep("events/dataset", next(each["extra"] for each in outcome.events if each["asset"].endswith(".wide")))


def count_rows(table: pl.DataFrame):
    return len(table)


def every_row(airflow):
    for number in range(MANY_FILES):
        put(f"in/many/{number:02}.csv", b"n\n%d\n" % number)
    with new_dag("rows") as dag:
        for name in pushed():
            task(task_id=name)(lambda name: pushed()[name])(name)
        batch = BarcaFileSensor(task_id="batch", path=f"{URL}/in/sales/{{store}}/{DAY}.csv")
        many = BarcaFileSensor(task_id="many", path=f"{URL}/in/many/*.csv")
        barca_task(task_id="of_batch", cache=True, partition_on=())(count_rows)(batch.output)
        barca_task(task_id="of_many", partition_on=())(count_rows)(many.output)
        barca_task(task_id="tested")(lambda: small(4))()
    outcome = airflow.run(dag).succeeded()
    for name in [*pushed(), "batch"]:
        keep(f"xcom/{name}", outcome.row(name))
    keep("xcom/file", outcome.row("batch")["_barca_batch"]["items"][0])
    airflow.test_task(dag, "tested").succeeded()


def mapped_results(airflow):
    with new_dag("mapped") as dag:

        @barca_task
        def part(number):
            if number == 2:
                raise AirflowSkipException
            return small(number)

        part.expand(number=[1, 2, 3])
        barca_task(task_id="silent")(lambda number: small(number) if number else None).expand(number=[0, 7])
    outcome = airflow.run(dag).succeeded()
    keep("xcom/parts", outcome.row("silent", "barca_parts"))
    keep("events/whole", next(each["extra"] for each in outcome.events if each["asset"].endswith(".part")))


def results_that_do_not_count(airflow):
    open_catalog("pending").stage(open_store().save(small(6), label("pending")))

    with new_dag("failed") as dag:
        barca_task(task_id="step", cache=True)(lambda: 1 / 0)()
    keep("failed_run", airflow.run(dag).run_id)

    with new_dag("retracted") as dag:
        barca_task(task_id="step")(lambda ds=None: [ds])()
    _, bad = (airflow.run(dag, logical_date=day(number)).succeeded() for number in (1, 2))
    in_a_pipe("retract", "sample_retracted.step", "--run-id", bad.run_id, "--yes")


def watch(asset, *rounds):
    """Gives an event for each round. A round is the files to deliver before it."""
    ledger = Ledger(open_store().objects, asset.name)
    found = []
    with watching(asset) as events:
        until(lambda: ledger.load("start", dict))
        for files in rounds:
            for key, content in files.items():
                put(f"in/{key}", content)
            found.append(events.next())
        until(lambda: ledger.announced() >= int(found[-1]["extra"]["_barca_watcher"]["id"].partition("-")[0]))
    return found


def files_to_exports(airflow):
    put("in/sales/north/ignored.csv", b"n\n0\n")
    rounds = {f"sales/north/{DAY}.csv": b"n,paid\n1,true\n"}, {f"sales/south/{DAY}.csv": b"n,paid\n2,false\n"}
    north, south = watch(drop := deliveries(), *rounds)
    keep("events/watcher", north)

    with new_dag("sales", schedule=[drop]) as dag:

        @barca_task(cache=True)
        @sink(f"{URL}/exports/sales/", partition_by="paid")
        @sink(f"{URL}/exports/{{{{ store }}}}.csv")
        def clean(raw: pl.DataFrame):
            return raw

        clean(drop)
    keep("xcom/calls", airflow.run(dag, started_by=[north, south]).succeeded().row("clean"))
    airflow.run(dag, started_by=[south]).succeeded()  # A cache hit.

    ledger = Ledger(open_store().objects, "drop:sample_busy")
    for number in range(100):  # So many pages make a volume.
        ledger.append([LedgerEntry(f"{number}.parquet", passed_over="no footer")])


def a_file_that_is_corrected_twice(airflow):
    """The run of the first correction is yet to come."""
    versions = (b"store\nnorth\nsouth\n", b"store\nnorth\nwest\n", b"store\nnorth\n")
    rounds = [{f"rosters/{DAY}.csv": content} for content in versions]
    first, second, third, _ = watch(rosters(), *rounds, {f"rosters/{NEXT_DAY}.csv": b"store\nnorth\n"})
    keep("events/overtaken", second)
    for event in (first, third):
        airflow.run(dag_of_open_stores(), started_by=[event]).succeeded()


def a_report_of_a_whole_day(airflow):
    with new_dag("report", schedule=[days := whole_days()]) as dag:

        @barca_task
        def total(sales: pl.DataFrame):
            return sales["n"].sum()

        total(BarcaDataset("sample_sales.clean"))
    (event,) = watch(days, {})
    keep("events/complete", event)
    run_id = airflow.run(dag, started_by=[event]).succeeded().run_id
    with create_session() as session:
        start_date = session.scalar(select(DagRun.start_date).filter_by(dag_id=dag.dag_id))
    keep("report_run", {"run_id": run_id, "start_date": start_date.isoformat()})
    watch(late_days(), {})


def pack():
    objects = open_object_store(URL)
    with tarfile.open(SAMPLE, "x:gz") as archive:
        for key in objects.keys(""):
            member, content = tarfile.TarInfo(key), objects.get(key)
            member.size = len(content)
            member.mtime = int(dt.datetime.now(dt.UTC).timestamp())
            archive.addfile(member, io.BytesIO(content))


WRITERS = (
    collected_results,
    every_format,
    files_to_exports,
    a_file_that_is_corrected_twice,
    a_report_of_a_whole_day,
    every_row,
    mapped_results,
    results_that_do_not_count,
)

if __name__ == "__main__":
    with running_s3_server() as server, pytest.MonkeyPatch.context() as patch:
        os.environ.update(server.env("sample_s3"), AIRFLOW__BARCA__STORE=f"{URL}/store")
        patch.setattr("socket.gethostname", lambda: "sample-host")
        server.client().create_bucket(Bucket=BUCKET)
        prepare_database()
        airflow = LocalAirflow(patch)
        for write in WRITERS:
            write(airflow)
        pack()
