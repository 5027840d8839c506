"""Typed, exact and fast hand-offs between Airflow tasks, with a Dataset for every result."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_provider_barca.assets.file_drop import FileDrop as FileDrop
    from airflow_provider_barca.assets.when_complete import when_complete as when_complete
    from airflow_provider_barca.cache.options import Cache as Cache
    from airflow_provider_barca.datasets.dataset import BarcaDataset as BarcaDataset
    from airflow_provider_barca.datasets.lookup import get as get
    from airflow_provider_barca.datasets.publishing import publish as publish
    from airflow_provider_barca.decorators.sensor import barca_sensor as barca_sensor
    from airflow_provider_barca.decorators.task import barca_task as barca_task
    from airflow_provider_barca.errors import BarcaError as BarcaError
    from airflow_provider_barca.errors import NotReady as NotReady
    from airflow_provider_barca.formats import File as File
    from airflow_provider_barca.formats import duckdb_connection as duckdb_connection
    from airflow_provider_barca.sinks.declaration import sink as sink
    from airflow_provider_barca.store.artifact import Artifact as Artifact

# Airflow imports the XCom backend while `airflow.sdk` is only half imported, so these names load on first use.
_MODULE_OF = {
    "Artifact": "store.artifact",
    "BarcaDataset": "datasets.dataset",
    "BarcaError": "errors",
    "Cache": "cache.options",
    "File": "formats",
    "FileDrop": "assets.file_drop",
    "NotReady": "errors",
    "barca_sensor": "decorators.sensor",
    "barca_task": "decorators.task",
    "duckdb_connection": "formats",
    "get": "datasets.lookup",
    "publish": "datasets.publishing",
    "sink": "sinks.declaration",
    "when_complete": "assets.when_complete",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
