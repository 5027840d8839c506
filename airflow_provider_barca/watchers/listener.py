"""The plugin's listener. Every Airflow process imports this module, and each task calls it."""

from __future__ import annotations

from airflow.listeners import hookimpl

from airflow_provider_barca.compat.plugins import is_triggerer_job


@hookimpl
def on_starting(component: object) -> None:
    if is_triggerer_job(component):
        from airflow_provider_barca.watchers.catch_up import start_thread

        start_thread()
