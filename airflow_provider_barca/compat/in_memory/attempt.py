"""One attempt of a task instance, in Airflow's own task runner."""

from __future__ import annotations

import logging
import uuid
from typing import Any

import structlog
from airflow.sdk.api.datamodels._generated import TaskInstanceState, TIRunContext
from airflow.sdk.execution_time import task_runner

from airflow_provider_barca.compat.in_memory.records import Instance
from airflow_provider_barca.compat.in_memory.supervisor import describe_run
from airflow_provider_barca.store.rank import now

_SILENT = structlog.wrap_logger(
    structlog.ReturnLogger(), processors=[], wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL)
)


def run_attempt(instance: Instance, task: Any) -> BaseException | None:
    """Run `task` as that instance, with its callbacks, and give its error."""
    run = instance.run
    is_mapped = instance.map_index >= 0
    from_server = TIRunContext(
        dag_run=describe_run(run),
        max_tries=instance.max_tries,
        should_retry=instance.try_number <= instance.max_tries,
        expanded_ti_count=sum(ti.state != "removed" for ti in run.of(instance.task_id)) if is_mapped else None,
    )
    fields: dict[str, Any] = {
        "id": instance.id,
        "dag_id": run.dag.dag_id,
        "run_id": run.run_id,
        "task_id": instance.task_id,
        "map_index": instance.map_index,
        "try_number": instance.try_number,
        "max_tries": instance.max_tries,
        "dag_version_id": uuid.UUID(int=0),
        "task": task,
        "start_date": now(),
        "state": TaskInstanceState.RUNNING,
        "_ti_context_from_server": from_server,
    }
    ti = task_runner.RuntimeTaskInstance.model_construct(**fields)
    context = ti.get_template_context()
    state, _, error = task_runner.run(ti, context, _SILENT)
    if instance.id == ti.id:  # A retry or a clear has otherwise begun the next attempt.
        instance.error = error
    task_runner.finalize(ti, state, context, _SILENT, error)
    return error
