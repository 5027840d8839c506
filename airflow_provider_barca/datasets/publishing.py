"""`publish`: a Dataset's result that is made outside Airflow."""

from __future__ import annotations

import os
import socket
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from airflow.sdk import Asset, conf

from airflow_provider_barca import ingest
from airflow_provider_barca.catalog.catalog import Catalog
from airflow_provider_barca.compat.rest_api import RestApi
from airflow_provider_barca.compat.stores import open_catalog, open_store
from airflow_provider_barca.datasets.context import check_dimension_names
from airflow_provider_barca.datasets.events import event_extra
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import File, TableType
from airflow_provider_barca.store.artifact import Artifact, Label, Producer
from airflow_provider_barca.store.partitions import Partition, make_partition
from airflow_provider_barca.store.rank import INSTANT, Rank, now
from airflow_provider_barca.utils.option_types import A_PARTITION, check_type

PUBLISHER = "(outside Airflow)"
"""Stands where a producer's Dag would. No Dag can have this id."""


def publish(
    value_or_path: Any,
    name: str,
    partition: Mapping[str, Any] | None = None,
    *,
    serializer: str | None = None,
    read_options: Mapping[str, Any] | None = None,
    store: str | os.PathLike[str] | None = None,
    api_url: str | None = None,
    token: str | None = None,
    username: str | None = None,
    password: str | None = None,
) -> Artifact:
    """
    Store a result of the Dataset `name`, and post its event, so that the Dags scheduled on it run.

    :param value_or_path: whatever a step could return, or a local file's path. Text is always a path. A CSV, TSV,
        parquet or JSON file is stored as its table; any other, or a `File(path)`, as its bytes.
    :param partition: the value of each dimension, such as {"ds": "2024-01-31"}.
    :param serializer: the artifact's format, as for a step.
    :param read_options: what a table's file cannot say for itself, as for a `FileDrop`.
    :param store: Airflow's store, by default `[barca] store`.
    :param api_url: Airflow's address, by default `BARCA_API_URL` or else `[api] base_url`.
    :param token: by default `BARCA_API_TOKEN`.
    :param username: with `password`, a login in place of a token; by default `BARCA_API_USERNAME`.
    :param password: by default `BARCA_API_PASSWORD`.
    """
    name = name.name if isinstance(name, Asset) else name
    if not (isinstance(name, str) and name.strip()):
        raise BarcaError(f"publish takes a value or a path, and then a Dataset's name, not {name!r:.100}.")
    check_type(Mapping | None, A_PARTITION, partition=partition)
    check_type(str | os.PathLike | None, "a folder or an S3 URL", store=store)
    check_type(str | None, "text", serializer=serializer, api_url=api_url)
    check_type(str | None, "text", token=token, username=username, password=password)
    ingest.check_read_options(read_options)
    dimensions = make_partition(partition or {})
    check_dimension_names(dimensions)
    api = RestApi(api_url, token, username, password)
    if not (store or conf.get("barca", "store", fallback="") or api.is_on_this_host):
        raise BarcaError(
            f"The tasks of {api.url} could not read this machine's own store. Name theirs, with store=, --store or "
            "AIRFLOW__BARCA__STORE."
        )
    catalog = open_catalog(name, open_store(os.fspath(store) if store else None))
    label = _label(catalog, dimensions)
    try:
        artifact = catalog.store.save(_value(value_or_path, read_options), label, serializer=serializer)
    finally:
        ingest.discard_temporary_files()
    if (standing := catalog.standing(dimensions)) and standing.came_at >= artifact.came_at:
        artifact = replace(artifact, published_at=standing.came_at + INSTANT)
    # Before the event, so that the runs which it starts find the result, and a failed request loses nothing.
    catalog.commit(artifact)
    try:
        api.post_event(name, event_extra(artifact))
    except BarcaError as error:
        raise BarcaError(
            f"The result is stored, as {artifact.path}, but its event was not confirmed: {error}. "
            f"Then publish again, or on Airflow's host run: airflow barca replay {name} --missed"
        ) from None
    return artifact


def _value(given: Any, read_options: Mapping[str, Any] | None) -> Any:
    if not isinstance(given, str | os.PathLike):
        return given
    if not os.path.isfile(path := os.path.expanduser(given)):
        raise BarcaError(
            f"There is no local file {path!r:.200}. To publish text itself, give it as bytes or in a list."
        )
    file = File(path)
    if read_options or ingest.is_table_file(file.name):
        return ingest.read_delivered([file], TableType.POLARS_LAZY, read_options)
    return file


def _label(catalog: Catalog, partition: Partition) -> Label:
    """What is published stands, even if this machine's clock is behind the last producer's."""
    began = now()
    standing = catalog.standing(partition)
    position = max(began, standing.rank.position + INSTANT) if standing and standing.rank else began
    attempt = str(uuid.uuid4())
    run_id = f"published__{began:%Y-%m-%dT%H:%M:%S}_{attempt[:8]}"
    producer = Producer(PUBLISHER, "publish", run_id, position, attempt=attempt, host=socket.gethostname())
    return Label(producer, dataset=catalog.dataset, partition=partition, rank=Rank(position, began, "trigger"))
