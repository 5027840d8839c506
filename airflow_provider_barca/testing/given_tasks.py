"""A task whose result is given, and which pushes that instead of running."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from airflow_provider_barca import ingest
from airflow_provider_barca.compat.in_memory.operators import argument_of, class_of, rule_out
from airflow_provider_barca.compat.in_memory.records import RETURN_KEY, Instance, Run
from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.compat.task_states import PARTS_KEY
from airflow_provider_barca.compat.xcom_rows import encode_row
from airflow_provider_barca.datasets.parts import parts_row
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import File, TableType
from airflow_provider_barca.sensors.files import BarcaFileSensor, BarcaPartitionSensor
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.artifact import Artifact, Label, Producer
from airflow_provider_barca.store.batch import Batch
from airflow_provider_barca.store.delivery import Delivery
from airflow_provider_barca.store.partitions import Partition, within
from airflow_provider_barca.store.rank import Rank, now
from airflow_provider_barca.store.store import Store
from airflow_provider_barca.testing.inputs import A_FILE, existing_file, step_options
from airflow_provider_barca.utils.nesting import substitute


class GivenTask:
    def __init__(self, run: Run, task_id: str, value: Any, partition: Partition, store: Store) -> None:
        self._task = run.dag.get_task(task_id)
        self._options = step_options(self._task)
        self._store = store
        dimensions = self._options.partition_on if self._options else None
        self._partition = partition if dimensions is None else within(dimensions, partition)
        self._values = [self._checked(each) for each in (value if self._task.get_needs_expansion() else [value])]

    def push(self, ti: Instance) -> None:
        if (count := len(ti.run.of(ti.task_id))) != len(self._values):
            raise BarcaError(
                f"{ti.task_id} has {count} indexes, so give it a list of {count}, not {len(self._values)}."
            )
        value = self._values[max(ti.map_index, 0)]
        rule_out(ti, value)
        producer = Producer(
            ti.run.dag.dag_id,
            ti.task_id,
            ti.run.run_id,
            ti.run.run_after,
            map_index=ti.map_index,
            map_count=count,
            attempt=str(ti.id),
        )
        label = Label(producer, partition=self._partition, rank=Rank(ti.run.run_after, now(), "trigger"), parts=count)
        has_keys = argument_of(self._task, "multiple_outputs") and isinstance(value, Mapping)
        if isinstance(value, Sequence | dict) and not isinstance(value, str | bytes):
            ti.mapped_length = len(value)
        if self._options:
            is_dropped = value is None and self._task.is_mapped
            value = self._stored(value, label, has_keys=has_keys)
            if is_dropped:  # As a real index that returns None does.
                ti.xcoms[PARTS_KEY] = encode_row(parts_row(producer, [value], []), label, lambda: self._store)
                return
        for key, each in {**(value if has_keys else {}), RETURN_KEY: value}.items():
            if each is not None:
                ti.xcoms[key] = encode_row(each, label, lambda: self._store)

    def _checked(self, value: Any) -> Any:
        """Find the files in a value, before any task runs."""
        task_id = self._task.task_id
        if self._options and (outputs := self._options.outputs):
            if not (isinstance(value, Mapping) and set(value) == set(outputs)):
                raise BarcaError(f"{task_id} declares outputs={outputs}, so give it a dict with those keys.")
            return {key: self._file_or_value(each) for key, each in value.items()}
        if self._options:
            return self._file_or_value(value)
        kind = class_of(self._task)
        paths = A_FILE if issubclass(kind, BarcaFileSensor | BarcaPartitionSensor) else os.PathLike
        items = value if isinstance(value, list | tuple) else [value]
        if items and all(isinstance(each, paths) for each in items):
            return Batch(map(self._delivery, items))
        return substitute(value, lambda each: isinstance(each, os.PathLike | File | Artifact), self._delivery_or_value)

    def _file_or_value(self, value: Any) -> Any:
        is_file = isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value))
        return existing_file(value, self._task.task_id) if is_file else loaded(value)

    def _delivery_or_value(self, value: Any) -> Any:
        return loaded(value) if isinstance(value, Artifact) else self._delivery(value)

    def _delivery(self, path: Any) -> Delivery:
        file = existing_file(path, self._task.task_id)
        info = open_object_store(root := str(file.parent)).stat(file.name)
        assert info
        options = argument_of(self._task, "read_options") or {}
        if issubclass(class_of(self._task), BarcaPartitionSensor):
            keys = dict(folder.split("=", 1) for folder in file.parent.parts if "=" in folder)
            return Delivery(root, info.key, info.size, info.version, keys, options)
        # A file that stands for another task's result carries the run's partition, but gains no columns from it.
        partition = {} if issubclass(class_of(self._task), BarcaFileSensor) else self._partition
        return Delivery(root, info.key, info.size, info.version, partition, options, adds_dimensions=False)

    def _stored(self, value: Any, label: Label, *, has_keys: bool) -> Any:
        """Store a step's result and enter it in its Dataset. The collector enters the parts of a mapped one."""
        if has_keys and not self._options.outputs:
            return {key: save_given(each, label, self._store) for key, each in value.items()}
        results = {}
        for output, dataset in self._options.datasets(self._task.dag_id, self._task.task_id).items():
            each = value[output] if output else value
            results[output] = save_given(each, replace(label, dataset=dataset), self._store, self._options.serializer)
            if label.parts == 1:
                open_catalog(dataset, self._store).commit(results[output])
        return results if self._options.outputs else results[None]


def loaded(value: Any) -> Any:
    """Load another run's result, since a reference to it would be looked for in this run's store."""
    return value.load() if isinstance(value, Artifact) else value


def save_given(value: Any, label: Label, store: Store, serializer: str | None = None) -> Artifact:
    """Store a value, or a file as `publish` would: as its table if it holds one."""
    try:
        if isinstance(value, os.PathLike):
            file = File(value)
            is_table = ingest.is_table_file(file.name)
            value = ingest.read_delivered([file], TableType.POLARS, None) if is_table else file
        return store.save(value, label, serializer=serializer)
    finally:
        ingest.discard_temporary_files()
