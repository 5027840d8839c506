"""What a plugin and its listener need of Airflow. Every Airflow process imports this module."""

from __future__ import annotations

import sys

from airflow.sdk.plugins_manager import AirflowPlugin

__all__ = ["AirflowPlugin", "is_triggerer_job"]

TRIGGERER_COMMAND = "airflow.cli.commands.triggerer_command"
"""Only `airflow triggerer` imports it. A job calls its listeners before it knows its own type."""


def is_triggerer_job(component: object) -> bool:
    return type(component).__name__ == "Job" and TRIGGERER_COMMAND in sys.modules
