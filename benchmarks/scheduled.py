"""Runs of a Dag under a real scheduler. Their times are Airflow's own."""

import datetime as dt
import signal
import sys
from typing import NamedTuple

signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # Leaves the `with` blocks, which stop the servers.

STEP_IMPORTS = {
    "ours": "from airflow_provider_barca import barca_task as step",
    "plain": "from airflow.sdk import task as step",
}
DEFAULT_BACKEND = {"AIRFLOW__CORE__XCOM_BACKEND": "airflow.sdk.bases.xcom.BaseXCom"}


class Timed(NamedTuple):
    run_id: str
    seconds: float
    """From the first task's start to the last one's end."""
    durations: dict[str, float]
    logs: dict[str, str]


def deploy(cluster, dag_id, source):
    (file := cluster.home / f"{dag_id}_dag.py").write_text(source)
    cluster.add_dags(file, dag_id)


def run(cluster, dag_id, **conf):
    count = len(cluster.runs(dag_id)) + 1
    run_id = cluster.trigger(dag_id, conf=conf)
    state = cluster.wait_for_runs(dag_id, count, timeout=600)[-1]["state"]
    tasks = cluster.tasks(dag_id, run_id)
    logs = {task_id: cluster.task_log(dag_id, run_id, task_id) for task_id in {ti["task_id"] for ti in tasks}}
    assert state == "success", [logs[ti["task_id"]][-3000:] for ti in tasks if ti["state"] == "failed"][:1]
    start, end = (
        pick(dt.datetime.fromisoformat(ti[field]) for ti in tasks)
        for pick, field in [(min, "start_date"), (max, "end_date")]
    )
    return Timed(run_id, (end - start).total_seconds(), {ti["task_id"]: ti["duration"] for ti in tasks}, logs)
