"""`airflow tasks test` keeps no XComs, so what it pushed is kept in the store for the next task that is tested."""

from __future__ import annotations

import datetime as dt
import logging
from dataclasses import dataclass
from typing import Any

from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Producer
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.rank import Moment
from airflow_provider_barca.store.records import encode_record, load_records

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PushedRow:
    row: Any
    map_index: int
    pushed_at: Moment
    run_id: str | None = None
    """None for a test."""

    def __str__(self) -> str:
        return f"run {self.run_id}" if self.run_id else f"its test at {self.pushed_at:%Y-%m-%d %H:%M:%S} UTC"


def remember_tested_row(producer: Producer, key: str, row: Any) -> None:
    record = encode_record(PushedRow(row, producer.map_index, dt.datetime.now(dt.UTC)))
    try:
        open_store().objects.put(f"{_folder(producer.dag_id, producer.task_id, key)}{producer.map_index}.json", record)
    except BarcaError as error:
        # A plain task with a small value needs no store, so it must pass its test without one.
        log.warning("The next task that is tested will not find this XCom: %s", error)


def newest_rows(dag_id: str, task_id: str, key: str) -> list[PushedRow]:
    """Give what each map index pushed last: in the task's newest successful run, or in a later test."""
    objects = open_store().objects
    tested = load_records(objects, list(objects.keys(_folder(dag_id, task_id, key))), PushedRow)
    if real := _real_rows(dag_id, task_id, key):
        last_real = max(pushed.pushed_at for pushed in real)
        tested = [pushed for pushed in tested if pushed.pushed_at > last_real]
    by_index = {pushed.map_index: pushed for pushed in [*real, *tested]}
    return [by_index[index] for index in sorted(by_index)]


def _real_rows(dag_id: str, task_id: str, key: str) -> list[PushedRow]:
    from airflow_provider_barca.compat.database.xcoms import newest_xcoms

    return [PushedRow(*row) for row in newest_xcoms(dag_id, task_id, key)]


def _folder(dag_id: str, task_id: str, key: str) -> str:
    return f"tested/v1/xcom/{slug(dag_id)}/{slug(task_id)}/{slug(key)}/"
