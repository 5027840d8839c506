"""The XCom backend. Every Airflow component imports this module as it starts, so it imports no table library."""

from __future__ import annotations

import datetime as dt
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from airflow.sdk.bases.xcom import BaseXCom

from airflow_provider_barca.compat.internals import has_supervisor, is_task_test, keep_tables_out_of_rendered_fields
from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.compat.xcom_backend import LazyXComSequence, XComCoordinate
from airflow_provider_barca.compat.xcom_rows import decode_row, encode_row
from airflow_provider_barca.store.artifact import Artifact, Label, Producer
from airflow_provider_barca.store.batch import PerPartition, artifacts_in, is_per_partition
from airflow_provider_barca.store.reading import is_unread, read_as_returned
from airflow_provider_barca.utils.nesting import holds
from airflow_provider_barca.xcom.tested import remember_tested_row

_BY_REFERENCE = ContextVar("barca_by_reference", default=False)


class BarcaXComBackend(BaseXCom):
    """Keeps tables and large values in the artifact store, and everything else where Airflow would."""

    is_barca = True

    @classmethod
    def store_value(cls, coordinate: XComCoordinate, key: str, value: Any) -> Any:
        if isinstance(value, StoredItems):
            value = value.stored
        elif isinstance(value, LazyXComSequence):
            with by_reference():
                value = value[:]
        producer = Producer(
            coordinate.dag_id,
            coordinate.task_id,
            coordinate.run_id,
            run_after=dt.datetime.now(dt.UTC),
            map_index=-1 if coordinate.region_index is None else coordinate.region_index,
            attempt=str(coordinate.ti_id or ""),
            host=socket.gethostname(),
        )
        row = encode_row(value, Label(producer), open_store)
        if is_task_test():
            remember_tested_row(producer, key, row)
        return row

    @classmethod
    def load_value(cls, stored: Any) -> Any:
        value = decode_row(stored, open_store)
        if not holds(value, lambda item: is_unread(item) or is_per_partition(item)):
            return value
        if has_supervisor():
            keep_tables_out_of_rendered_fields()
        return value if _BY_REFERENCE.get() else read_as_returned(value)


class StoredItems(Sequence[Any]):
    """A stored list or dict as a task's return value. Airflow takes its length to expand the tasks mapped over it."""

    def __init__(self, stored: Artifact | PerPartition) -> None:
        self.stored = stored

    def __len__(self) -> int:
        return sum(artifact.length or 0 for artifact in artifacts_in(self.stored))

    def __getitem__(self, index: Any) -> Any:
        return read_as_returned(self.stored)[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(read_as_returned(self.stored))


@contextmanager
def by_reference() -> Iterator[None]:
    """Make the XComs that are pulled in this block come as artifacts and deliveries, with nothing read."""
    token = _BY_REFERENCE.set(True)
    try:
        yield
    finally:
        _BY_REFERENCE.reset(token)
