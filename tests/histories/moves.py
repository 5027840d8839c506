"""What a user, a supplier or a fault does. A move gives False if it cannot be made now, and then changes nothing."""

import datetime as dt
import json
from itertools import count

from tests.histories.driver import midnight, partition_of
from tests.histories.model import downstream
from tests.histories.observing import DAG_OF
from tests.histories.pipeline import STORES

DAGS = sorted(set(DAG_OF.values()))
CONSUMERS = [dag for dag in DAGS if dag != "daily"]
WEIGHTS = {
    "deliver": 6,
    "correct_file": 4,
    "remove_file": 2,
    "tick": 3,
    "correct_source": 5,
    "run_by_hand": 3,
    "run_consumer_by_hand": 1,
    "backfill": 2,
    "clear_run": 3,
    "clear_task": 4,
    "clear_index": 2,
    "fail": 3,
    "retry": 2,
    "pause": 2,
    "unpause": 2,
    "replay": 3,
    "finish_out_of_order": 4,
    "release": 1,
}


class Moves:
    """`random` is set anew for each move, so leaving one out changes the others as little as it can."""

    def __init__(self, driver, judge, random):
        self.driver, self.judge, self.random = driver, judge, random
        self.folder, self.model = driver.folder, judge.model
        self.log = []
        self.paused = set()
        self._numbers = count(1)
        self._versions = {}
        self._deliveries = 0
        for name in ("drop", "source", "control"):
            (self.folder / name).mkdir(parents=True)
        for ds in judge.days:
            self._write_source(ds)
        self._past = judge.days[:-1]

    def deliver(self):
        """Often the file that makes a day whole."""
        free = [(ds, store) for ds in self._past for store in STORES if (ds, store) not in self.model.files]
        begun = [key for key in free if any(ds == key[0] for ds, _ in self.model.files)]
        return bool(free) and self._deliver(*self.random.choice(free + 4 * begun))

    def correct_file(self):
        return bool(self.model.files) and self._deliver(*self.random.choice(sorted(self.model.files)))

    def remove_file(self):
        if not (present := [key for key in self.model.files if self._file(*key).exists()]):
            return False
        ds, store = self.random.choice([*present, present[-1]])
        self._file(ds, store).unlink()
        self.judge.removed.append({"ds": ds, "store": store})
        return self._did(f"remove {store}/{ds}.csv")

    def tick(self):
        if ds := self.driver.tick(self._past):
            self.model.days.add(ds)
        return bool(ds) and self._did(f"the schedule comes to {ds}")

    def correct_source(self, ds=None):
        """Nothing watches the outside source, so a correction includes running its day again."""
        ds = ds or self.random.choice(sorted(self.model.days) or self._past)
        self._did(f"correct the source of {ds} to {self._write_source(ds)}")
        runs = [run for run in self.driver.runs("daily") if self.judge.partitions(run) == [{"ds": ds}]]
        way = self.random.choice(["by hand", "backfill", "clear"])
        if way == "clear" and runs:
            return self._clear(self.random.choice(runs))
        return (way == "backfill" and self._backfill([ds])) or self.run_by_hand(ds)

    def run_by_hand(self, ds=None):
        ds = ds or self.random.choice(self.judge.days)
        self.model.days.add(ds)
        conf = {"partition": {"ds": ds}}
        if ds > self.model.today:  # Airflow holds back a run whose logical date is still to come, but not this one.
            self.driver.trigger("daily", dt.datetime.now(dt.UTC), (midnight(ds), midnight(ds)), conf)
        elif ds == self.model.today and self.random.random() < 0.5:
            self.driver.trigger("daily", conf=conf)
        else:
            is_taken = any(run.logical_date == midnight(ds) for run in self.driver.runs("daily"))
            seconds = next(self._numbers) if is_taken or self.random.random() < 0.5 else 0
            self.driver.trigger("daily", midnight(ds) + dt.timedelta(seconds=seconds))
        return self._did(f"run {ds} by hand, as {self.driver.runs('daily')[-1].label}")

    def run_consumer_by_hand(self):
        dag, partition = self._something_announced()
        if not dag or (dag == "sales" and not self._file(**partition).exists()):
            return False
        self.driver.trigger(dag, conf={"partition": partition} if partition else {})
        return self._did(f"run {dag} by hand for {partition}")

    def backfill(self):
        first = self.random.randrange(len(self._past))
        return self._backfill(self._past[first : first + self.random.choice([1, 1, 2])])

    def clear_run(self):
        return bool(run := self._some_run()) and self._clear(run)

    def clear_task(self):
        if not (run := self._some_run()):
            return False
        task_id = self.random.choice(sorted({task.task_id for task in self.driver.tasks(run)}))
        return self._clear(run, [task_id], downstream=self.random.random() < 0.5)

    def clear_index(self):
        runs = self.driver.runs("daily")
        if not (indexes := [(run, task) for run in runs for task in self.driver.tasks(run) if task.map_index >= 0]):
            return False
        run, task = self.random.choice(indexes)
        return self._clear(run, [(task.task_id, task.map_index)], downstream=self.random.random() < 0.5)

    def fail(self):
        return self._cause(self._inject(self.random.choice(["fail", "reject"])))

    def retry(self):
        return self._cause(self._inject("retry"))

    def pause(self):
        if (dag := self.random.choice(DAGS)) in self.paused:
            return False
        self.paused.add(dag)
        self.driver.pause(dag)
        self._did(f"pause {dag}")
        return self._cause(next(step for step in DAG_OF if DAG_OF[step] == dag))

    def unpause(self):
        if not self.paused:
            return False
        self.paused.remove(dag := self.random.choice(sorted(self.paused)))
        self.driver.unpause(dag)
        return self._did(f"unpause {dag}")

    def replay(self):
        dag, partition = self._something_announced()
        if not dag:
            return False
        self.driver.replay(dag, partition)
        return self._did(f"replay {partition} for {dag}")

    def finish_out_of_order(self):
        """A task is held after it has read, while a correction overtakes it."""
        step, ds, store = self._inject("hold"), self.random.choice(self._past), self.random.choice(STORES)
        for _ in range(2):
            self._cause(step, ds, store)
            self.work(1)
        return self.random.random() < 0.3 or self.release() or True

    def release(self):
        if not self.driver.held():
            return False
        self.driver.release()
        return self._did("release the held tasks")

    def work(self, share):
        if share:
            self._did("  all that can run does" if share == 1 else "  some tasks run")
            self.driver.work(self.random, share)

    def stop_interfering(self):
        for order in (self.folder / "control").glob("*.*.*"):
            order.unlink(missing_ok=True)
        self.release()
        while self.unpause():
            pass

    def mend(self):
        """Clear what is red, as a user would. Gives whether anything was."""
        red = self.judge.red()
        for run, tasks in red:
            chosen = [each.task_id if each.map_index < 0 else (each.task_id, each.map_index) for each in tasks]
            self._clear(run, None if self.judge.has_own_fault(run) else chosen, downstream=True)
        return bool(red)

    def _cause(self, step, ds=None, store=None):
        """A change that makes `step` run."""
        if step not in downstream("clean"):
            is_last_day = step in downstream("snapshot") and self.model.days
            return self.correct_source(min(max(self.model.days), self.model.today) if is_last_day else ds)
        ds, store = ds or self.random.choice(self._past), store or self.random.choice(STORES)
        for other in STORES if step == "report" else ():
            if other != store and (ds, other) not in self.model.files:
                self._deliver(ds, other)
        return self._deliver(ds, store)

    def _inject(self, kind):
        step = self.random.choice(["clean", "fetch", "part", *DAG_OF])
        (self.folder / "control" / f"{step}.{next(self._numbers)}.{kind}").touch()
        self._did(f"the next attempt of {step} will {'be rejected' if kind == 'reject' else kind}")
        return step

    def _deliver(self, ds, store):
        versions = self._versions.setdefault((ds, store), [])
        is_change_back = len(versions) > 1 and self.random.random() < 0.25
        versions.append(amount := versions[-2] if is_change_back else self._amount())
        self._write(self._file(ds, store), f"amount\n{amount}\n")
        self.model.files[ds, store] = amount
        self.judge.remember()
        self._did(f"deliver {store}/{ds}.csv with {amount}")
        # Nothing is promised of a version that is gone before the watcher has looked.
        self._deliveries += 1
        self.driver.await_file(self._deliveries)
        return True

    def _backfill(self, days):
        dates = [midnight(ds) for ds in days]
        is_in_flight = any(run.logical_date in dates and not run.is_finished for run in self.driver.runs("daily"))
        if is_in_flight or days[-1] > self.model.today or not self.driver.can_backfill():
            return False
        for run in self.driver.runs("daily"):
            if run.logical_date in dates:
                self.judge.before_clearing(run, None, False)
        self.model.days.update(days)
        self.driver.backfill(days)
        return self._did(f"backfill {' and '.join(days)}")

    def _clear(self, run, tasks=None, downstream=False):
        self.driver.prepare_to_clear(run)
        self.judge.before_clearing(run, tasks, downstream)
        self.driver.clear(run, tasks, downstream)
        what = f"{tasks} {'and downstream' if downstream else 'alone'} in" if tasks else "all of"
        return self._did(f"clear {what} {run.label}")

    def _some_run(self):
        dags = self.random.sample(DAGS, len(DAGS))
        runs = next(filter(None, map(self.driver.runs, ["daily", *dags] if self.random.random() < 0.5 else dags)), None)
        return runs and self.random.choice(runs)

    def _something_announced(self):
        for dag in self.random.sample(CONSUMERS, len(CONSUMERS)):
            if events := self.driver.events(dag):
                return dag, partition_of(self.random.choice(events))
        return None, None

    def _write_source(self, ds):
        amounts = [self._amount() for _ in range(self.random.choice([0, 1, 2, 2, 3]))]
        self._write(self.folder / "source" / f"{ds}.json", json.dumps(amounts))
        self.model.source[ds] = amounts
        self.judge.remember()
        return amounts

    def _amount(self):
        return 100 + next(self._numbers)

    def _file(self, ds, store):
        return self.folder / "drop" / store / f"{ds}.csv"

    def _write(self, file, text):
        file.parent.mkdir(exist_ok=True)
        (self.folder / "incoming").write_text(text)
        (self.folder / "incoming").replace(file)

    def _did(self, what):
        self.log.append(what)
        return True
