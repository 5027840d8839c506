"""What a run has made."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from airflow.sdk import XComArg

from airflow_provider_barca.compat.in_memory.records import RETURN_KEY, Instance, Run
from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.compat.xcom_rows import decode_row
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.batch import is_per_partition
from airflow_provider_barca.store.reading import read_as_returned
from airflow_provider_barca.store.store import Store
from airflow_provider_barca.testing.inputs import step_options, task_in
from airflow_provider_barca.utils.nesting import substitute


class RunResult:
    """
    `result["task_id"]` is a step's Artifact, or another task's value. For a mapped task it is a list of them.

    :ivar states: each task's state, or a list with that of each map index.
    :ivar exports: the folder that the sinks wrote to. Each one's whole path is repeated under it.
    """

    def __init__(self, run: Run, store: Store, exports: Path) -> None:
        self._run = run
        self._store = store
        self.exports = exports
        self.states: dict[str, Any] = {}
        for task_id in dict.fromkeys(ti.task_id for ti in run.instances):
            instances = run.of(task_id)
            self.states[task_id] = instances[0].state if instances[0].map_index < 0 else [ti.state for ti in instances]

    def __getitem__(self, key: Any) -> Any:
        task = task_in(self._run.dag, key)
        name = getattr(key, "key", RETURN_KEY) if isinstance(key, XComArg) else RETURN_KEY
        instances = self._run.of(task.task_id)
        if task.get_needs_expansion():
            return [self._value(ti, name) for ti in instances if name in ti.xcoms]
        if (state := instances[0].state) != "success":
            raise BarcaError(f"{task.task_id} has no result, because its state is {state}. See result.states.")
        return self._value(instances[0], name)

    def __repr__(self) -> str:
        return f"<RunResult of {self._run.dag.dag_id}: {self.states}>"

    def _value(self, ti: Instance, name: str) -> Any:
        value = decode_row(ti.xcoms.get(name), lambda: self._store)
        if not (options := step_options(ti.task)):
            return read_as_returned(value)
        if value is None:  # It has do_xcom_push=False.
            value = {}
            for output, dataset in options.datasets(ti.task.dag_id, ti.task_id).items():
                results = open_catalog(dataset, self._store).of_run(self._run.run_id)
                value[output] = results[0] if len(results) == 1 else results
            return value.get(None, value)
        return substitute(value, is_per_partition, lambda calls: calls.values)
