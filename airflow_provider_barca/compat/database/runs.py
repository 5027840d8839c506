"""Dag runs."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator
from typing import Any, NamedTuple

from airflow.models.dagrun import DagRun
from sqlalchemy import select

from airflow_provider_barca.compat.database.session import database


class Run(NamedTuple):
    dag_id: str
    run_id: str
    state: str | None
    ended_at: dt.datetime | None


def all_runs() -> Iterator[Run]:
    with database() as session:
        rows: Any = session.execute(select(DagRun.dag_id, DagRun.run_id, DagRun.state, DagRun.end_date))
        yield from map(Run._make, rows)


def run_states(dag_id: str) -> dict[str, str]:
    """Map each of a Dag's runs to its state, or to "skipped" for a success in which no task succeeded."""
    did_work = DagRun.task_instances.any(state="success")
    with database() as session:
        rows: Any = session.execute(select(DagRun.run_id, DagRun.state, did_work).filter_by(dag_id=dag_id))
        return {run: str(state) if worked or state != "success" else "skipped" for run, state, worked in rows}


def manual_runs(dag_id: str, since: dt.datetime | None = None) -> list[tuple[dt.datetime, dict[str, Any]]]:
    """List the `run_after` and `conf` of a Dag's manual runs, oldest first."""
    query = select(DagRun.run_after, DagRun.conf).filter_by(dag_id=dag_id, run_type="manual").order_by(DagRun.run_after)
    with database() as session:
        rows: Any = session.execute(query.where(DagRun.run_after > since) if since else query)
        return [(run_after, conf or {}) for run_after, conf in rows]
