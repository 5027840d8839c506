"""The Dag in which one step runs by itself."""

from __future__ import annotations

import inspect
import os
import re
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import File, table_type
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.testing.inputs import Pairs
from airflow_provider_barca.utils.nesting import holds, substitute

ARGUMENT_PREFIX = "__argument_"
"""Before a number, the id of a task that stands for whatever would give the step a table or a file."""

_READS_FILES = re.compile(r"\b(DataFrame|LazyFrame|Table|DuckDBPyRelation|RecordBatchReader|File)\b")


def dag_around(step: Any, pairs: Pairs) -> tuple[DAG, Pairs]:
    """Give the Dag and its inputs. Tables and files reach the step through the store, as they would from a task."""
    signature = inspect.signature(step.function)
    inputs = [(key, value) for key, value in pairs if not isinstance(key, str)]
    arguments = {key: value for key, value in pairs if isinstance(key, str)}
    with DAG("test", schedule=None) as dag:
        for number, (name, value) in enumerate(list(arguments.items())):
            if holds(value, lambda each: isinstance(each, Asset)):  # It is path-like, but the step reads it itself.
                continue
            annotation = str(parameter.annotation) if (parameter := signature.parameters.get(name)) else ""
            if _READS_FILES.search(annotation):
                value = substitute(value, lambda each: isinstance(each, str), Path)
            is_file = holds(value, lambda each: isinstance(each, os.PathLike)) and "Path" not in annotation
            if is_file or holds(value, lambda each: table_type(each) or isinstance(each, Artifact | File)):
                source = EmptyOperator(task_id=f"{ARGUMENT_PREFIX}{number}_{name}")
                inputs.append((source.task_id, value))
                arguments[name] = source.output
        try:
            step(**arguments)
        except TypeError as error:
            raise BarcaError(f"inputs= must have the arguments of {step.function.__name__}: {error}.") from None
    return dag, inputs
