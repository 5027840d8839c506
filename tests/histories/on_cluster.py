"""The driver over a real scheduler, through its REST API. Several may share one cluster, each in a thread."""

import datetime as dt
import json
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from demo.cluster import FINISHED
from tests.histories import pipeline
from tests.histories.driver import Driver, Run, Task, midnight
from tests.histories.observing import DAG_OF

_DAGS = sorted(set(DAG_OF.values()))
_QUIET_SECONDS = 5
_PATIENT_SECONDS = 30
_LONGEST_WAIT = 600
_deploying = threading.Lock()


class OnCluster(Driver):
    def __init__(self, name, folder, cluster):
        super().__init__(name, folder, cluster.env.get("AIRFLOW__BARCA__STORE") or str(cluster.home / "barca"))
        self._cluster = cluster
        self._paused = set()
        self._has_ticked = False

    def __enter__(self):
        file = self.folder / f"{self.name}.py"
        call = f"dags = build({self.name!r}, {str(self.folder)!r}, {self.today!r})"
        file.write_text(f"{Path(pipeline.__file__).read_text()}\n\n{call}\n")
        with _deploying:  # A cluster takes one file at a time.
            self._cluster.add_dags(file, *map(self._id, _DAGS))
        return self

    def __exit__(self, *_):
        """Stop the watchers, which would go on using the shared cluster's time."""
        self.release()
        (self._cluster.dags_folder / f"{self.name}.py").unlink()
        for dag in _DAGS:
            self.pause(dag)

    def runs(self, dag):
        return [
            Run(dag, run["dag_run_id"], f"{dag}#{number}", _date(run), run["state"] in FINISHED, run["conf"] or {})
            for number, run in enumerate(self._cluster.runs(self._id(dag)), 1)
        ]

    def tasks(self, run):
        instances = self._cluster.tasks(self._id(run.dag), run.run_id)
        return sorted(Task(ti["task_id"], ti["map_index"], ti["state"], ti["id"]) for ti in instances)

    def error(self, run, task):
        lines = self._cluster.task_log(self._id(run.dag), run.run_id, task.task_id).splitlines()
        errors = [each for line in lines if '"error_detail"' in line for each in json.loads(line)["error_detail"][:1]]
        return f"{errors[-1]['exc_type']}({errors[-1]['exc_value']!r})" if errors else "Its log has no error."

    def events(self, dag):
        assets = self._api("GET", "/assets", params={"name_pattern": self.asset(dag)})["assets"]
        (asset_id,) = (asset["id"] for asset in assets if asset["name"] == self.asset(dag))
        events = self._api(
            "GET", "/assets/events", params={"asset_id": asset_id, "limit": 100, "order_by": "timestamp"}
        )
        return [event["extra"] for event in events["asset_events"]]

    def consumed(self, run):
        path = f"/dags/{self._id(run.dag)}/dagRuns/{quote(run.run_id)}/upstreamAssetEvents"
        return [event["extra"] for event in self._api("GET", path)["asset_events"]]

    def await_file(self, count):
        self._wait(lambda: len(self.events("sales")) >= count, "a delivered file's event")

    def tick(self, days):
        """The real clock gives one tick: today's, as soon as the Dag is deployed."""
        if self._has_ticked:
            return None
        self._has_ticked = self._wait(lambda: self.runs("daily"), "today's scheduled run")
        return self.today

    def trigger(self, dag, logical_date=None, data_interval=None, conf=None):
        dates = zip(
            ["logical_date", "data_interval_start", "data_interval_end"],
            [logical_date, *(data_interval or ())],
            strict=False,
        )
        self._cluster.trigger(
            self._id(dag), conf=conf or {}, **{name: date.isoformat() for name, date in dates if date}
        )

    def can_backfill(self):
        return not self._active_backfills()

    def backfill(self, days):
        # It often finds SQLite locked. In the API server, that would leave a connection that reads old data for good.
        dates = ["--from-date", midnight(days[0]).isoformat(), "--to-date", midnight(days[-1]).isoformat()]
        command = ["backfill", "create", "--dag-id", self._id("daily"), "--reprocess-behavior", "completed", *dates]

        def is_created():
            try:
                return self._cluster.airflow(*command)
            except RuntimeError as error:
                if "database is locked" not in str(error):
                    raise
            for left_behind in self._active_backfills():
                self._api("PUT", f"/backfills/{left_behind['id']}/cancel")
            return None

        self._wait(is_created, "a backfill to be created")

    def prepare_to_clear(self, run):
        """Airflow may fail a task that is cleared while it is queued, so the run is let finish, or come to rest."""

        def is_at_rest():
            self.release()
            if run.dag in self._paused:
                return not any(task.state in ("queued", "running") for task in self.tasks(run))
            return any(each.is_finished for each in self.runs(run.dag) if each.run_id == run.run_id)

        self._wait(is_at_rest, f"{run.label} to finish")

    def clear(self, run, tasks=None, downstream=False):
        chosen = {"dag_run_id": run.run_id, "task_ids": tasks, "include_downstream": downstream}
        body = {"dry_run": False, "only_failed": False, **chosen}
        self._api("POST", f"/dags/{self._id(run.dag)}/clearTaskInstances", json=body)

    def pause(self, dag):
        self._api("PATCH", f"/dags/{self._id(dag)}", json={"is_paused": True})
        self._paused.add(dag)

    def unpause(self, dag):
        self._api("PATCH", f"/dags/{self._id(dag)}", json={"is_paused": False})
        self._paused.remove(dag)

    def replay(self, dag, partition):
        chosen = (f"--partition={name}={value}" for name, value in partition.items())
        self._cluster.airflow("barca", "replay", self.asset(dag), "--dag", self._id(dag), *chosen)

    def work(self, random, share):
        if share < 1:
            time.sleep(random.uniform(0, 5 * share))
            return
        with suppress(TimeoutError):
            self._cluster.wait(lambda: self._is_idle(but=len(self.held())), "the runs", timeout=45)

    def settle(self, random, is_right):
        # Nothing shows that `when_complete`, or the catching up after a pause, has had its last word.
        self._await_quiet(_QUIET_SECONDS)
        if not is_right():
            self._await_quiet(_PATIENT_SECONDS)

    def _await_quiet(self, seconds):
        busy_at, count = time.monotonic(), None

        def has_been_quiet():
            nonlocal busy_at, count
            last_count, count = count, self._count_runs()
            if count != last_count or not self._is_idle():
                busy_at = time.monotonic()
            return time.monotonic() - busy_at > seconds

        self._wait(has_been_quiet, "all to be quiet")

    def _is_idle(self, but=0):
        time.sleep(1)  # The API server shares its cores with the tasks.
        return self._count_runs(states=["queued", "running"]) <= but

    def _count_runs(self, **having):
        dag_ids = [self._id(dag) for dag in _DAGS if dag not in self._paused]
        body = {"dag_ids": dag_ids, "page_limit": 1, **having}
        return self._api("POST", "/dags/~/dagRuns/list", json=body)["total_entries"]

    def _active_backfills(self):
        backfills = self._api("GET", "/backfills", params={"dag_id": self._id("daily")})["backfills"]
        return [each for each in backfills if not each["completed_at"]]

    def _wait(self, condition, what):
        return self._cluster.wait(condition, f"{what} in {self.name}", _LONGEST_WAIT)

    def _api(self, method, path, **request):
        return self._cluster.api(method, path, **request)

    def _id(self, dag):
        return f"{self.name}_{dag}"


def _date(run):
    return run["logical_date"] and dt.datetime.fromisoformat(run["logical_date"])
