"""Pauses and faults of the store, under an Airflow of their own: on S3, and on Postgres where that is installed."""

import json
from contextlib import ExitStack
from pathlib import Path

import pytest
from cryptography.fernet import Fernet

from demo.cluster import Cluster
from demo.services import has_postgres, running_postgres
from tests.fault_proxy import error, running_proxy
from tests.s3_server import CONN_ID, S3Server

pytestmark = pytest.mark.cluster

CONSUMERS = ("of_files", "of_results", "of_days")


class Deployment(Cluster):
    def deliver(self, name, text):
        (path := self.home / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def sell(self, ds, amount):
        self.deliver(f"sales/{ds}.csv", f"amount\n{amount}\n")

    def pause(self, is_paused):
        for dag_id in CONSUMERS:
            self.api("PATCH", f"/dags/{dag_id}", json={"is_paused": is_paused})

    def events(self, asset):
        found = self.api("GET", "/assets/events", params={"limit": 100, "order_by": "timestamp"})["asset_events"]
        return [event["extra"].get("payload", event["extra"]) for event in found if event["name"] == asset]

    def days(self, asset):
        return [event["partition"]["ds"] for event in self.events(asset)]

    def value(self, dataset, ds):
        return json.loads(self.airflow("barca", "get", dataset, "--partition", f"ds={ds}", "-o", "value").stdout)

    def finding(self, check):
        findings = json.loads(self.airflow("barca", "doctor", check=False).stdout)
        return next((each["ok"], each["message"]) for each in findings if each["check"] == check)

    def stored(self):
        keys = [each["Key"] for each in self.s3.list_objects_v2(Bucket=self.bucket)["Contents"]]
        return {key: self.s3.get_object(Bucket=self.bucket, Key=key)["Body"].read() for key in keys}

    def settle(self, counts):
        for dag_id, count in counts.items():
            assert [run["state"] for run in self.wait_for_runs(dag_id, count)] == ["success"] * count, dag_id

    def run_counts(self, plus):
        return {dag_id: len(self.runs(dag_id)) + plus for dag_id in ("load", *CONSUMERS)}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, s3_server):
    home, bucket = tmp_path_factory.mktemp("outages"), s3_server.make_bucket()
    with ExitStack() as stack:
        proxy = stack.enter_context(running_proxy(s3_server.endpoint))
        postgres = has_postgres() and stack.enter_context(running_postgres(home / "postgres.log"))
        env = S3Server(proxy.endpoint).env() | {
            "AIRFLOW__BARCA__STORE": f"s3://{CONN_ID}@{bucket}/store",
            "AIRFLOW__CORE__FERNET_KEY": Fernet.generate_key().decode(),
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": postgres or f"sqlite:///{home}/airflow.db",
            "AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": "15",
        }
        running = stack.enter_context(Deployment(home, env))
        running.proxy, running.s3, running.bucket = proxy, s3_server.client(), bucket
        running.add_dags(Path(__file__).parents[1] / "dags/outages.py", "load", "of_notes", "waits", *CONSUMERS)
        yield running


def test_what_came_during_a_pause_runs_once_it_ends(airflow):
    expected = airflow.run_counts(plus=3)
    airflow.pause(True)
    for count, (ds, amount) in enumerate([("2024-01-01", 1), ("2024-01-02", 2), ("2024-01-01", 3)], 1):
        airflow.sell(ds, amount)
        airflow.wait(lambda count=count: sum("2024-01" in each for each in airflow.days("days")) == count, ds)
    is_ok, message = airflow.finding("consumers")
    assert is_ok and "of_results is paused, and will catch up on 2 events of load.total" in message

    airflow.pause(False)
    assert airflow.finding("consumers") == (True, "No Dag has missed an event.")
    airflow.settle(expected | {"of_results": expected["of_results"] - 1})
    for dataset in ("of_files.total", "of_results.copy", "of_days.copy"):
        assert airflow.value(dataset, "2024-01-01") == 3


def test_a_store_that_is_restored_under_a_running_triggerer_catches_up(airflow):
    backups = []
    for ds in ("2024-02-01", "2024-02-02"):
        expected = airflow.run_counts(plus=1)
        airflow.sell(ds, 5)
        airflow.settle(expected)
        backups.append(airflow.stored())
    before, expected = {asset: airflow.days(asset) for asset in ("drop:sales", "days")}, airflow.run_counts(plus=1)
    # Without the watchers' cursors, as if it had been taken just before they were noted.
    backup = {key: body for key, body in backups[0].items() if not key.endswith("/announced.json")}
    for key, body in backup.items():
        airflow.s3.put_object(Bucket=airflow.bucket, Key=key, Body=body)
    lost = [{"Key": key} for key in airflow.stored().keys() - backup.keys()]
    airflow.s3.delete_objects(Bucket=airflow.bucket, Delete={"Objects": lost})

    airflow.settle(expected)
    assert airflow.value("of_days.copy", "2024-02-02") == 5
    assert all(airflow.days(asset) == [*days, "2024-02-02"] for asset, days in before.items())
    airflow.wait(lambda: airflow.finding("watchers")[0], "the faults to be cleared")


def test_a_store_that_turns_read_only_just_after_an_event_repeats_none(airflow):
    pages = []

    def is_refused(request):
        if request.method == "PUT" and "drop_notes" in request.path and "/pages/" in request.path:
            pages.append(request)
            return len(pages) > 1
        return request.method == "PUT" and bool(pages)

    def wait_for_another_try():
        tried = len(pages)
        airflow.wait(lambda: len(pages) > tried, "the watcher to start again")

    airflow.deliver("notes/ready.txt", "0")
    airflow.wait_for_runs("of_notes")
    airflow.proxy.fail(error(403, "AccessDenied"), when=is_refused, times=10_000)
    try:
        airflow.deliver("notes/first.txt", "1")
        airflow.wait_for_runs("of_notes", 2)
        airflow.deliver("notes/second.txt", "2")
        airflow.wait(lambda: "drop:notes is failing" in airflow.finding("watchers")[1], "doctor to fail")
        assert "drop:notes is failing" in airflow.airflow("barca", "status").stderr
        wait_for_another_try()
        airflow.restart("triggerer")
        wait_for_another_try()
    finally:
        airflow.proxy.heal()
    airflow.wait(lambda: airflow.finding("watchers")[0], "the fault to be cleared")
    airflow.wait_for_runs("of_notes", 3)
    subjects = [Path(event["_barca_watcher"]["subject"]).stem for event in airflow.events("drop:notes")]
    assert subjects == ["ready", "first", "second"]


def test_a_triggerer_with_its_own_home_fails_steps_sensors_and_doctor(airflow):
    done = len(airflow.runs("load"))
    airflow.kill("triggerer")
    airflow.start("triggerer", env={"AIRFLOW_HOME": str(airflow.home / "container"), "AIRFLOW__BARCA__STORE": ""})
    try:
        airflow.sell("2024-03-01", 1)
        airflow.trigger("waits")
        for dag_id, task_id, count in [("waits", "wait", 0), ("load", "total", done)]:
            for run in airflow.wait_for_runs(dag_id, count + 1)[count:]:
                assert run["state"] == "failed"
                assert "share the store" in airflow.task_log(dag_id, run["dag_run_id"], task_id)
        is_ok, message = airflow.finding("watchers")
        assert not is_ok and "The watcher of drop:sales uses another store" in message
    finally:
        airflow.kill("triggerer")
