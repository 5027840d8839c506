"""What barca adds to a step that passes a small dict, under a real scheduler, and to Airflow's imports."""

import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measure import print_target
from benchmarks.scheduled import DEFAULT_BACKEND, STEP_IMPORTS, deploy, run
from demo.cluster import Cluster, airflow_env

ROUNDS, STEPS = 7, 10

CHAIN = """
from airflow.sdk import DAG
{imports}

@step
def count(state):
    return {{"count": state["count"] + 1, "label": "a small dict"}}

with DAG("chain"):
    state = {{"count": 0}}
    for _ in range({steps}):
        state = count(state)
"""

TIME_IMPORTS = """
import time
start = time.perf_counter()
from airflow.sdk import dag, task
task(lambda: None)
between = time.perf_counter()
import airflow_provider_barca.xcom
from airflow_provider_barca import barca_task
print(between - start, time.perf_counter() - between)
"""


def imports(home):
    env = airflow_env(home) | DEFAULT_BACKEND
    runs = [subprocess.check_output([sys.executable, "-c", TIME_IMPORTS], env=env).split()[-2:] for _ in range(ROUNDS)]
    airflows, ours = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
    print(f"Imports: Airflow {airflows * 1000:.0f} ms, then the backend and the decorator {ours * 1000:.0f} ms")
    print_target("Imports with barca / without", (airflows + ours) / airflows, must=1.1, aim=1, at_most=True)


def run_chain(cluster):
    """For each step: its share of the run, and the task's own duration."""
    timed = run(cluster, "chain")
    return timed.seconds / STEPS, statistics.median(timed.durations.values())


def chains(folder):
    with ExitStack() as stack:
        clusters = {}
        for name, line in STEP_IMPORTS.items():
            clusters[name] = stack.enter_context(Cluster(folder / name, DEFAULT_BACKEND if name == "plain" else {}))
            deploy(clusters[name], "chain", CHAIN.format(imports=line, steps=STEPS))
            run_chain(clusters[name])
        rounds = [[run_chain(cluster) for cluster in clusters.values()] for _ in range(ROUNDS)]
    for index, measure in enumerate(["A step of a chain, scheduling included", "The task's own duration"]):
        ours, plain = (statistics.median(each[side][index] for each in rounds) for side in (0, 1))
        print(f"{measure}: @barca_task {ours * 1000:.0f} ms, @task {plain * 1000:.0f} ms")
        print_target(f"{measure}, ours / plain", ours / plain, must=1.15, aim=1, at_most=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        imports(Path(scratch, "imports"))
        chains(Path(scratch))
