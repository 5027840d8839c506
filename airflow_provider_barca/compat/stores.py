"""The store and its catalog, joined to Airflow's configuration and task states."""

from __future__ import annotations

from typing import Any

from airflow_provider_barca import settings
from airflow_provider_barca.catalog.catalog import REAL_RESULTS, TESTED_RESULTS, Catalog
from airflow_provider_barca.catalog.directory import Directory
from airflow_provider_barca.compat.internals import is_airflow_service
from airflow_provider_barca.compat.task_states import AirflowTaskStates
from airflow_provider_barca.compat.xcom_rows import decode_row
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.preview import as_html
from airflow_provider_barca.store.reading import load_as
from airflow_provider_barca.store.store import Store


def open_store(url: str | None = None) -> Store:
    """Open the store at `url`, by default the configured one, with no I/O."""
    objects = open_object_store(url or settings.store_url())
    return Store(objects, pickle_refusal=pickle_refusal, decode_row=_references_in, read_as=load_as, as_html=as_html)


def open_catalog(dataset: str, store: Store | None = None, *, tested: bool = False) -> Catalog:
    return Catalog(store or open_store(), dataset, AirflowTaskStates(), TESTED_RESULTS if tested else REAL_RESULTS)


def open_directory(store: Store | None = None, *, tested: bool = False) -> Directory:
    return Directory(store or open_store(), TESTED_RESULTS if tested else REAL_RESULTS)


def pickle_refusal() -> str | None:
    """Say why pickles may not be used here, or give None if they may."""
    if not settings.allow_pickle():
        return "[barca] allow_pickle is False. Return a table or JSON, or allow pickles."
    if is_airflow_service():
        return "pickles never load in the API server, scheduler, Dag processor or triggerer. Read it in a task."
    return None


def _references_in(row: Any, holder: Artifact) -> Any:
    return decode_row(row, lambda: holder.store)
