"""Results, errors and refusals, and that a run leaves nothing behind."""

import datetime as dt
import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from airflow.sdk import DAG, Connection, CronDataIntervalTimetable, Variable, task, task_group
from airflow.sdk.exceptions import AirflowNotFoundException, AirflowSensorTimeout, AirflowSkipException, TaskDeferred
from airflow.sdk.execution_time import task_runner, xcom

from airflow_provider_barca import BarcaError, NotReady, barca_sensor, barca_task
from airflow_provider_barca.sinks.export import SCRATCH_EXPORTS
from airflow_provider_barca.testing import run


def test_each_kind_of_result():
    @barca_task
    def skips():
        raise AirflowSkipException

    with DAG("kinds", schedule=None, params={"n": 1}) as dag:
        split = barca_task(task_id="split", outputs=("a", "b"))(lambda: {"a": 1, "b": 2})()
        barca_task(task_id="mapped")(lambda n: n * 2).expand(n=[1, 2])
        barca_task(task_id="quiet", do_xcom_push=False)(lambda: 3)()
        PythonOperator(task_id="plain", python_callable=lambda params: {params["n"]})
        skips()
    result = run(dag, conf={"n": 5})
    assert {name: each.load() for name, each in result["split"].items()} == {"a": 1, "b": 2}
    assert [each.load() for each in [*result["mapped"], result[split["b"]], result["quiet"]]] == [2, 4, 2, 3]
    assert result["plain"] == {5}
    assert (result.states["mapped"], result.states["skips"]) == (["success", "success"], "skipped")
    with pytest.raises(BarcaError, match="its state is skipped"):
        result["skips"]


def test_the_partition_dates_a_scheduled_run():
    with DAG("daily", schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC")) as dag:
        task(task_id="dates")(lambda ds=None, data_interval_start=None: [ds, str(data_interval_start.date())])()
    assert run(dag, partition={"ds": "2024-01-31"})["dates"] == ["2024-01-31", "2024-01-30"]


def test_an_error_is_raised_as_it_is_after_the_retries_and_teardowns():
    error = KeyError("mine")
    calls = []

    @barca_task(retries=2, retry_delay=dt.timedelta(hours=1))
    def fails():
        calls.append("try")
        raise error

    with DAG("failing", schedule=None) as dag:
        fails() >> task(task_id="tidy")(lambda: calls.append("tidy"))().as_teardown()
    with pytest.raises(KeyError) as caught:
        run(dag)
    assert caught.value is error
    assert calls == ["try", "try", "try", "tidy"]


@pytest.mark.parametrize("options", [{}, {"deferrable": False}, {"deferrable": False, "mode": "reschedule"}])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_sensor_is_called_once(options, is_mapped):
    calls = []

    @barca_sensor(retries=1, **options)
    def ready(n):
        calls.append(n)
        if len(calls) == 1:
            raise NotReady("no rates yet")
        return n

    with DAG("waiting", schedule=None) as dag:
        ready.expand(n=[7]) if is_mapped else ready(7)
    with pytest.raises(AirflowSensorTimeout, match="no rates yet"):
        run(dag)
    assert calls == [7]
    assert "success" in run(dag).states["ready"]
    assert is_mapped or dag.get_task("ready").timeout > 0


def test_variables_and_connections_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_REGION", "north")
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", "postgres://me:pass-of-the-shop@db/shop")

    @barca_task
    def look(region):
        with pytest.raises(AirflowNotFoundException):
            Connection.get("absent")
        Variable.set("seen", "yes")
        return [region, Connection.get("shop").host, Variable.get("absent", "default"), Variable.get("seen")]

    assert run(look, {"region": "{{ var.value.region }}"})["look"].load() == ["north", "db", "default", "yes"]


def test_what_it_cannot_do_is_refused_before_any_task_runs():
    calls = []
    first = task(task_id="first")(lambda: calls.append(1))
    with DAG("shell", schedule=None) as shell:
        first() >> BashOperator(task_id="ls", bash_command="ls") >> task.bash(task_id="pwd")(lambda: "pwd")()
    with pytest.raises(BarcaError, match=r"not ls \(BashOperator\), pwd \(@task.bash\)"):
        run(shell)
    with DAG("looping", schedule=None) as looping:
        task_group(group_id="again")(lambda: first()).loop(max_iterations=2)
    with pytest.raises(BarcaError, match="the loop again"):
        run(looping)
    with ThreadPoolExecutor() as pool, pytest.raises(BarcaError, match="main thread"):
        pool.submit(run, first).result()
    assert not calls


def test_a_task_that_needs_more_of_airflow_is_refused_by_name():
    @task
    def defers():
        raise TaskDeferred(trigger=TimeDeltaTrigger(dt.timedelta(days=1)), method_name="execute")

    with pytest.raises(BarcaError, match="defers defers, which needs a real Airflow"):
        run(defers)
    with pytest.raises(BarcaError, match="counts sends Airflow the request GetDRCount"):
        run(task(task_id="counts")(lambda ti=None: ti.get_dr_count("other")))


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_the_process_is_left_as_it_was(error):
    def process():
        root = logging.getLogger()
        handlers = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGALRM)]
        airflow = [xcom.XCom, task_runner.XCom, getattr(task_runner, "SUPERVISOR_COMMS", None)]
        tables = duckdb.sql("show tables").fetchall()
        return dict(os.environ), handlers, root.level, list(root.handlers), airflow, SCRATCH_EXPORTS.get(), tables

    @barca_task(execution_timeout=dt.timedelta(minutes=1), retries=1)
    def untidy():
        assert "LEFT_BY_A_TASK" not in os.environ
        os.environ["LEFT_BY_A_TASK"] = "1"
        duckdb.sql("create table left_by_a_task as select 1")
        raise error

    before = process()
    with pytest.raises(error):
        run(untidy)
    assert process() == before


SCRIPT = """
import os, polars as pl
from airflow.sdk import dag, task
from airflow.sdk.execution_time import xcom
from airflow_provider_barca import barca_task, sink
from airflow_provider_barca.testing import run

@dag
def chain():
    @barca_task
    @sink("~/exports/orders.csv")
    def orders():
        return pl.DataFrame({"amount": [5, 7]})

    @task
    def count(orders):
        return len(orders)

    count(orders())

result = run(chain)
assert (result["count"], result["orders"].load(pl.DataFrame).height, xcom.XCom.__name__) == (2, 2, "BaseXCom")
assert len(list(result.exports.rglob("orders.csv"))) == 1
"""


def test_it_needs_no_airflow_home_and_leaves_no_file(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    env |= {"HOME": str(tmp_path), "TMPDIR": str(tmp_path), "AIRFLOW__BARCA__STORE": str(tmp_path / "real")}
    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [script]


def test_a_steps_path_reaches_a_plain_task():
    with DAG("paths", schedule=None) as dag:
        made = barca_task(task_id="made")(lambda: b"abc")()
        task(task_id="size")(lambda path: os.path.getsize(path))(made.path)
    assert (run(dag)["size"], run(dag, inputs={made: b"a"})["size"]) == (3, 1)


@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_runs_conf_and_a_tasks_changes_do_not_stay_in_the_dags_params(is_mapped):
    @task(params={"own": 1})
    def shows(n, params=None):
        params["seen"].append(n)
        return params

    with DAG("params", schedule=None, params={"rate": 1, "seen": []}) as dag:
        shows.expand(n=[7]) if is_mapped else shows(7)
    for conf in ({"rate": 2, "own": 3}, {}):
        expected = {"rate": 1, "own": 1, "seen": [7]} | conf
        assert run(dag, conf=conf)["shows"] == ([expected] if is_mapped else expected)


def test_a_task_that_changes_folder_does_so_only_for_itself(tmp_path):
    before = os.getcwd()
    with DAG("moves", schedule=None) as dag:
        task(task_id="moves")(lambda: os.chdir(tmp_path))() >> task(task_id="looks")(lambda: os.getcwd())()
    assert (run(dag)["looks"], os.getcwd()) == (before, before)


def test_a_run_that_fails_with_no_error_of_a_task_is_an_error():
    @task
    def skips():
        raise AirflowSkipException

    with DAG("fails", schedule=None) as dag:
        barca_task(task_id="each", trigger_rule="none_failed")(lambda n: n).expand(n=skips())
    with pytest.raises(BarcaError, match="Airflow would fail this run: each"):
        run(dag)


def test_none_that_is_given_for_an_index_drops_its_item():
    with DAG("drops", schedule=None) as dag:
        odd = barca_task(task_id="odd")(lambda n: n if n % 2 else None).expand(n=[1, 2])
        barca_task(task_id="all")(lambda items: items)(odd)
    assert run(dag, inputs={"odd": [1, None]})["all"].load() == run(dag)["all"].load() == [1]
