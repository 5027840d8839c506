"""What must be known of a Dag and its operators to run them in memory, or to stand in for one."""

from __future__ import annotations

import copy
import datetime as dt
from typing import Any

from airflow.providers.standard.decorators.branch_python import _BranchPythonDecoratedOperator
from airflow.providers.standard.decorators.python import _PythonDecoratedOperator
from airflow.providers.standard.decorators.short_circuit import _ShortCircuitDecoratedOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator
from airflow.sdk import BaseSensorOperator, timezone
from airflow.sdk.bases.decorator import _TaskDecorator
from airflow.sdk.definitions._internal.loop import LoopTaskGroup

from airflow_provider_barca.compat.in_memory.dependencies import SKIP_KEY
from airflow_provider_barca.compat.in_memory.records import WAITING, Instance

PLAIN_OPERATORS = (
    EmptyOperator,
    PythonOperator,
    BranchPythonOperator,
    ShortCircuitOperator,
    _PythonDecoratedOperator,
    _BranchPythonDecoratedOperator,
    _ShortCircuitDecoratedOperator,
)
"""They do no more than call a function in this process. Their subclasses may."""


def class_of(task: Any) -> type:
    return task.operator_class if task.is_mapped else type(task)


def argument_of(task: Any, name: str, default: Any = None) -> Any:
    """Give an argument of the task's operator, which a mapped task does not have yet."""
    return task.partial_kwargs.get(name, default) if task.is_mapped else getattr(task, name, default)


def function_arguments(task: Any) -> list[Any]:
    mapped = task._get_specified_expand_input().value if task.is_mapped else None
    return [argument_of(task, "op_args"), argument_of(task, "op_kwargs"), mapped]


def is_task_decorator(value: Any) -> bool:
    return isinstance(value, _TaskDecorator)


def loops_in(dag: Any) -> list[str]:
    return [name for name, group in dag.task_group_dict.items() if isinstance(group, LoopTaskGroup)]


def data_interval(dag: Any, logical_date: dt.datetime) -> tuple[dt.datetime, dt.datetime]:
    """Give the interval of a manual run that has this date."""
    timetable = dag.timetable
    is_instant = type(timetable).__name__ in ("NullTimetable", "AssetTriggeredTimetable", "CronTriggerTimetable")
    if is_instant and not getattr(timetable, "interval", None):  # This spares most Dags a slow import.
        return logical_date, logical_date
    from airflow.serialization.encoders import coerce_to_core_timetable

    return coerce_to_core_timetable(timetable).infer_manual_data_interval(
        run_after=timezone.coerce_datetime(logical_date)
    )


def without_waiting(task: Any) -> Any:
    """Give the task, or for a sensor a copy that times out after its first check."""
    if not issubclass(class_of(task), BaseSensorOperator):
        return task
    sensor = copy.copy(task)
    if task.is_mapped:
        sensor.partial_kwargs = {**task.partial_kwargs, "timeout": 0}
    else:
        vars(sensor)["timeout"] = 0  # Setting the attribute would change what the copy shares with the task.
    return sensor


def rule_out(ti: Instance, value: Any) -> None:
    """Skip what a branch or a short circuit would, had it returned `value`."""
    task = ti.task
    kind = class_of(task)
    if hasattr(kind, "do_branch"):  # The SDK and the standard provider each have a base class for branches.
        groups = task.dag.task_group_dict
        names = [value] if isinstance(value, str) else value or []
        chosen = [
            each for name in names for each in (groups[name].roots if name in groups else [task.dag.get_task(name)])
        ]
        followed = [name for each in chosen for name in (each.task_id, *each.get_flat_relative_ids(upstream=False))]
        ti.xcoms[SKIP_KEY] = {"followed": followed}
    elif issubclass(kind, ShortCircuitOperator) and not value:
        skips_all = argument_of(task, "ignore_downstream_trigger_rules", True)
        after = task.get_flat_relatives(upstream=False) if skips_all else task.downstream_list
        ti.xcoms[SKIP_KEY] = {"skipped": (skipped := [each.task_id for each in after if not each.is_teardown])}
        for other in ti.run.of(*skipped):
            if ti.map_index < 0 and other.state in WAITING:
                other.state = "skipped"
