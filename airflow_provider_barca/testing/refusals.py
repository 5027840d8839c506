"""What `run` cannot do as Airflow would, found before any task runs."""

from __future__ import annotations

from typing import Any

from airflow.sdk import DAG

from airflow_provider_barca.assets.file_drop import FileDrop
from airflow_provider_barca.compat.in_memory.operators import PLAIN_OPERATORS, class_of, function_arguments, loops_in
from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.datasets.dataset import BarcaDataset, Selection
from airflow_provider_barca.decorators.collector import BarcaCollector
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.store import Store
from airflow_provider_barca.testing.given_assets import awaited_by, scheduled_on
from airflow_provider_barca.testing.inputs import Inputs, step_options
from airflow_provider_barca.utils.nesting import find


def check_dag(dag: DAG, given: Inputs) -> None:
    dag.check_cycle()
    dag.validate()
    if loops := loops_in(dag):
        raise BarcaError(
            f"run cannot repeat the loop {loops[0]}. Run its steps one by one, or use `airflow dags test`."
        )
    if "Partition" in (timetable := type(dag.timetable).__name__):
        raise BarcaError(
            f"run cannot give {dag.dag_id} the partition keys of its {timetable}. Run its steps one by one, or use "
            "`airflow dags test`."
        )
    others = [task for task in dag.tasks if task.task_id not in given.tasks and not _can_run(task)]
    if others:
        named = ", ".join(f"{task.task_id} ({task.operator_name})" for task in others)
        raise BarcaError(
            f"run runs only steps and plain Python tasks, and not {named}. Give each a result, even None, as in "
            f"inputs={{{others[0].task_id!r}: ...}}."
        )


def check_assets(dag: DAG, given: Inputs, store: Store, *, is_started: bool) -> None:
    """Refuse a step whose drop or Dataset has nothing to give. A drop's real folder must not be read instead."""
    steps = [task for task in dag.tasks if step_options(task)]
    made = {name for task in steps for name in step_options(task).datasets(dag.dag_id, task.task_id).values()}
    for task in (task for task in steps if task.task_id not in given.tasks):
        for source in find(
            function_arguments(task), lambda each: isinstance(each, FileDrop | BarcaDataset | Selection)
        ):
            name = source.asset.name
            is_drop = isinstance(source, FileDrop)
            is_skipped = is_drop and is_started and name in scheduled_on(dag)
            is_from_store = not is_drop or name in awaited_by(dag)
            if name in given.asset_names | made or is_skipped or (is_from_store and open_catalog(name, store).newest()):
                continue
            raise BarcaError(
                f"{task.task_id} reads {source.asset!r}, which has nothing in this run. Give it a value or a file in "
                f"inputs={', or share a store= with a run that makes it' * is_from_store}."
            )


def _can_run(task: Any) -> bool:
    return bool(step_options(task)) or class_of(task) in (*PLAIN_OPERATORS, BarcaCollector)
