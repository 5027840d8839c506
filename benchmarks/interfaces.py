"""
Each interface that users call, beside the plain way of doing the same, on a small input and on one ten times as large.

    python -m benchmarks.interfaces [local] [s3] [--only MEASURE ...] [--items COUNT ...]

The table is TPC-H partsupp, which no other benchmark uses: 80,000 rows and 800,000. Counts are 100 and 1,000.
`--items` gives other counts for `mapping`, which takes by far the longest.
"""

import argparse
import datetime as dt
import json
import os
import shlex
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from urllib.parse import quote

import httpx
import polars as pl

from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.watchers.ledger import Ledger
from benchmarks import data
from benchmarks.measure import interleaved, print_row, seconds
from benchmarks.s3_server import running_radosgw
from benchmarks.scheduled import DEFAULT_BACKEND, STEP_IMPORTS, run
from demo.cluster import Cluster
from tests.s3_server import CONN_ID

COUNTS = (100, 1000)
ROUNDS = 3
WRITERS = ("scheduler", "dag-processor", "triggerer")

SCRIPTED = [
    "get steps.in_stock",
    "sql 'select sum(ps_availqty) from steps.in_stock'",
    "status steps.in_stock --sample 5",
    "history steps.in_stock",
]
"""Airflow has no command like these, so their plain way is `READ_OBJECT`."""

NEAREST_COMMANDS = {
    "gc --older-than 30d --dry-run": "db clean --clean-before-timestamp 2020-01-01 --dry-run",
    "doctor": "jobs check --job-type TriggererJob",
}

# The scheduler goes over all of a run's tasks in each round, so it is given few, long rounds, and little else to do.
FOR_MAPPING = {
    "AIRFLOW__CORE__PARALLELISM": "32",
    "AIRFLOW__CORE__MAX_ACTIVE_TASKS_PER_DAG": "32",
    "AIRFLOW__SCHEDULER__MAX_TIS_PER_QUERY": "32",
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "1",
    "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "5",
}

READ_OBJECT = """
import airflow.__main__
if {path!r}.startswith("s3:"):
    from airflow.providers.amazon.aws.hooks.s3 import S3Hook
    S3Hook({conn_id!r}).get_key({path!r}).get()["Body"].read()
else:
    open({path!r}, "rb").read()
"""

COPY_AND_POST = """
import airflow.__main__, httpx, shutil
if {path!r}.startswith("s3:"):
    from airflow.providers.amazon.aws.hooks.s3 import S3Hook
    S3Hook({conn_id!r}).load_file({file!r}, {path!r}, replace=True)
else:
    shutil.copy({file!r}, {path!r})
api = httpx.Client(base_url={url!r}, headers={{"Authorization": "Bearer {token}"}}, trust_env=False)
(asset,) = api.get("/api/v2/assets", params={{"uri": "supplies"}}).json()["assets"]
api.post("/api/v2/assets/events", json={{"asset_id": asset["id"], "extra": {{"path": {path!r}}}}}).raise_for_status()
"""

TIME_PARSING = """
import time
from airflow.sdk import DAG, Asset, task
from airflow.serialization.serialized_objects import DagSerialization
import airflow_provider_barca.ui.plugin
{step_import}
task(lambda: None)
start = time.perf_counter()
with DAG("long") as dag:
    value = 0
    for number in range({steps}):
        @step(task_id=f"step_{{number}}", outlets=[Asset(f"long.step_{{number}}")] if {outlets} else [])
        def add(before):
            return before + 1
        value = add(value if number % 10 else 0)
DagSerialization.to_dict(dag)
print(time.perf_counter() - start)
"""

TIME_GET = """
import time, pandas
from airflow_provider_barca import Artifact, get
path = get("steps.in_stock", Artifact).path
options = {{"storage_options": {options}}} if path.startswith("s3:") else {{}}
start = time.perf_counter()
{call}
print(time.perf_counter() - start)
"""


class Bench:
    """Each measure gives rows of a name, barca's seconds and the plain way's, for one size."""

    def __init__(self, folder, env, s3_options):
        self.folder, self.root, self.s3_options = folder, env["BENCHMARK_ROOT"], s3_options
        self.envs = {"ours": env | {"AIRFLOW__BARCA__STORE": f"{self.root}/store"}, "plain": env | DEFAULT_BACKEND}
        self.clusters, self.running = {}, ExitStack()

    def start(self, side, settings=None):
        home = Path(tempfile.mkdtemp(dir=self.folder))
        cluster = self.running.enter_context(Cluster(home, self.envs[side] | (settings or {})))
        cluster.add_dags(Path(__file__).with_name("interface_dags.py"), "sensors")
        return cluster

    def stop(self):
        self.running.close()
        self.clusters.clear()

    def cluster(self, side):
        """It starts on first use, with the run that the Dataset and external task sensors wait for."""
        if side not in self.clusters:
            cluster = self.clusters[side] = self.start(side)
            file = supplies(self.folder, COUNTS[0])
            cluster.trigger("steps", logical_date="2024-01-01T00:00:00Z", conf={"file": file})
            cluster.wait_for_runs("steps")
        return self.clusters[side]

    def both(self, measure, rounds=ROUNDS):
        return interleaved({side: side for side in self.envs}, rounds, measure).values()

    def output(self, script):
        return subprocess.check_output([sys.executable, "-c", script], env=self.cluster("ours").env)

    def python(self, script):
        return float(self.output(script).split()[-1])

    def command(self, text):
        return seconds(partial(self.cluster("ours").airflow, *shlex.split(text)))

    def tables(self, count):
        def total(dag_id, side):
            return sum(run(self.cluster(side), dag_id, file=supplies(self.folder, count)).durations.values())

        yield "Three steps; by hand", *self.both(partial(total, "steps"))
        yield "Three plain tasks; default backend", *self.both(partial(total, "plain_tasks"), rounds=1)

    def sensors(self, count):
        clusters = list(map(self.cluster, self.envs))
        rounds = [[run(each, "sensors", count=count).durations for each in clusters] for _ in range(ROUNDS)]
        ours, plain = (
            {kind: statistics.median(each[kind] for each in side) for kind in side[0]}
            for side in zip(*rounds, strict=True)
        )
        for kind in ("file", "partition", "table", "dataset", "function"):
            yield f"Sensor, {kind}", ours[kind], plain[kind]
        yield "  against an XCom and an outlet", ours["function"], plain["pushing"]

    def reading(self, count):
        ours = self.cluster("ours")
        run_id = run(ours, "steps", file=supplies(self.folder, count)).run_id
        calls = {"ours": 'get("steps.in_stock")', "plain": "pandas.read_parquet(path, **options)"}
        script = partial(TIME_GET.format, options=self.s3_options)
        yield "get; read_parquet", *self.both(lambda side: self.python(script(call=calls[side])))

        def fetch(task_id, side):
            pages = {
                "ours": f"/barca/task?dag_id=steps&run_id={quote(run_id)}&task_id={task_id}&map_index=-1",
                "plain": f"/api/v2/dags/steps/dagRuns/{quote(run_id)}/taskInstances/{task_id}/xcomEntries/return_value",
            }
            return seconds(partial(ours.fetch, pages[side]))

        self.both(partial(fetch, "supplies"), rounds=1)  # The API server imports the view.
        yield "The view; an XCom by REST", *self.both(partial(fetch, "in_stock"), rounds=1)
        yield "  the same page again", *self.both(partial(fetch, "in_stock"))

    def commands(self, count):
        ours = self.cluster("ours")
        run(ours, "steps", file=supplies(self.folder, count))
        path = ours.airflow("barca", "get", "steps.in_stock", "-o", "path").stdout.strip()
        reading = seconds(partial(self.output, READ_OBJECT.format(path=path, conn_id=CONN_ID)))
        start_up = self.command("version")
        for command in [*SCRIPTED, *NEAREST_COMMANDS]:
            taken, nearest = self.command(f"barca {command}"), NEAREST_COMMANDS.get(command)
            yield f"barca {command.split()[0]}; airflow version", taken, start_up
            if nearest:
                yield f"  against {' '.join(nearest.split()[:2])}", taken, self.command(nearest)
            else:
                yield "  against reading the object", taken, reading

    def publishing(self, count):
        ours, file = self.cluster("ours"), supplies(self.folder, count)
        login = {"username": "admin", "password": ours.password}
        token = httpx.post(f"{ours.url}/auth/token", json=login, trust_env=False).json()["access_token"]
        ours.env["BARCA_API_TOKEN"] = token
        path = f"{self.root.replace(f'{CONN_ID}@', '')}/published.parquet"
        script = COPY_AND_POST.format(file=file, path=path, conn_id=CONN_ID, url=ours.url, token=token)
        taken = self.command(f"barca publish {file} supplies")
        yield "barca publish; a copy and an event", taken, seconds(partial(self.output, script))

    def replaying(self, count):
        """The Dags are paused, so the runs are made and none begins."""
        ours, dag_id = self.cluster("ours"), f"replayed_{count}"
        ledger = partial(Ledger, open_object_store(f"{self.root}/store"), f"drop:files_{count}")
        dag = ours.api("PATCH", f"/dags/{dag_id}", json={"is_paused": False})
        ours.api("PUT", f"/parseDagFile/{dag['file_token']}")  # Airflow starts a watcher as it parses.
        ours.wait(lambda: len(list(ledger().entries())) >= count, "the watcher", timeout=60)
        ours.api("PATCH", f"/dags/{dag_id}", json={"is_paused": True})
        for name in WRITERS:  # Against them, `backfill create` finds SQLite locked.
            ours.kill(name)
        last = dt.date(2020, 1, 1) + dt.timedelta(days=count - 1)
        backfill = f"backfill create --dag-id backfilled_{count} --from-date 2020-01-01 --to-date {last}"
        yield "barca replay; backfill create", self.command(f"barca replay files_{count}"), self.command(backfill)
        assert len(ours.runs(dag_id)) == len(ours.runs(f"backfilled_{count}")) == count
        listing = f"dags list-runs {dag_id} -o json"
        yield "barca files; dags list-runs", self.command(f"barca files files_{count}"), self.command(listing)
        for name in WRITERS:
            ours.start(name)

    def testing(self, count):
        def test(side):
            (cluster := self.cluster(side)).env["BENCHMARK_FILE"] = supplies(self.folder, count)
            return seconds(partial(cluster.airflow, "tasks", "test", "steps", "supplies"))

        yield "tasks test", *self.both(test, rounds=1)

    def parsing(self, count):
        def parse(side, outlets=False):
            script = TIME_PARSING.format(steps=count // 2, step_import=STEP_IMPORTS[side], outlets=outlets)
            return self.python(script)

        yield "Parsing 50 or 500 steps", *self.both(parse)
        yield "  against tasks with an outlet each", *self.both(lambda side: parse(side, outlets=side == "plain"))

    def mapping(self, count):
        """One Airflow at a time, and only the parts of it that tasks need."""

        def run_alone(side):
            self.stop()
            cluster = self.start(side, FOR_MAPPING)
            cluster.kill("triggerer")
            cluster.kill("dag-processor")
            run(cluster, "mapping", count=1)  # The API server's first task takes seconds.
            return run(cluster, "mapping", count=count)

        ours, plain = map(run_alone, self.envs)
        yield "Map and reduce", ours.seconds, plain.seconds
        yield "  the reducing step", ours.durations["total"], plain.durations["total"]


MEASURES = ("tables", "sensors", "reading", "commands", "publishing", "testing", "parsing", "replaying", "mapping")


def supplies(folder, count):
    path = folder / f"supplies-{count}.parquet"
    if not path.exists():
        data.tpch(count / 1000, ["partsupp"], folder)
        pl.read_parquet(folder / "partsupp.parquet").cast({"ps_supplycost": pl.Float64}).write_parquet(path)
        (folder / "partsupp.parquet").unlink()
    return str(path)


def prepare(folder, root):
    """What the sensors wait for is there already, and has settled."""
    objects = open_object_store(root)
    for count in COUNTS:
        for name in [*(f"{number}.csv" for number in range(count)), "_SUCCESS"]:
            objects.put(f"files-{count}/ds=7/{name}", b"a\n1\n")
    with closing(sqlite3.connect(folder / "warehouse.db")) as database:
        database.executescript("create table sales (ds); insert into sales values (7)")


def compare(store, measures, items):
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, s3_options = Path(name), None
        env = {
            "BENCHMARK_ROOT": f"{folder}/root",
            "AIRFLOW_CONN_WAREHOUSE": json.dumps({"conn_type": "sqlite", "host": f"{folder}/warehouse.db"}),
            "AIRFLOW_CONN_FILES": "fs://",
            "AIRFLOW__CORE__PARALLELISM": "16",  # as many as Airflow lets one run have
        }
        if store == "s3":
            server = stack.enter_context(running_radosgw())
            server.client().create_bucket(Bucket="bench")
            os.environ.update(server.env())
            env |= server.env() | {"BENCHMARK_ROOT": f"s3://{CONN_ID}@bench/root"}
            aws = server.connection()
            s3_options = {"key": aws["login"], "secret": aws["password"], "endpoint_url": server.endpoint}
        prepare(folder, env["BENCHMARK_ROOT"])
        bench = Bench(folder, env, s3_options)
        stack.callback(bench.stop)
        print(f"\nOn the {store} store, in ms: small, then large")
        print_row("", *["barca", "plain", "speed"] * 2, first=36, width=9)
        for measure in measures:
            sizes = [list(getattr(bench, measure)(count)) for count in (items if measure == "mapping" else COUNTS)]
            for rows in zip(*sizes, strict=True):
                cells = " ".join(f"{x * 1000:.0f} {y * 1000:.0f} {y / x:.2f}x" for _, x, y in rows)
                print_row(rows[0][0], *cells.split(), first=36, width=9)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stores", nargs="*", default=["local", "s3"])
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES)
    parser.add_argument("--items", nargs="+", type=int, default=COUNTS)
    options = parser.parse_args()
    for each in options.stores:
        compare(each, options.only, options.items)
