"""What Airflow's database says is going on, and which artifacts that involves."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass, field

from airflow_provider_barca.catalog.entries import task_run_hash
from airflow_provider_barca.compat.database.live_rows import rows_of_live_runs, unconsumed_events
from airflow_provider_barca.compat.database.runs import all_runs
from airflow_provider_barca.compat.database.task_instances import executing_tasks, mapped_tasks
from airflow_provider_barca.gc.inventory import mentions
from airflow_provider_barca.store.artifact import ARTIFACTS_FOLDER, Producer
from airflow_provider_barca.store.names import slug

_CLOCK_SLACK_SECONDS = 300


@dataclass
class Activity:
    """Runs and tasks are named as in the store's keys."""

    mentioned: set[str]
    """The files that unfinished runs, unconsumed events, young rows and each task's newest rows refer to."""

    runs: set[tuple[str, str]]
    unfinished: set[tuple[str, str]]

    executing: dict[tuple[str, str], float]
    """For each Dag and task that is on a worker, a time before its start by any host's clock."""

    ended_lately: set[tuple[str, str]] = field(default_factory=set)


def read_activity(cutoff: float) -> Activity:
    # Each query follows the one whose rows may turn into its own: an event into a run, a running task into XComs.
    since = dt.datetime.fromtimestamp(cutoff, dt.UTC)
    mentioned = _mentioned(unconsumed_events(since, ARTIFACTS_FOLDER))
    executing: dict[tuple[str, str], float] = {}
    unfinished = set()
    for dag_id, task_id, run_id, start in executing_tasks():
        task = (slug(dag_id), slug(task_id))
        began = start.timestamp() - _CLOCK_SLACK_SECONDS if start else 0
        executing[task] = min(began, executing.get(task, began))
        unfinished.add((slug(dag_id), slug(run_id)))
    runs = set()
    ended_lately = set()
    for dag_id, run_id, state, end in all_runs():
        runs.add(run := (slug(dag_id), slug(run_id)))
        if state not in ("success", "failed"):
            unfinished.add(run)
        elif end and end >= since:
            ended_lately.add(run)
    mentioned |= _mentioned(rows_of_live_runs(since, ARTIFACTS_FOLDER))
    return Activity(mentioned, runs, unfinished, executing, ended_lately)


def mapped_task_runs() -> set[str]:
    """Give the catalog's name for each run of a mapped task that Airflow has, and so could clear."""
    return {task_run_hash(Producer(*names)) for names in mapped_tasks()}


def _mentioned(rows: Iterable[str]) -> set[str]:
    return {key for row in rows for key in mentions(row.encode())}
