"""What a person does to the Dags of tests/dags/reruns.py and rerun_drops.py, and what they then see."""

import json

import pytest

from airflow_provider_barca import Artifact, get, publish
from tests.cli.running import use_database


def at(day, hour=0):
    return f"2024-01-{day:02}T{hour:02}:00:00Z"


def on(day):
    return {"ds": f"2024-01-{day:02}"}


class Operated:
    """One Dag. A move that starts a run waits for its end, and checks that it ends in `state`. None does not wait."""

    def __init__(self, cluster, dag_id):
        self.cluster, self.dag_id = cluster, dag_id
        self.store, self.folder = cluster.home / "barca", cluster.home / "reruns" / dag_id
        self.folder.mkdir(parents=True, exist_ok=True)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / ".next").write_text(text)
        (self.folder / ".next").replace(self.folder / name)

    def set_source(self, value):
        self.write("source", json.dumps(value))

    def run(self, source=None, *, state="success", **fields):
        self.set_source(source)
        return self.ended(self.cluster.trigger(self.dag_id, **fields), state)

    def run_today(self, source):
        """The scheduler's own run."""
        self.set_source(source)
        self.cluster.pause(self.dag_id, False)
        (run_id,) = self.finished(1)
        return run_id

    def backfill(self, source, date):
        self.set_source(source)
        before = self.run_ids()
        self.cluster.backfill(self.dag_id, date)
        (run_id,) = set(self.run_ids()) - set(before)
        return self.ended(run_id)

    def clear(self, run_id, *tasks, state="success", **options):
        self.cluster.clear(self.dag_id, run_id, *tasks, **options)
        self.ended(run_id, state)

    def publish(self, value, name, partition=None):
        login = {"api_url": self.cluster.url, "username": "admin", "password": self.cluster.password}
        return publish(value, name, partition=partition, store=self.store, **login)

    def deliver(self, drop, name, text):
        """Write a file into one of the Dag's drops, and wait for its event."""
        asset = f"drop:{self.dag_id}_{drop}"
        count = len(self.cluster.events(asset))
        self.write(f"{drop}/{name}", text)
        self.cluster.wait(lambda: len(self.cluster.events(asset)) > count, f"the event of {name}")

    def barca(self, *arguments):
        return self.cluster.airflow("barca", *arguments).stdout

    def hold_next(self):
        self.write("hold", "")

    def wait_until_held(self):
        self.cluster.wait((self.folder / "held").exists, f"a task of {self.dag_id} to be held")

    def release(self, *, failing=False):
        if failing:
            self.write("fail", "")
        (self.folder / "held").unlink(missing_ok=True)

    def ended(self, run_id, state="success"):
        def end():
            (run,) = (run for run in self.cluster.runs(self.dag_id) if run["dag_run_id"] == run_id)
            return run["state"] in ("success", "failed") and run["state"]

        if state:
            assert self.cluster.wait(end, f"the end of {run_id}") == state, self.errors(run_id)
        return run_id

    def finished(self, count):
        """The ids of the runs, oldest first. There must come to be just `count`, and all must succeed."""
        runs = self.cluster.wait_for_runs(self.dag_id, count)
        errors = [self.errors(run["dag_run_id"]) for run in runs]
        assert [run["state"] for run in runs] == ["success"] * count, errors
        return [run["dag_run_id"] for run in runs]

    def run_ids(self):
        return [run["dag_run_id"] for run in self.cluster.runs(self.dag_id)]

    def states(self, run_id):
        return self.cluster.states(self.dag_id, run_id)

    def get(self, task_id, as_type=None, **options):
        with pytest.MonkeyPatch.context() as patch:
            # A result is committed just after its task succeeds. Until then, a reader asks the database.
            use_database(patch, self.cluster.home / "airflow.db")
            return get(f"{self.dag_id}.{task_id}", as_type, store=self.store, **options)

    def by_day(self, task_id):
        return {each.partition.get("ds"): each.load() for each in self.get(task_id, list[Artifact])}

    def events(self, task_id):
        return [event["extra"] for event in self.cluster.events(f"{self.dag_id}.{task_id}")]

    def announced(self, task_id):
        """The run of each event."""
        return [extra["run_id"] for extra in self.events(task_id)]

    def export(self, name):
        """A JSON export, or the one cell of a CSV export."""
        text = (self.folder / name).read_text()
        return json.loads(text if name.endswith(".json") else text.splitlines()[1])

    def log(self, run_id, task_id):
        lines = self.cluster.task_log(self.dag_id, run_id, task_id).splitlines()
        return [json.loads(line) for line in lines]

    def warnings(self, run_id, task_id):
        return "\n".join(line["event"] for line in self.log(run_id, task_id) if line.get("level") == "warning")

    def errors(self, run_id):
        """The messages with which the run's red tasks failed."""
        red = {task["task_id"] for task in self.cluster.tasks(self.dag_id, run_id) if task["state"] == "failed"}
        lines = (line for task_id in red for line in self.log(run_id, task_id))
        return "\n".join(error["exc_value"] for line in lines for error in line.get("error_detail") or ())
