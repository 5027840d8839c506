"""
Ten chained polars steps on 50,000 rows: under `testing.run`, Dagster's `materialize` and `airflow dags test`.

Dagster is installed in its own virtual environment, `.bench/dagster`, unless DAGSTER_PYTHON names a Python with it.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from benchmarks.measure import interleaved, print_row, print_target, seconds
from demo.cluster import AIRFLOW, airflow_env

CHAIN = """
import polars as pl

def source():
    number = pl.int_range(50_000)
    return pl.select(id=number, store=(number % 50).cast(pl.String), amount=number * 7919 % 1000 / 4, steps=1)

def follow(orders: pl.DataFrame):
    return orders.with_columns(pl.col("amount") * 1.01, pl.col("steps") + 1)
"""

OURS = """
from airflow.sdk import DAG
from airflow_provider_barca import barca_task

with DAG("chain", schedule=None) as dag:
    table = barca_task(source)()
    for number in range(1, 10):
        table = barca_task(task_id=f"step_{number}")(follow)(table)

def once():
    from airflow_provider_barca.testing import run

    return run(dag)["step_9"].load(pl.DataFrame)
"""

DAGSTER = """
import dagster as dg

assets = [dg.asset(name="step_0")(source)]
for number in range(1, 10):
    assets.append(dg.asset(name=f"step_{number}", ins={"orders": dg.AssetIn(f"step_{number - 1}")})(follow))

def once():
    return dg.materialize(assets).output_for_node("step_9")
"""

# Each stays up, so that its imports are warm, and makes one run for each line that it is sent.
SERVE = """
import gc, os, sys, time

with open(int(sys.argv[1]), "w", buffering=1) as answers:
    for _ in sys.stdin:
        gc.collect()
        start = time.perf_counter()
        table = once()
        print(time.perf_counter() - start, file=answers)
        assert table["steps"].sum() == 500_000
"""


def dagster_python():
    if python := os.environ.get("DAGSTER_PYTHON"):
        return python
    folder = Path(__file__).parents[1] / ".bench/dagster"
    if not (folder / "bin/dagster").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", "dagster", f"polars=={version('polars')}"], check=True)
    return folder / "bin/python"


def serve(python, source, file, env, stack):
    """Give a function that makes one run, and gives its seconds."""
    file.write_text(CHAIN + source + SERVE)
    reading, writing = os.pipe()
    log = stack.enter_context(file.with_suffix(".log").open("w"))
    streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "pass_fds": [writing]}
    process = stack.enter_context(subprocess.Popen([python, file, str(writing)], env=env, bufsize=0, **streams))
    os.close(writing)
    answers = stack.enter_context(os.fdopen(reading))

    def once():
        process.stdin.write(b"\n")
        return float(answers.readline() or sys.exit(file.with_suffix(".log").read_text()[-3000:]))

    once()
    return once


def main():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        home = Path(folder)
        env = airflow_env(home) | {"DAGSTER_DISABLE_TELEMETRY": "1"}
        env.pop("DAGSTER_HOME", None)  # Without one, `materialize` keeps its records in memory and sends no telemetry.
        contenders = {
            "testing.run": serve(sys.executable, OURS, home / "ours.py", env, stack),
            "Dagster's materialize": serve(dagster_python(), DAGSTER, home / "theirs.py", env, stack),
        }
        taken = interleaved(contenders, rounds=15, measure=lambda once: once())

        def airflow(*arguments):
            subprocess.run([AIRFLOW, *arguments], env=env, check=True, capture_output=True)

        (home / "dags").mkdir()
        (home / "dags/chain.py").write_text(CHAIN + OURS)
        airflow("db", "migrate")
        taken |= interleaved({"airflow dags test": lambda: airflow("dags", "test", "chain")}, 3, seconds)
    for name, median in taken.items():
        print_row(name, f"{median:.3f} s")
    ours, dagster, dags_test = taken.values()
    reached = [
        print_target("The time of run, over that of materialize", ours / dagster, must=1, aim=0.5, at_most=True),
        print_target("The time of airflow dags test, over that of run", dags_test / ours, must=20, aim=20),
    ]
    sys.exit(not all(reached))


if __name__ == "__main__":
    main()
