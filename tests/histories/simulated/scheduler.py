"""The in-memory scheduler, with several Dags, pauses, clears and suspended tasks. Its caller says what happens next."""

import gc
from contextlib import ExitStack

from airflow_provider_barca.compat.in_memory.dependencies import ready_instances
from airflow_provider_barca.compat.in_memory.process import as_worker
from airflow_provider_barca.compat.in_memory.records import FINISHED
from airflow_provider_barca.compat.in_memory.scheduler import create_run
from airflow_provider_barca.compat.in_memory.supervisor import ENDINGS, Supervisor
from airflow_provider_barca.store.rank import now
from airflow_provider_barca.xcom import BarcaXComBackend
from tests.histories.simulated.attempt import Attempt, waits_that_suspend


class Scheduler(Supervisor):
    """Use it in a `with` block, in the main thread. A Dag's schedule may be a timetable, an Asset or `a | b`."""

    def __init__(self, dags):
        super().__init__()
        self.dags = {dag.dag_id: dag for dag in dags}
        self.queued = {dag_id: [] for dag_id in self.dags}
        self.paused = {}
        """The events that each paused Dag has missed."""
        self.suspended = []
        self._attempt = None
        self._undo = ExitStack()

    def __enter__(self):
        self._undo.enter_context(as_worker(self, BarcaXComBackend))
        self._undo.enter_context(waits_that_suspend())
        return self

    def __exit__(self, *_):
        with self._undo:
            for attempt in list(self.suspended):
                self._kill(attempt)

    def send(self, msg):
        if attempt := self._attempt:
            attempt.die_if_killed()
        if not isinstance(msg, ENDINGS):
            return super().send(msg)
        attempt.reach("reporting")
        super().send(msg)
        return attempt.reach("reported")

    def create_run(self, dag_id, run_type, run_after=None, **fields):
        return create_run(self, self.dags[dag_id], run_type, run_after or now(), **fields)

    def emit(self, asset, extra, source=None):
        event = super().emit(asset, extra, source)
        for dag_id, dag in self.dags.items():
            if any(each.name == asset.name for each in scheduled_on(dag)):
                self.paused.get(dag_id, self.queued[dag_id]).append(event)
        return event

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
        self._attempt = attempt
        self.current = attempt.instance
        try:
            attempt.proceed()
        finally:
            self._attempt = self.current = None
        if not attempt.is_over:
            self.suspended.append(attempt)
        if self.unanswered:
            raise self.unanswered[0]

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
