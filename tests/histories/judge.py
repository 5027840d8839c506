"""Holds what Airflow and the store show against the model, and decides which red tasks are explained."""

import copy
import datetime as dt

from tests.histories.driver import partition_of
from tests.histories.model import Model, downstream
from tests.histories.observing import DAG_OF, observe

_RED = ("failed", "upstream_failed")
_NOTHING = "nothing"


class Judge:
    def __init__(self, driver):
        self.driver, self.model = driver, Model(driver.today)
        today = dt.date.fromisoformat(driver.today)
        self.days = [(today + dt.timedelta(days)).isoformat() for days in (-2, -1, 0, 2)]
        self.removed = []
        self.unexplained = {}
        self._once_right = set()
        self._torn = set()
        self._has_had_red_parts = set()

    def remember(self):
        """Below a red task a value may be out of date, but it must be one that the sources once gave."""
        model = copy.copy(self.model)
        model.days = set(model.source)
        model.today = min(model.days)  # Not every day has its source at first.
        values = [(fact.step, value) for fact, (value, _) in model.facts().items()]
        values += [(step, amounts) for step in downstream("snapshot") for amounts in model.source.values()]
        values += [("report", amount) for amount in model.files.values()]
        self._once_right.update((step, repr(value)) for step, value in values)

    def partitions(self, run):
        if "partition" in run.conf:
            return [run.conf["partition"]]
        if run.logical_date:
            return [{"ds": run.logical_date.date().isoformat()}]
        replayed = [event["extra"] for event in run.conf.get("barca_events", [])]
        return [partition_of(extra) for extra in replayed or self.driver.consumed(run)] or [{}]

    def before_clearing(self, run, tasks, is_with_downstream):
        """A clear wipes out the evidence."""
        self._audit(run)
        if tasks is None or (tasks == ["fetch"] and is_with_downstream):
            self._torn.discard(run.run_id)
        elif tasks == ["fetch"]:
            self._torn.add(run.run_id)

    def has_own_fault(self, run):
        """Its list was made again without the indexes, so these may rightly refuse to be one result."""
        return run.run_id in self._torn

    def red(self):
        runs = (run for dag in sorted(set(DAG_OF.values())) for run in self.driver.runs(dag))
        return [(run, tasks) for run in runs if (tasks := self._audit(run))]

    def compare(self):
        """The differences, and how many facts were checked in full and how many were excused."""
        red = [(task.task_id, each) for run, tasks in self.red() for each in self.partitions(run) for task in tasks]
        expected = self.model.facts()
        held, errors = observe(self.driver.name, self.driver.folder, self.driver.store_url, self.days)
        differences, excused = [], 0
        for fact in sorted(facts := expected.keys() | held.keys()):
            (right, ds), value = expected.get(fact, (_NOTHING, None)), held.get(fact, _NOTHING)
            if ds and any(self.model.excuses(step, partition, fact, ds) for step, partition in red):
                excused += 1
                if value == _NOTHING or (fact.step, repr(value)) in self._once_right:
                    continue
            if value != right:
                why = f" ({errors[fact]})" if fact in errors else ""
                differences.append(f"{' '.join(filter(None, fact))}: holds {value}, not {right}{why}")
        return [*self.unexplained.values(), *differences], len(facts) - excused, excused

    def _audit(self, run):
        """The run's red tasks. Each that failed for no injected reason is noted."""
        red = [task for task in self.driver.tasks(run) if task.state in _RED]
        if any(task.task_id == "part" for task in red):
            self._has_had_red_parts.add(run.run_id)
        for task in red:
            if task.state == "failed" and not self._is_explained(run, task):
                error = self.driver.error(run, task)
                self.unexplained[task.attempt] = f"{task.task_id} of {run.label} is red for no injected reason: {error}"
        return red

    def _is_explained(self, run, task):
        if any(file.suffix != ".hold" for file in (self.driver.folder / "control").glob(f"taken-{task.attempt}.*")):
            return True
        if task.task_id not in DAG_OF and run.run_id in self._has_had_red_parts:  # The task that publishes the parts.
            return True
        if self.has_own_fault(run) and (task.task_id in downstream("part") or task.task_id not in DAG_OF):
            return True
        return run.dag == "sales" and run.conf.get("partition") in self.removed  # A manual run reads the folder.
