"""Where barca leans on parts of Airflow that are not public. tests/compat/ pins each of them."""

from __future__ import annotations

import datetime as dt
import os
import sys
from functools import cache
from typing import Any

import attrs

from airflow_provider_barca.formats import table_type
from airflow_provider_barca.utils.nesting import substitute

_TASK_RUNNER = "airflow.sdk.execution_time.task_runner"


def is_task_test() -> bool:
    """Whether this is `airflow tasks test`. `airflow dags test` is a real run."""
    return os.environ.get("AIRFLOW_TEST_MODE") == "True"


def has_supervisor() -> bool:
    """Whether Airflow is reached through a supervisor, as in tasks and triggers, rather than its database."""
    return getattr(sys.modules.get(_TASK_RUNNER), "SUPERVISOR_COMMS", None) is not None


def is_airflow_service() -> bool:
    """Whether this is the API server, scheduler, Dag processor or triggerer, and not a task forked from one."""
    # A task inherits "server" from its scheduler, but has a supervisor. Parsers and triggers are marked "client".
    return os.environ.get("_AIRFLOW_PROCESS_CONTEXT") == ("client" if has_supervisor() else "server")


def stored_rows(
    dag_id: str, run_id: str, task_id: str, key: str = "return_value", limit: int | None = None
) -> list[Any]:
    """The XComs of a task's instances in a run, as the database holds them."""
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.execution_time.comms import GetXComSequenceSlice

    request = GetXComSequenceSlice(
        key=key, dag_id=dag_id, run_id=run_id, task_id=task_id, start=None, stop=limit, step=None
    )
    return getattr(task_runner.SUPERVISOR_COMMS.send(request), "root", [])


def stored_row(dag_id: str, run_id: str, task_id: str, map_index: int, key: str = "return_value") -> Any:
    """One of `stored_rows`. A trigger must use this, because its supervisor never answers their request."""
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.execution_time.comms import GetXCom

    request = GetXCom(key=key, dag_id=dag_id, run_id=run_id, task_id=task_id, map_index=map_index)
    return getattr(task_runner.SUPERVISOR_COMMS.send(request), "value", None)


def index_states(dag_id: str, run_id: str, task_id: str, only: int | None = None) -> dict[int, str | None]:
    """Give the state of a task's instances in a run, or of one, by map index. In a loop, those of its last pass."""
    from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

    states = RuntimeTaskInstance.get_task_states(dag_id, only, task_ids=[task_id], run_ids=[run_id]).get(run_id, {})
    return {int(name[len(task_id) + 1 :] or -1): state for name, state in states.items()}


def tasks_read_by(task: Any) -> list[Any]:
    """The tasks whose outputs are among a task's arguments."""
    from airflow.sdk.definitions.xcom_arg import XComArg

    arguments = [task.partial_kwargs, task._get_specified_expand_input()] if task.is_mapped else task
    return [each for each, _ in XComArg.iter_xcom_references(arguments)]


def expansion_of(task: Any) -> list[Any]:
    """The lists that a task, or its task group, is mapped over."""
    group = task.get_closest_mapped_task_group()
    if not (expansion := task._get_specified_expand_input() if task.is_mapped else group and group._expand_input):
        return []
    return list(expansion.value.values()) if isinstance(expansion.value, dict) else [expansion.value]


def is_skipped_by(upstream: Any, task: Any, run_id: str) -> bool:
    """Whether a branch or a short circuit has ruled `task` out."""
    rows = stored_rows(upstream.dag_id, run_id, upstream.task_id, "skipmixin_key")
    return any(
        task.task_id in row.get("skipped", ()) or task.task_id not in row.get("followed", [task.task_id])
        for row in rows
    )


def previous_run(dag_id: str, before: dt.datetime) -> Any:
    """The Dag's run with the greatest logical date before this one, or None."""
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.execution_time.comms import GetPreviousDagRun

    request = GetPreviousDagRun(dag_id=dag_id, logical_date=before)
    return getattr(task_runner.SUPERVISOR_COMMS.send(request), "dag_run", None)


def cron_tick(expression: str, zone: Any, moment: dt.datetime) -> dt.datetime:
    """The last time, at or before `moment`, at which Airflow's scheduler starts a run for a cron expression."""
    from airflow.sdk import timezone
    from airflow.timetables._cron import CronMixin

    return CronMixin(expression, zone)._align_to_prev(timezone.coerce_datetime(moment))


def set_events(operator: Any, context: Any, asset: Any, extras: list[dict[str, Any]]) -> None:
    """Have the task's success emit one event of `asset` for each of these. Each keeps the `extra` that the user set."""
    from airflow.sdk.definitions.asset import AssetUniqueKey

    class AnotherKey(AssetUniqueKey):
        """Airflow's server takes any number of events for an Asset, but a task keeps them in a dict by Asset."""

        __eq__ = object.__eq__
        __hash__ = object.__hash__

    operator.outlets = [outlet for outlet in operator.outlets if outlet != asset] + [asset] * bool(extras)
    first = (events := context["outlet_events"])[asset]
    for extra in extras[1:]:
        events._dict[AnotherKey(asset.name, asset.uri)] = attrs.evolve(first, extra=first.extra | extra)
    first.extra.update(extras[0] if extras else {})


def last_event_extra(asset_name: str, having: dict[str, str]) -> dict[str, Any]:
    """The `extra` of the Asset's last event that has these values, or empty. An inlet would add false lineage."""
    from airflow.sdk.execution_time.context import InletEventsAccessor

    events = InletEventsAccessor(asset_name=asset_name).ascending(False).limit(1)
    for key, value in having.items():
        events = events.extra(key, value)
    return next((event.extra or {} for event in events), {})


@cache
def keep_tables_out_of_rendered_fields() -> None:
    """Airflow saves `str()` of every argument in its database: a table's rows, and for a relation a whole query."""
    from airflow.sdk.execution_time import task_runner

    render = task_runner._serialize_template_field

    def render_without_tables(template_field: Any, name: str) -> Any:
        return render(substitute(template_field, table_type, lambda table: f"<{type(table).__name__}>"), name)

    task_runner._serialize_template_field = render_without_tables


def common_io_value(row: str) -> tuple[bool, Any]:
    """Whether `row` is a path that the common-io backend wrote, and the value there, or the path if it is gone."""
    from airflow.providers.common.io.xcom.backend import XComObjectStorageBackend

    try:
        XComObjectStorageBackend._get_full_path(row)
    except (TypeError, ValueError):
        return False, None
    return True, XComObjectStorageBackend.load_value(row)
