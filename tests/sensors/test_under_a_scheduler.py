import datetime as dt
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import polars as pl
import pytest

from airflow_provider_barca import get
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.testing import run
from tests.sensors.driving import MODES
from tests.testing.examples import load_example

TESTS = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def airflow(cluster):
    dag_ids = [f"waiting_{name}" for name in (*MODES, "daily", "weekly", "restart")]
    cluster.add_dags(TESTS / "dags/waiting.py", *dag_ids)
    return cluster


def at(day, hour=0):
    return f"2024-03-{day:02}T{hour:02}:00:00Z"


def result(cluster, dag_id, run_id, task_id):
    path = f"/dags/{dag_id}/dagRuns/{quote(run_id)}/taskInstances/{task_id}/xcomEntries/return_value"
    return cluster.api("GET", path)["value"]["_barca_artifact"]["value"]


def wait_for_log(cluster, dag_id, run_id, task_id, words):
    cluster.wait(lambda: words in cluster.task_log(dag_id, run_id, task_id), f"{task_id} to say {words}")


def test_each_sensor_in_each_mode_in_a_folder_and_on_s3(airflow, tmp_path, s3_url):
    warehouse = tmp_path / "warehouse.db"
    airflow.api(
        "POST", "/connections", json={"connection_id": "waiting_db", "conn_type": "sqlite", "host": str(warehouse)}
    )
    roots = [str(tmp_path / "in"), s3_url]
    runs = []
    for dag_id in ("waiting_deferred", "waiting_reschedule", "waiting_poke"):  # Last, those that hold workers.
        started = [
            airflow.trigger(dag_id, logical_date=at(1, hour), conf={"root": root}) for hour, root in enumerate(roots)
        ]
        runs += [(dag_id, run_id) for run_id in started]
        for run_id in started:
            for task_id in (
                ["file"] if dag_id == "waiting_poke" else ["file", "partition", "table", "dataset", "function"]
            ):
                wait_for_log(airflow, dag_id, run_id, task_id, "Waiting for")

    for root in roots:
        for key in ("a.csv", "ds=2024-03-01/part-0.csv", "ds=2024-03-01/_SUCCESS"):
            open_object_store(root).put(key, b"delivered")
    with closing(sqlite3.connect(warehouse)) as connection:
        connection.executescript("create table sales as select '2024-03-01' as ds")
    airflow.trigger("waiting_daily", logical_date=at(1, hour=6))

    for dag_id, run_id in runs:
        airflow.wait_for_runs(dag_id, len(roots))
        assert set(airflow.states(dag_id, run_id).values()) == {"success"}, airflow.states(dag_id, run_id)
        assert result(airflow, dag_id, run_id, "texts") == ["delivered"]


def test_a_dag_on_other_dates_gets_its_partition_or_fails_with_the_producer(airflow):
    served, let_down = (airflow.trigger("waiting_weekly", logical_date=at(day, hour=17)) for day in (11, 21))
    for run_id in (served, let_down):
        wait_for_log(airflow, "waiting_weekly", run_id, "wait", "starting")
    airflow.trigger("waiting_daily", conf={"partition": {"ds": "2024-03-10"}})
    failed = airflow.trigger("waiting_daily", logical_date=at(20, hour=6), conf={"fail": True})

    airflow.wait_for_runs("waiting_weekly", 2)  # The sensors' timeout is 12 hours.
    assert result(airflow, "waiting_weekly", served, "use") == "made for 2024-03-10"
    assert airflow.states("waiting_weekly", let_down) == {"wait": "failed", "use": "upstream_failed"}
    blame = f"waiting_daily.make will not run, since waiting_daily.fetch failed in run {failed}"
    assert blame in airflow.task_log("waiting_weekly", let_down, "wait")


def test_a_wait_and_its_deadline_survive_a_killed_triggerer_beside_the_example(airflow, tmp_path):
    airflow.add_dags(TESTS.parent / "dags_examples/exchange_rates.py", "exchange_rates")
    run_id = airflow.trigger("waiting_restart", conf={"root": str(tmp_path)})
    for task_id in ("comes", "never"):
        wait_for_log(airflow, "waiting_restart", run_id, task_id, " starting")
    example = airflow.trigger("exchange_rates")
    airflow.kill("triggerer")
    (tmp_path / "late.csv").touch()
    # By default, a dead triggerer's work is taken over after 30 s.
    airflow.start("triggerer", env={"AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": "10"})

    airflow.wait_for_runs("waiting_restart")
    assert airflow.states("waiting_restart", run_id) == {"comes": "success", "never": "failed"}
    log = airflow.task_log("waiting_restart", run_id, "never")
    assert "Timed out after 25 s waiting for" in log
    assert "holds late.csv" in log
    lines = [json.loads(line) for line in log.splitlines()]
    *_, taken_over, fired = (
        dt.datetime.fromisoformat(line["timestamp"])
        for line in sorted(lines, key=lambda line: line["timestamp"])
        if line["event"].endswith(" starting") or line["event"] == "Trigger fired event"
    )
    assert fired - taken_over < dt.timedelta(seconds=25)  # The new triggerer did not start the 25 s afresh.

    assert [run["state"] for run in airflow.wait_for_runs("exchange_rates")] == ["success"]
    assert result(airflow, "exchange_rates", example, "mean_rate") == 1.25
    assert "the API has no rate for 2025-01-03" in airflow.task_log("exchange_rates", example, "rates")

    # `run` calls the sensor once, and by then the example's API has published one day.
    rates = get("exchange_rates.rates", pl.DataFrame, store=airflow.home / "barca")
    dag = load_example("exchange_rates").exchange_rates
    assert run(dag, conf={"last": "2025-01-01"})["rates"].load(pl.DataFrame).equals(rates.head(1))
    assert run(dag, inputs={"rates": rates})["mean_rate"].load() == 1.25
