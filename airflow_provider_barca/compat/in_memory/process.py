"""Lends this process to Airflow's task runner, which expects one of its own, and takes it back as it was."""

from __future__ import annotations

import copy
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from typing import Any
from unittest.mock import patch

from airflow.sdk.execution_time import task_runner, xcom

from airflow_provider_barca.compat.in_memory.supervisor import Supervisor
from airflow_provider_barca.errors import BarcaError


class _NoListeners:
    """A test must not report to whatever the installed listeners do, such as a lineage server."""

    @property
    def hook(self) -> _NoListeners:
        return self

    def __getattr__(self, event: str) -> Any:
        return lambda **_: None


@contextmanager
def as_worker(supervisor: Supervisor, xcom_backend: type) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        raise BarcaError("Airflow's task runner sets signal handlers, so run the Dag from the main thread.")
    replacements = {
        "XCom": xcom_backend,
        "get_listener_manager": _NoListeners,
        "_send_error_email_notification": lambda *_: None,
        # Nothing here shows rendered fields, and they take a quarter of a small task's time.
        "_serialize_rendered_fields": lambda task: {},
    }
    with ExitStack() as stack:
        stack.enter_context(patch.object(task_runner, "SUPERVISOR_COMMS", supervisor, create=True))
        stack.enter_context(patch.multiple(task_runner, **replacements))  # type: ignore[call-overload]
        stack.enter_context(patch.object(xcom, "XCom", xcom_backend))
        stack.enter_context(_restored_environment())
        for name in ("AIRFLOW_TEST_MODE", "_AIRFLOW_PROCESS_CONTEXT"):  # They would say that this is no real task.
            os.environ.pop(name, None)
        for number in (signal.SIGTERM, signal.SIGALRM):
            stack.callback(signal.signal, number, signal.getsignal(number) or signal.SIG_DFL)
        yield


@contextmanager
def as_task_process(task: Any) -> Iterator[None]:
    """Keep a task's environment, folder, params and DuckDB tables from the next, as a process of its own would."""
    with _restored_environment(), chdir("."), _own_params(task), _own_params(task.dag), _own_duckdb_connection():
        yield


@contextmanager
def _own_params(owner: Any) -> Iterator[None]:
    """Airflow writes a run's conf into the `Param`s themselves, where the Dag's next run would find it."""
    before = owner.params
    object.__setattr__(owner, "params", copy.deepcopy(before))  # An operator would note it as an argument.
    try:
        yield
    finally:
        object.__setattr__(owner, "params", before)


@contextmanager
def _own_duckdb_connection() -> Iterator[None]:
    before = None
    if duckdb := sys.modules.get("duckdb"):
        before = duckdb.default_connection()
        duckdb.set_default_connection(duckdb.connect())
    try:
        yield
    finally:
        if duckdb := sys.modules.get("duckdb"):
            duckdb.set_default_connection(before or duckdb.connect())


@contextmanager
def _restored_environment() -> Iterator[None]:
    before = dict(os.environ)
    try:
        yield
    finally:
        after = dict(os.environ)
        for name in after.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - after.items())
