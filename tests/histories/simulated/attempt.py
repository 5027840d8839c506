"""
One attempt of a task, in Airflow's own task runner.

It runs in a greenlet, so it can be suspended while others run, and yet only one runs at a time, in an order that can be
repeated. A thread would not do: the runner sets a signal handler.
"""

import fcntl
import time
import uuid
from contextlib import contextmanager, suppress
from unittest import mock

import greenlet
import structlog
from airflow.sdk.api.datamodels._generated import TaskInstanceState, TIRunContext
from airflow.sdk.definitions._internal.contextmanager import _CURRENT_CONTEXT
from airflow.sdk.execution_time import task_runner

from airflow_provider_barca.compat.in_memory.records import now
from airflow_provider_barca.compat.in_memory.supervisor import describe_run

_SILENT = structlog.wrap_logger(
    structlog.ReturnLogger(), processors=[], wrapper_class=structlog.make_filtering_bound_logger(50)
)


class Attempt:
    """`stops` are where it suspends itself: "reporting" is just before Airflow has its state, "reported" just after."""

    def __init__(self, instance, stops=()):
        self.instance = instance
        self.id = instance.id
        self.stopped_at = None
        self._stops = stops
        self._is_killed = False
        self._contexts = []
        self._greenlet = greenlet.greenlet(self._run)
        self._greenlet.suspend = self.suspend

    @property
    def is_over(self):
        return self._greenlet.dead

    def proceed(self):
        """Run until it ends or is suspended."""
        _CURRENT_CONTEXT[:] = self._contexts  # Airflow keeps one stack for the whole process.
        try:
            self._greenlet.switch()
        finally:
            self._contexts, _CURRENT_CONTEXT[:] = list(_CURRENT_CONTEXT), []

    def reach(self, point):
        if point in self._stops:
            self.suspend(point)

    def suspend(self, point):
        self.stopped_at = point
        self._greenlet.parent.switch()
        self.die_if_killed()

    def kill(self):
        """When it next proceeds, it unwinds, with no report and no callback."""
        self._is_killed = True

    def die_if_killed(self):
        if self._is_killed:
            raise greenlet.GreenletExit

    def _run(self):
        instance, run = self.instance, self.instance.run
        is_mapped = instance.map_index >= 0
        from_server = TIRunContext(
            dag_run=describe_run(run),
            max_tries=instance.max_tries,
            should_retry=instance.try_number <= instance.max_tries,
            expanded_ti_count=sum(ti.state != "removed" for ti in run.of(instance.task.task_id)) if is_mapped else None,
        )
        ti = task_runner.RuntimeTaskInstance.model_construct(
            id=instance.id,
            dag_id=run.dag.dag_id,
            run_id=run.run_id,
            task_id=instance.task.task_id,
            map_index=instance.map_index,
            try_number=instance.try_number,
            max_tries=instance.max_tries,
            dag_version_id=uuid.UUID(int=0),
            task=instance.task,
            start_date=now(),
            state=TaskInstanceState.RUNNING,
            _ti_context_from_server=from_server,
        )
        context = ti.get_template_context()
        state, _, error = task_runner.run(ti, context, _SILENT)
        if instance.id == self.id:
            instance.error = error
        task_runner.finalize(ti, state, context, _SILENT, error)


@contextmanager
def waits_that_suspend():
    """An attempt that sleeps, or waits for a file's lock, lets the others run: it may be waiting for one of them."""
    real_sleep, real_flock = time.sleep, fcntl.flock

    def sleep(seconds):
        suspend = getattr(greenlet.getcurrent(), "suspend", None)
        return suspend("waiting") if suspend else real_sleep(seconds)

    def flock(file, operation):
        while not operation & fcntl.LOCK_NB and (suspend := getattr(greenlet.getcurrent(), "suspend", None)):
            with suppress(BlockingIOError):
                return real_flock(file, operation | fcntl.LOCK_NB)
            suspend("waiting")
        return real_flock(file, operation)

    with mock.patch.object(time, "sleep", sleep), mock.patch.object(fcntl, "flock", flock):
        yield
