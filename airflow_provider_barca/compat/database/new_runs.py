"""Starts a Dag run, as `airflow dags trigger` does."""

from __future__ import annotations

import datetime as dt
from typing import Any

from airflow.api.common.trigger_dag import trigger_dag
from airflow.exceptions import AirflowException
from airflow.utils.platform import getuser
from airflow.utils.types import DagRunTriggeredByType

from airflow_provider_barca.compat.database.session import database


def start_run(dag_id: str, run_id: str, run_after: dt.datetime, conf: dict[str, Any]) -> None:
    """Queue a manual run, or raise `ValueError` with the reason that Airflow refuses it."""
    try:
        with database() as session:
            trigger_dag(
                dag_id,
                triggered_by=DagRunTriggeredByType.CLI,
                triggering_user_name=getuser(),
                run_id=run_id,
                run_after=run_after,
                conf=conf,
                session=session,
            )
    except AirflowException as error:
        raise ValueError(str(error)) from error
