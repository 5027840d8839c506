"""The plugin's listener. Every Airflow process imports this module, and each task calls it."""

from __future__ import annotations

import sys

from airflow.listeners import hookimpl

TRIGGERER_COMMAND = "airflow.cli.commands.triggerer_command"
"""Only `airflow triggerer` imports it. A job calls its listeners before it knows its own type."""


@hookimpl
def on_starting(component: object) -> None:
    if type(component).__name__ == "Job" and TRIGGERER_COMMAND in sys.modules:
        from airflow_provider_barca.watchers.catch_up import start_thread

        start_thread()
