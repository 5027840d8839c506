"""Given Datasets and drops. Each is entered in the run's store, with the event that would announce it."""

from __future__ import annotations

import os
import time
import uuid
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airflow.sdk import DAG

from airflow_provider_barca.assets.file_drop import FileDrop
from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.datasets.dataset import BarcaDataset, Selection
from airflow_provider_barca.datasets.events import event_extra
from airflow_provider_barca.datasets.publishing import PUBLISHER
from airflow_provider_barca.datasets.schedule import scheduled_assets
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import SERIALIZERS, table_type
from airflow_provider_barca.listing.patterns import Pattern
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.artifact import Label, Producer
from airflow_provider_barca.store.partitions import FILE, Partition, make_partition
from airflow_provider_barca.store.rank import Rank, now
from airflow_provider_barca.store.records import FORMAT_VERSION
from airflow_provider_barca.store.store import Store
from airflow_provider_barca.testing.drop_keys import key_for
from airflow_provider_barca.testing.given_tasks import loaded, save_given
from airflow_provider_barca.testing.inputs import A_FILE, Inputs, existing_file
from airflow_provider_barca.watchers.file_drop.copies import Copies, FileVersion
from airflow_provider_barca.watchers.ledger import HEADER


@dataclass
class Entered:
    asset: Any
    partition: Partition
    extra: dict[str, Any]
    starts_run: bool


def enter_assets(dag: DAG, given: Inputs, partition: Partition, store: Store, folder: Path) -> list[Entered]:
    entered = []
    scheduled = scheduled_on(dag)
    for source, value in given.datasets:
        name = source.asset.name
        if isinstance(value, str | os.PathLike):
            value = existing_file(value, name)
        result = save_given(loaded(value), _label(name, _partition_of(source, partition)), store)
        open_catalog(name, store).commit(result)
        entered.append(Entered(source.asset, result.partition, event_extra(result), name in scheduled))
    for drop, value in given.drops:
        is_many = isinstance(value, list | tuple) and all(isinstance(each, A_FILE) for each in value)
        if not (files := value if is_many else [value]):
            raise BarcaError(f"inputs= has an empty list for {drop!r}. Give it a file.")
        # Only its event keeps a step from looking in the drop's real folder, unless it reads a whole day.
        starts_run = drop.name in scheduled or drop.name not in awaited_by(dag)
        for file in files:
            payload = _enter_file(drop, file, partition, store, folder / str(len(entered)))
            entered.append(Entered(drop, payload["partition"], {"from_trigger": True, "payload": payload}, starts_run))
    for name, count in Counter(each.asset.name for each in entered if each.starts_run).items():
        if count > 1 and not getattr(dag.timetable, "batch_asset_events", False):
            raise BarcaError(
                f"Airflow would start a run of {dag.dag_id} for each of the {count} inputs of {name}. Call run once "
                "for each, with the same store=."
            )
    return entered


def scheduled_on(dag: DAG) -> set[str]:
    return {asset.name for asset in scheduled_assets(dag) if hasattr(asset, "name")}


def awaited_by(dag: DAG) -> set[str]:
    """Name the Datasets and drops that the Dag waits for through `when_complete`."""
    return {name for asset in scheduled_assets(dag) for name in getattr(asset, "awaited", ())}


def _label(dataset: str | None, partition: Partition) -> Label:
    moment = now()
    attempt = str(uuid.uuid4())
    producer = Producer(PUBLISHER, "inputs", f"given__{attempt[:8]}", moment, attempt=attempt)
    return Label(producer, dataset=dataset, partition=partition, rank=Rank(moment, moment, "trigger"))


def _partition_of(source: BarcaDataset | Selection, partition: Partition) -> Partition:
    """Choose the partition for a given value: the run's, but for what a selection says."""
    if not isinstance(source, Selection):
        return partition
    named = [*source.values, *source.ranges, *filter(None, [source.greatest])]
    chosen = {name: last for name, (_, last) in source.ranges.items() if name not in partition} | source.values
    fixed = {
        name: value
        for name, value in chosen.items()
        if not isinstance(value, list | tuple | set) and "{{" not in str(value)
    }
    if lacking := [name for name in named if name not in fixed and name not in partition]:
        raise BarcaError(
            f"Which {lacking[0]} is the input of {source.asset.name} for? Put it in partition=, or use "
            f".partition({lacking[0]}=...) with one plain value as the key."
        )
    return make_partition({**partition, **fixed}) if named else {}


def _enter_file(drop: FileDrop, value: Any, partition: Partition, store: Store, folder: Path) -> dict[str, Any]:
    """Deliver a file, its bytes or its table, and give the payload of its event."""
    path = drop.definition["path"]
    pattern = Pattern.parse(path)
    source = existing_file(value, drop.name) if isinstance(value, A_FILE) else None
    key = key_for(path, source, partition)
    (file := folder / key).parent.mkdir(parents=True)
    if source:
        file.symlink_to(source)
    else:
        file.write_bytes(value if isinstance(value, bytes) else _as_bytes(loaded(value), file.suffix[1:], store))
    info = open_object_store(root := str(folder)).stat(key)
    assert info
    copy = Copies(open_catalog(drop.name, store), pattern).keep(root, info)
    return {
        # Runs that share a store must claim different ids.
        HEADER: {"version": FORMAT_VERSION, "id": str(time.time_ns()), "subject": str(file)},
        "partition": make_partition({FILE: key} if pattern.is_per_file else pattern.match(key) or {}),
        "file": vars(FileVersion(root, key, info.size, info.version, copy.details["digest"], copy.reference())),
        "is_per_file": pattern.is_per_file,
    }


def _as_bytes(value: Any, suffix: str, store: Store) -> bytes:
    if suffix not in SERIALIZERS and (suffix or not table_type(value)):
        raise BarcaError(
            f"run cannot write a {type(value).__name__} as a .{suffix} file. Give the drop a file or bytes."
        )
    return store.load_bytes(store.save(value, _label(None, {}), serializer=suffix or None))
