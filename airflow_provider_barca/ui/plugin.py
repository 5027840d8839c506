"""The plugin. Every Airflow process imports this module, so the view itself loads with its first request."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from airflow.sdk import conf

import airflow_provider_barca.assets.file_drop
import airflow_provider_barca.decorators.sensor

# A worker imports plugins once, and then forks for each task. Otherwise these imports would be half of a small step.
import airflow_provider_barca.execution.caching  # noqa: F401
from airflow_provider_barca.compat.plugins import AirflowPlugin
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.storage.schemes import scheme_of
from airflow_provider_barca.watchers import listener

with suppress(ImportError, BarcaError):  # Whatever opens the store says what to install.
    scheme_of(conf.get("barca", "store", fallback="")).preload()


class LazyApp:
    """An ASGI app that stands in for the view."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from airflow_provider_barca.ui.app import app

        await app(scope, receive, send)


def _tab(destination: str, href: str) -> Any:
    # The browser resolves a relative address against Airflow's own base, so any URL prefix works.
    return {"name": "Artifacts", "destination": destination, "href": href, "url_route": f"barca-{destination}"}


class BarcaPlugin(AirflowPlugin):
    name = "barca"
    listeners = [listener]  # noqa: RUF012
    fastapi_apps = [{"name": "Artifacts", "app": LazyApp(), "url_prefix": "/barca"}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        _tab("task_instance", "barca/task?dag_id={DAG_ID}&run_id={RUN_ID}&task_id={TASK_ID}&map_index={MAP_INDEX}"),
        _tab("asset", "barca/assets/{ASSET_ID}"),
    ]
