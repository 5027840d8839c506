"""Which run is making which partition. Steps note it as they start, so that a sensor can tell when to give up."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

from airflow_provider_barca.catalog.entries import countdown
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.storage.object_store import ObjectStore
from airflow_provider_barca.store.names import short_hash, slug
from airflow_provider_barca.store.partitions import Partition, Value, agree, partition_id, value_text
from airflow_provider_barca.store.rank import Moment
from airflow_provider_barca.store.records import encode_record, load_records

PRODUCER_RUNS_FOLDER = "makers/v1/"

_NEWEST = 20
"""How many notes of one dimension's value are read."""


@dataclass(frozen=True)
class ProducerRun:
    run_id: str
    run_after: Moment
    partition: Partition
    active_at: Moment
    """A time at which the run had not yet ended."""


class ProducerRuns:
    """One Dag's notes. A run whose logical date says it all has none."""

    def __init__(self, objects: ObjectStore, dag_id: str) -> None:
        self._objects = objects
        self._folder = f"{PRODUCER_RUNS_FOLDER}{slug(dag_id)}/"
        self._read: dict[str, ProducerRun] = {}

    def add(self, made_by: ProducerRun, *, is_whole_run: bool) -> None:
        name = f"{countdown(made_by.run_after)}-{short_hash(made_by.run_id, partition_id(made_by.partition))}"
        keys = [folder + name for folder in self._indexes(made_by.partition)] if made_by.partition else []
        keys += [self._indexes({})[0] + name, self._run_key(made_by.run_id)] if is_whole_run else []
        if not self._objects.stat(keys[-1]):
            for key in keys:
                self._objects.put(key, encode_record(made_by))

    def of(self, partition: Mapping[str, Value]) -> list[ProducerRun]:
        """The latest runs whose partitions share a dimension with this one, and differ in none. Any, if it is empty."""
        keys = [key for folder in self._indexes(partition) for key in islice(self._objects.keys(folder), _NEWEST)]
        unread = [key for key in keys if key not in self._read]
        self._read.update(zip(unread, load_records(self._objects, unread, ProducerRun), strict=True))
        return [self._read[key] for key in keys if agree(self._read[key].partition, partition)]

    def knows(self, run_id: str) -> bool:
        """Whether the run has a partition other than its logical date."""
        return self._objects.stat(self._run_key(run_id)) is not None

    def _indexes(self, partition: Mapping[str, Value]) -> list[str]:
        names = [slug(f"{name}={value_text(value)}") for name, value in partition.items()]
        return [f"{self._folder}{name}/" for name in names or ["all"]]

    def _run_key(self, run_id: str) -> str:
        return f"{self._folder}runs/{slug(run_id)}"


def note_run(run: StepContext) -> None:
    day = run.dag_run.logical_date
    if not (day and run.partition == {"ds": day.astimezone(dt.UTC).date().isoformat()}):
        _note(run, run.partition, is_whole_run=True)


def note_partition(run: StepContext, partition: Partition) -> None:
    """A step's own partition, where it says more than the run's."""
    if run.partition | partition != run.partition:
        _note(run, run.partition | partition, is_whole_run=False)


def _note(run: StepContext, partition: Partition, *, is_whole_run: bool) -> None:
    if not run.is_test:
        made_by = ProducerRun(run.producer.run_id, run.producer.run_after, partition, dt.datetime.now(dt.UTC))
        ProducerRuns(run.store.objects, run.producer.dag_id).add(made_by, is_whole_run=is_whole_run)
