"""Where barca leans on parts of Airflow that are not public. tests/test_internals.py pins each of them."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any

from airflow_provider_barca.formats import table_type
from airflow_provider_barca.nesting import substitute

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


def is_success_recorded(ti: Any) -> bool:
    """Success callbacks run even when reporting the success failed. This flag is set only when it did not."""
    return bool(ti._state_store_clear_owed)


def stored_rows(dag_id: str, run_id: str, task_id: str) -> list[Any]:
    """The return values of all of a task's instances in a run, as the database holds them."""
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.execution_time.comms import GetXComSequenceSlice

    request = GetXComSequenceSlice(
        key="return_value", dag_id=dag_id, run_id=run_id, task_id=task_id, start=None, stop=None, step=None
    )
    return getattr(task_runner.SUPERVISOR_COMMS.send(request), "root", [])


def stored_row(dag_id: str, run_id: str, task_id: str, map_index: int) -> Any:
    """One of `stored_rows`. A trigger must use this, because its supervisor never answers their request."""
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.execution_time.comms import GetXCom

    request = GetXCom(key="return_value", dag_id=dag_id, run_id=run_id, task_id=task_id, map_index=map_index)
    return getattr(task_runner.SUPERVISOR_COMMS.send(request), "value", None)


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
