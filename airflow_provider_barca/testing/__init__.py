"""Run a Dag or one step in this process, with no database and no scheduler."""

from airflow_provider_barca.testing.result import RunResult
from airflow_provider_barca.testing.runner import run

__all__ = ["RunResult", "run"]
