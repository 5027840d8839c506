"""The driver over the simulated scheduler. The same seed gives the same order of events."""

import os
import time
from contextlib import ExitStack
from functools import partial
from unittest import mock

from airflow_provider_barca.compat.in_memory.records import FINISHED
from airflow_provider_barca.watchers.missed import still_current
from tests.histories import pipeline
from tests.histories.driver import Driver, Run, Task, midnight, partition_of
from tests.histories.simulated.scheduler import Scheduler, scheduled_on
from tests.histories.simulated.triggerer import Watching

_POKE_INTERVAL = 0.02
_LONGEST_WORK = 120
_STOPS = [()] * 6 + [("reporting",), ("reported",)]


class InProcess(Driver):
    def __enter__(self):
        dags = pipeline.build(self.name, self.folder, self.today, _POKE_INTERVAL)
        with ExitStack() as stack:
            stack.enter_context(mock.patch.dict(os.environ, AIRFLOW__BARCA__STORE=self.store_url))
            self._scheduler = stack.enter_context(Scheduler(dags))
            self._drop, self._completion = (self._watch(dag, stack) for dag in ("sales", "reports"))
            self._undo = stack.pop_all()
        self._look_interval = 5 if self.store_url.startswith("s3://") else 1
        self._ticked = ""
        return self

    def __exit__(self, *_):
        self._undo.close()

    def runs(self, dag):
        runs = [run for run in self._scheduler.runs if run.dag.dag_id == self._id(dag)]
        return [
            Run(dag, run.run_id, f"{dag}#{number}", run.logical_date, run.state in FINISHED, run.conf)
            for number, run in enumerate(runs, 1)
        ]

    def tasks(self, run):
        return [Task(ti.task.task_id, ti.map_index, ti.state, str(ti.id)) for ti in self._run(run).instances]

    def error(self, run, task):
        return next(repr(ti.error) for ti in self._run(run).instances if str(ti.id) == task.attempt)

    def events(self, dag):
        return [event.extra for event in self._scheduler.events if event.asset.name == self.asset(dag)]

    def consumed(self, run):
        return [event.extra for event in self._run(run).events]

    def await_file(self, count):
        deadline = time.monotonic() + 30
        while len(self.events("sales")) < count:
            if time.monotonic() > deadline:
                raise TimeoutError("The drop's watcher gave no event for a delivered file.")
            time.sleep(_POKE_INTERVAL / 4)  # Its listings are timed by the real clock.
            self._drop.run_for(2 * _POKE_INTERVAL)

    def tick(self, days):
        due = [ds for ds in days if self._ticked < ds <= self.today]
        if not due or self._id("daily") in self._scheduler.paused:
            return None
        self._ticked = due[0]
        if not self._run_at(self._ticked):
            self._run_day(self._ticked, "scheduled")
        return self._ticked

    def trigger(self, dag, logical_date=None, data_interval=None, conf=None):
        dates = {"logical_date": logical_date, "data_interval": data_interval or (logical_date, logical_date)}
        self._scheduler.create_run(self._id(dag), "manual", conf=conf or {}, **dates)

    def can_backfill(self):
        return all(run.state in FINISHED for run in self._scheduler.runs if run.run_type == "backfill")

    def backfill(self, days):
        for ds in days:
            if run := self._run_at(ds):
                self._scheduler.clear(run, run.instances)
                run.run_type = "backfill"
            else:
                self._run_day(ds, "backfill")

    def prepare_to_clear(self, run):
        """Nothing moves unless it is told to, so even a running task can be cleared."""

    def clear(self, run, tasks=None, downstream=False):
        run = self._run(run)
        chosen = set(run.dag.task_ids if tasks is None else tasks)
        for task in list(chosen) if downstream else ():
            chosen |= run.dag.get_task(task if isinstance(task, str) else task[0]).get_flat_relative_ids(upstream=False)
        instances = [ti for ti in run.instances if chosen & {ti.task.task_id, (ti.task.task_id, ti.map_index)}]
        self._scheduler.clear(run, instances)

    def pause(self, dag):
        self._scheduler.paused[self._id(dag)] = []

    def unpause(self, dag):
        missed = self._scheduler.paused.pop(self._id(dag))
        self._scheduler.queued[self._id(dag)] += sorted(still_current(missed), key=lambda event: event.id)

    def replay(self, dag, partition):
        extra = [each for each in self.events(dag) if partition_of(each) == partition][-1]
        self.trigger(dag, conf={"barca_events": [{"asset": self.asset(dag), "extra": extra.get("payload", extra)}]})

    def work(self, random, share):
        deadline = time.monotonic() + _LONGEST_WORK
        while random.random() < share:
            if time.monotonic() > deadline:
                waiting = [each.instance.task.task_id for each in self._scheduler.suspended]
                raise TimeoutError(f"The tasks never come to an end. These are waiting: {waiting}")
            if steps := self._steps(random):
                random.choice(steps)()
                if random.random() < 0.1:
                    self._look(1)
            elif not self._look(1):
                return

    def settle(self, random, is_right):
        self.work(random, 1)
        while self._look(11):  # Every tenth look goes further back.
            self.work(random, 1)

    def _steps(self, random):
        scheduler, held = self._scheduler, {file.stem.removeprefix("taken-") for file in self.held()}
        return [
            *(partial(self._start, ti, random) for ti in scheduler.ready()),
            *(partial(scheduler.consume, dag_id) for dag_id in scheduler.due()),
            *(partial(scheduler.proceed, each) for each in scheduler.suspended if str(each.id) not in held),
        ]

    def _start(self, ti, random):
        self._scheduler.start(ti, random.choice(_STOPS))

    def _look(self, times):
        """Whether `when_complete` had anything to say."""
        before = len(self._scheduler.events)
        self._completion.run_for(times * self._look_interval + 0.001)
        return len(self._scheduler.events) > before

    def _watch(self, dag, stack):
        (asset,) = scheduled_on(self._scheduler.dags[self._id(dag)])
        watching = Watching(asset, self._scheduler.emit)
        stack.callback(watching.close)
        return watching

    def _run_day(self, ds, run_type):
        date = midnight(ds)
        self._scheduler.create_run(self._id("daily"), run_type, date, logical_date=date, data_interval=(date, date))

    def _run_at(self, ds):
        return next((run for run in self._scheduler.runs if run.logical_date == midnight(ds)), None)

    def _run(self, run):
        return next(each for each in self._scheduler.runs if each.run_id == run.run_id)

    def _id(self, dag):
        return f"{self.name}_{dag}"
