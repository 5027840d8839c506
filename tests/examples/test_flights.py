"""The demo's pipeline, under a scheduler and a step at a time without one."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

from airflow_provider_barca import Artifact, get
from airflow_provider_barca.testing import run
from demo.cluster import AIRFLOW, airflow_env
from demo.flights import DAG_FILE, mean_delays, run_pipeline, sample_files
from tests.testing.examples import assert_same_results, load_example

IN_ONE_PROCESS = """
import sys
from airflow.cli.cli_parser import get_parser
for command in sys.argv[1:]:
    (arguments := get_parser().parse_args(command.split())).func(arguments)
"""


def test_a_delivered_file_becomes_a_report_in_a_second_dag(cluster, tmp_path):
    rows = run_pipeline(cluster)

    assert {row["carrier"]: row["mean_delay"] for row in rows} == mean_delays(sample_files()["flights.csv"])
    flights = load_example("flights")
    for name, content in sample_files().items():
        (tmp_path / name).write_bytes(content)
    files = {f"wait_for_{name}": tmp_path / f"{name}.csv" for name in ("flights", "airlines")}
    for result in (
        run(flights.flights, files, store=tmp_path / "store"),
        run(flights.flights_report, store=tmp_path / "store"),
    ):
        assert set(map(str, result.states.values())) <= {"success", str(["success"] * 3)}
    for dataset in (
        "flights.clean",
        "flights.airports",
        "flights.summarise",
        "flights.delays",
        "flights_report.ranking",
    ):
        assert_same_results(dataset, tmp_path / "store", cluster)
    (report,) = cluster.runs("flights_report")
    delays = get("flights.delays", Artifact, store=cluster.home / "barca")
    assert delays.path in cluster.task_log("flights_report", report["dag_run_id"], "ranking")
    with closing(sqlite3.connect(cluster.home / "airflow.db")) as database:
        dump = "\n".join(database.iterdump())
    assert delays.key in dump
    for cell in ("Hawaiian Airlines", "N14228", "BQN", f"{rows[0]['mean_delay']:.5f}"[:-1]):
        assert f"{cell} " not in dump and f'{cell}"' not in dump


def test_each_step_runs_through_tasks_test(tmp_path):
    def airflow(*arguments, program=(AIRFLOW,)):
        done = subprocess.run([*program, *arguments], env=airflow_env(tmp_path), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    for folder in ("dags", "examples/flights"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(DAG_FILE, tmp_path / "dags")
    files = sample_files()
    for name, content in files.items():
        (tmp_path / "examples/flights" / name).write_bytes(content)
    airflow("db", "migrate")

    steps = ["wait_for_flights", "wait_for_airlines", "clean", "airports"]
    steps += [*(f"summarise --map-index {index}" for index in range(3)), "delays"]
    airflow(*(f"tasks test flights {step}" for step in steps), program=(sys.executable, "-c", IN_ONE_PROCESS))
    log = airflow("tasks", "test", "flights_report", "ranking")

    assert "Alaska Airlines Inc." in log and "mean_delay" in log
    rows = json.loads(airflow("barca", "get", "ranking", "--test", "-o", "value"))
    assert {row["carrier"]: row["mean_delay"] for row in rows} == mean_delays(files["flights.csv"])

    airflow("dags", "test", "flights")
    assert get("delays", store=tmp_path / "barca")["flights"].sum() == sum(row["flights"] for row in rows)
