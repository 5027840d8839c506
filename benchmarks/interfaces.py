"""
Each interface that users call, beside the plain way of doing the same, on a small input and on one ten times as large.

    python -m benchmarks.interfaces [local] [s3] [--only TEXT ...]

The table is TPC-H partsupp, which no other benchmark uses: 80,000 rows and 800,000. Counts are 100 and 1,000.
"""

import argparse
import json
import os
import shlex
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from urllib.parse import quote

import polars as pl

from airflow_provider_barca.locations import open_objects
from benchmarks import data
from benchmarks.measure import interleaved, print_row, seconds
from benchmarks.s3_server import running_radosgw
from benchmarks.scheduled import DEFAULT_BACKEND, STEP_IMPORTS, run
from demo.cluster import Cluster
from tests.s3_server import CONN_ID

COUNTS = (100, 1000)
ROUNDS = 3

COMMANDS = [
    "get steps.in_stock",
    "sql 'select sum(ps_availqty) from steps.in_stock'",
    "status steps.in_stock --sample 5",
    "history steps.in_stock",
    "gc --older-than 30d --dry-run",
    "doctor",
]

TIME_PARSING = """
import time
from airflow.sdk import DAG, task
from airflow.serialization.serialized_objects import DagSerialization
import airflow_provider_barca.ui.plugin
{step_import}
task(lambda: None)
start = time.perf_counter()
with DAG("long") as dag:
    value = 0
    for number in range({steps}):
        @step(task_id=f"step_{{number}}")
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

    def __init__(self, folder, ours, plain, s3_options):
        self.folder, self.s3_options = folder, s3_options
        self.clusters = {"ours": ours, "plain": plain}

    def both(self, measure, rounds=ROUNDS):
        return interleaved({side: side for side in self.clusters}, rounds, measure).values()

    def python(self, script):
        output = subprocess.check_output([sys.executable, "-c", script], env=self.clusters["ours"].env)
        return float(output.split()[-1])

    def tables(self, count):
        def total(dag_id, side):
            return sum(run(self.clusters[side], dag_id, file=supplies(self.folder, count)).durations.values())

        yield "Three steps; by hand", *self.both(partial(total, "steps"))
        yield "Three plain tasks; default backend", *self.both(partial(total, "plain_tasks"), rounds=1)

    def mapping(self, count):
        ours, plain = (run(cluster, "mapping", count=count) for cluster in self.clusters.values())
        yield "Map and reduce", ours.seconds, plain.seconds
        yield "  the reducing step", ours.durations["total"], plain.durations["total"]

    def sensors(self, count):
        rounds = [
            [run(each, "sensors", count=count).durations for each in self.clusters.values()] for _ in range(ROUNDS)
        ]
        for kind in ("file", "partition", "table", "dataset", "function"):
            yield f"Sensor, {kind}", *(sorted(each[kind] for each in side)[1] for side in zip(*rounds, strict=True))

    def reading(self, count):
        ours, file = self.clusters["ours"], supplies(self.folder, count)
        run_id = run(ours, "steps", file=file).run_id
        calls = {"ours": 'get("steps.in_stock")', "plain": "pandas.read_parquet(path, **options)"}
        script = partial(TIME_GET.format, options=self.s3_options)
        yield "get; read_parquet", *self.both(lambda side: self.python(script(call=calls[side])))
        pages = {
            "ours": f"/barca/task?dag_id=steps&run_id={quote(run_id)}&task_id=in_stock&map_index=-1",
            "plain": f"/api/v2/dags/steps/dagRuns/{quote(run_id)}/taskInstances/in_stock/xcomEntries/return_value",
        }
        yield "The view; an XCom by REST", *self.both(lambda side: seconds(partial(ours.fetch, pages[side])))
        start_up = seconds(partial(ours.airflow, "version"))
        for command in COMMANDS:
            taken = seconds(partial(ours.airflow, "barca", *shlex.split(command)))
            yield f"barca {command.split()[0]}; airflow version", taken, start_up
        for cluster in self.clusters.values():
            cluster.env["BENCHMARK_FILE"] = file
        test = "tasks", "test", "steps", "supplies"
        yield "tasks test", *self.both(lambda side: seconds(partial(self.clusters[side].airflow, *test)), rounds=1)

    def parsing(self, count):
        script = partial(TIME_PARSING.format, steps=count // 2)
        yield "Parsing 50 or 500 steps", *self.both(lambda side: self.python(script(step_import=STEP_IMPORTS[side])))


MEASURES = ("tables", "sensors", "reading", "parsing", "mapping")


def supplies(folder, count):
    path = folder / f"supplies-{count}.parquet"
    if not path.exists():
        data.tpch(count / 1000, ["partsupp"], folder)
        pl.read_parquet(folder / "partsupp.parquet").cast({"ps_supplycost": pl.Float64}).write_parquet(path)
        (folder / "partsupp.parquet").unlink()
    return str(path)


def prepare(folder, root):
    """What the sensors wait for is there already, and has settled."""
    objects = open_objects(root)
    for count in COUNTS:
        for name in [*(f"{number}.csv" for number in range(count)), "_SUCCESS"]:
            objects.put(f"files-{count}/ds=7/{name}", b"a\n1\n")
    with closing(sqlite3.connect(folder / "warehouse.db")) as database:
        database.executescript("create table sales (ds); insert into sales values (7)")


def compare(store, measures):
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
        ours = Cluster(folder / "ours", env | {"AIRFLOW__BARCA__STORE": f"{env['BENCHMARK_ROOT']}/store"})
        plain = Cluster(folder / "plain", env | DEFAULT_BACKEND)
        for cluster in (ours, plain):
            stack.enter_context(cluster).add_dags(Path(__file__).with_name("interface_dags.py"), "sensors")
        plain.trigger("mapping", logical_date="2024-01-01T00:00:00Z", conf={"count": 1})
        plain.wait_for_runs("mapping")
        run(ours, "steps", file=supplies(folder, COUNTS[0]))
        bench = Bench(folder, ours, plain, s3_options)
        print(f"\nOn the {store} store, in ms: small, then large")
        print_row("", *["barca", "plain", "speed"] * 2, first=36, width=9)
        for measure in measures:
            for (name, *small), (_, *large) in zip(*(list(getattr(bench, measure)(n)) for n in COUNTS), strict=True):
                cells = [f"{x * 1000:.0f} {y * 1000:.0f} {y / x:.2f}x".split() for x, y in (small, large)]
                print_row(name, *cells[0], *cells[1], first=36, width=9)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stores", nargs="*", default=["local", "s3"])
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES)
    options = parser.parse_args()
    for each in options.stores:
        compare(each, options.only)
