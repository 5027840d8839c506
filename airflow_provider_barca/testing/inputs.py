"""The `inputs` of a run, sorted by what each is for."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, XComArg

from airflow_provider_barca.assets.file_drop import FileDrop
from airflow_provider_barca.compat.in_memory.operators import argument_of
from airflow_provider_barca.compat.in_memory.records import RETURN_KEY
from airflow_provider_barca.datasets.dataset import BarcaDataset, Selection
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import File

A_FILE = (str, os.PathLike, File)
Pairs = list[tuple[Any, Any]]


@dataclass
class Inputs:
    tasks: dict[str, Any] = field(default_factory=dict)
    drops: list[tuple[FileDrop, Any]] = field(default_factory=list)
    datasets: list[tuple[BarcaDataset | Selection, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, dag: DAG, pairs: Pairs) -> Inputs:
        inputs = cls()
        for key, value in pairs:
            if isinstance(key, FileDrop):
                inputs.drops.append((key, value))
            elif isinstance(key, BarcaDataset | Selection):
                inputs.datasets.append((key, value))
            else:
                task = task_in(dag, key)
                if isinstance(key, XComArg) and getattr(key, "key", None) != RETURN_KEY:
                    raise BarcaError(f"inputs= takes the whole result of {task.task_id}. Give it a dict.")
                if task.get_needs_expansion() and not isinstance(value, list | tuple):
                    raise BarcaError(f"{task.task_id} is mapped, so give it a list with a result for each index.")
                inputs.tasks[task.task_id] = value
        return inputs

    @property
    def asset_names(self) -> set[str]:
        return {key.asset.name for key, _ in self.drops} | {key.asset.name for key, _ in self.datasets}


def pairs_of(inputs: Any) -> Pairs:
    """Take a dict, or pairs for keys that cannot be hashed, such as what a plain `@task` gives when it is called."""
    pairs = list(inputs.items()) if isinstance(inputs, Mapping) else [] if inputs is None else inputs
    if not (isinstance(pairs, list | tuple) and all(isinstance(each, tuple) and len(each) == 2 for each in pairs)):
        raise BarcaError(f"inputs= takes a dict, or a list of (key, value) pairs, not {inputs!r:.100}.")
    return list(pairs)


def task_in(dag: DAG, key: Any) -> Any:
    """Find the task that an id, an operator or an operator's output names."""
    task_id = key if isinstance(key, str) else getattr(getattr(key, "operator", key), "task_id", None)
    if task_id not in dag.task_dict:
        raise BarcaError(f"{dag.dag_id} has no task {task_id or key!r}. Its tasks are: {', '.join(dag.task_ids)}.")
    return dag.task_dict[task_id]


def step_options(task: Any) -> Any:
    """Give the options of a step, or None for any other task."""
    return argument_of(task, "step_options")


def existing_file(given: str | os.PathLike[str] | File, given_for: str) -> Path:
    path = given.path if isinstance(given, File) else given
    if not os.path.isfile(file := os.path.abspath(os.path.expanduser(path))):
        raise BarcaError(f"There is no file {file!r:.200} for {given_for}. Check its path in inputs=.")
    return Path(file)
