"""Airflow's running services."""

from __future__ import annotations

from airflow.jobs.job import Job
from sqlalchemy import select

from airflow_provider_barca.compat.database.session import database


def triggerer_hosts() -> list[str]:
    with database() as session:
        jobs = session.scalars(select(Job).where(Job.job_type == "TriggererJob", Job.end_date.is_(None)))
        return sorted({job.hostname or "" for job in jobs if job.is_alive()})
