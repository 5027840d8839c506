"""A scheduler with no database and no clock of its own: its caller says what happens next."""

import gc
import os
import signal
from contextlib import ExitStack
from unittest import mock

from airflow.sdk.execution_time import task_runner

from airflow_provider_barca.compat.in_memory.dependencies import ready_instances
from airflow_provider_barca.compat.in_memory.records import FINISHED, Event, Instance, Run, now
from airflow_provider_barca.compat.in_memory.supervisor import Supervisor
from tests.histories.simulated.attempt import Attempt, waits_that_suspend


class Scheduler:
    """Use it in a `with` block, in the main thread. A Dag's schedule may be a timetable, an Asset or `a | b`."""

    def __init__(self, dags):
        self.dags = {dag.dag_id: dag for dag in dags}
        self.runs = []
        self.events = []
        self.queued = {dag_id: [] for dag_id in self.dags}
        self.paused = {}
        """The events that each paused Dag has missed."""
        self.suspended = []
        self.current = None
        self._supervisor = Supervisor(self)
        self._undo = ExitStack()

    def __enter__(self):
        self._undo.enter_context(mock.patch.object(task_runner, "SUPERVISOR_COMMS", self._supervisor, create=True))
        self._undo.enter_context(waits_that_suspend())
        # Nothing here shows rendered fields, and they take a quarter of a small task's time.
        self._undo.enter_context(mock.patch.object(task_runner, "_serialize_rendered_fields", lambda task: {}))
        # The runner changes both, since it expects a process of its own.
        self._undo.enter_context(mock.patch.dict(os.environ))
        self._undo.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        return self

    def __exit__(self, *_):
        with self._undo:
            for attempt in list(self.suspended):
                self._kill(attempt)

    def create_run(self, dag_id, run_type, run_after=None, **fields):
        run_after = run_after or now()
        run = Run(
            self.dags[dag_id], f"{run_type}__{run_after.isoformat()}_{len(self.runs)}", run_type, run_after, **fields
        )
        run.instances = [Instance(run, task) for task in run.dag.tasks]
        self.runs.append(run)
        return run

    def emit(self, asset, extra, source=None):
        self.events.append(event := Event(len(self.events) + 1, asset, extra, source))
        for dag_id, dag in self.dags.items():
            if any(each.name == asset.name for each in scheduled_on(dag)):
                self.paused.get(dag_id, self.queued[dag_id]).append(event)

    def due(self):
        """The Dags that have events to start runs for."""
        return [dag_id for dag_id, events in self.queued.items() if events and dag_id not in self.paused]

    def consume(self, dag_id):
        events, self.queued[dag_id] = self.queued[dag_id], []
        for batch in [events] if self.dags[dag_id].timetable.batch_asset_events else [[each] for each in events]:
            self.create_run(dag_id, "asset_triggered", max(event.timestamp for event in batch), events=batch)

    def ready(self):
        """Start the queued runs, and give the task instances that can start."""
        ready = []
        for run in self.runs:
            if run.state in FINISHED or run.dag.dag_id in self.paused:
                continue
            if run.state == "queued":
                run.state = "running"
                run.start_date = now()
            ready += ready_instances(run)
        return ready

    def start(self, instance, stops=()):
        instance.state = "running"
        self.proceed(Attempt(instance, stops))

    def proceed(self, attempt):
        if attempt in self.suspended:
            self.suspended.remove(attempt)
        self.current = attempt
        try:
            attempt.proceed()
        finally:
            self.current = None
        if not attempt.is_over:
            self.suspended.append(attempt)
        if self._supervisor.unanswered:
            raise NotImplementedError(f"The simulated supervisor could not answer {self._supervisor.unanswered}.")

    def clear(self, run, instances):
        for ti in instances:
            for attempt in [each for each in self.suspended if each.id == ti.id and ti.state == "running"]:
                self._kill(attempt)
            if ti.state not in (None, "up_for_retry"):
                ti.next_attempt(None)
            ti.state = None
            ti.max_tries = ti.try_number - 1 + (ti.task.retries or 0)
        run.clear_number += 1
        if run.state in FINISHED:  # One that is still going keeps its start date.
            run.state = "queued"
            run.start_date = run.end_date = None

    def _kill(self, attempt):
        attempt.kill()
        self.proceed(attempt)
        if attempt.stopped_at == "reporting":
            gc.collect()  # The locks that its callbacks would have released would go with its process.


def scheduled_on(dag):
    def leaves(condition):
        parts = getattr(condition, "objects", None)
        return [leaf for part in parts for leaf in leaves(part)] if parts else [condition]

    condition = getattr(dag.timetable, "asset_condition", None)
    return leaves(condition) if condition else []
