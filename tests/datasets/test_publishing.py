"""`publish` and `airflow barca replay` against a real API server and scheduler."""

import datetime as dt
import json
import logging
import subprocess
from pathlib import Path

import httpx
import pandas as pd
import polars as pl
import pytest

from airflow_provider_barca import BarcaError, File, get, publish
from airflow_provider_barca.cli.replay import parse_selector
from airflow_provider_barca.compat import rest_api
from demo.cluster import AIRFLOW, airflow_env, free_port
from tests.stores import open_catalog, open_store, record

RATES, LETTERS, DAYS = (f"published_{name}_total" for name in ("rates", "letters", "days"))
SECRET = "dummy-secret"


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """Publishes to a port on which nothing listens."""
    monkeypatch.setattr(rest_api, "PAUSES", (0,))
    defaults = {"store": tmp_path / "store", "api_url": f"http://127.0.0.1:{free_port()}", "token": SECRET}

    def attempt(*arguments, **options):
        with pytest.raises(BarcaError) as raised:
            publish(*arguments, **defaults | options)
        assert SECRET not in str(raised.value)
        return str(raised.value)

    return attempt


def test_what_is_published_outlasts_a_failed_post(offline, tmp_path):
    (tmp_path / "rates.csv").write_text("code,n\n007,1\n")
    message = offline(str(tmp_path / "rates.csv"), "rates", {"ds": "2024-01-01"})
    assert "is stored" in message and "airflow barca replay rates --missed" in message
    assert get("rates", pl.DataFrame, store=tmp_path / "store").rows() == [("007", 1, "2024-01-01")]
    offline(File(tmp_path / "rates.csv"), "raw")
    assert get("raw", bytes, store=tmp_path / "store") == b"code,n\n007,1\n"


def test_the_last_to_publish_is_newest_whatever_its_clock(offline, tmp_path):
    store = open_store(str(tmp_path / "store"))
    record(open_catalog("rates", store), [1], run_after=dt.datetime.now(dt.UTC) + dt.timedelta(hours=1))
    offline([2], "rates")
    assert get("rates", store=tmp_path / "store") == [2]


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        ("no-such-file.csv", {}, "There is no local file"),
        ([1], {"token": None}, "Set BARCA_API_TOKEN"),
        ([1], {"token": f"{SECRET}\nmore"}, "Copy it again"),
        ([1], {"api_url": f"http://admin:{SECRET}@127.0.0.1"}, "no login in it"),
        ([1], {"api_url": "http://127.0.0.1:port"}, "must have the form"),
        ([1], {"partition": {"params": "a"}}, "cannot be named"),
    ],
)
def test_bad_input_stores_nothing(offline, tmp_path, value, options, message):
    assert message in offline(value, "rates", **options)
    assert not list(tmp_path.glob("store/artifacts"))


def test_from_another_host_the_store_must_be_named(offline, monkeypatch):
    monkeypatch.setattr(rest_api.RestApi, "is_on_this_host", False)
    assert "could not read this machine's own store" in offline([1], "rates", store=None)


class Deployment:
    def __init__(self, cluster):
        self.cluster, self.home = cluster, cluster.home / "published"
        self.access = {"store": cluster.home / "barca", "api_url": cluster.url}
        self.login = {"username": "admin", "password": cluster.password}

    def publish(self, number, name="published_rates", **partition):
        return publish(pd.DataFrame({"n": [number]}), name, partition, **self.access, **self.login)

    def replay(self, *arguments):
        return json.loads(self.cluster.airflow("barca", "replay", *arguments).stdout)["runs"]

    def total(self, dag_id, name, *, after):
        """The exported sum and the kind of run that made it, once the Dag has had so many runs and no more."""
        runs = self.cluster.wait_for_runs(dag_id, after)
        assert [run["state"] for run in runs] == ["success"] * after
        number, run_id = json.loads((self.home / dag_id / f"{name}.json").read_text())
        return number, run_id.partition("__")[0]


@pytest.fixture(scope="module")
def deployed(cluster):
    (cluster.home / "published/in").mkdir(parents=True)
    for who in ("north", "south", "gone"):
        (cluster.home / f"published/in/{who}.csv").write_text("n\n4\n")
    cluster.add_dags(Path(__file__).parents[1] / "dags/published.py", RATES, LETTERS, DAYS)
    cluster.wait(lambda: cluster.api("GET", "/assets", params={"uri": "published_parts"})["assets"], "the Assets")
    return Deployment(cluster)


def test_publish_then_replay_a_dataset(deployed, tmp_path, monkeypatch, caplog):
    cluster = deployed.cluster
    token = httpx.post(f"{cluster.url}/auth/token", json=deployed.login, trust_env=False).json()["access_token"]
    (tmp_path / "rates.csv").write_text("n\n1\n")
    elsewhere = airflow_env(tmp_path) | {"BARCA_API_TOKEN": token, "BARCA_API_URL": cluster.url}
    command = [AIRFLOW, "barca", "publish", tmp_path / "rates.csv", "published_rates", "--partition", "ds=2024-01-01"]
    done = subprocess.run([*command, "--store", cluster.home / "barca"], env=elsewhere, capture_output=True, text=True)
    assert json.loads(done.stdout)["final_output"]["_barca_artifact"]["rows"] == 1, done.stderr
    assert token not in done.stdout + done.stderr

    request = httpx.Client.request

    def lose_the_reply(client, method, path, **options):
        response = request(client, method, path, **options)
        if method == "POST" and path.endswith("/events"):
            raise httpx.ReadTimeout("timed out")
        return response

    with monkeypatch.context() as patch, caplog.at_level(logging.DEBUG):
        patch.setattr(httpx.Client, "request", lose_the_reply)
        deployed.publish(2, ds="2024-01-02")
    assert cluster.password not in caplog.text and "eyJ" not in caplog.text
    assert deployed.total(RATES, "2024-01-02", after=2) == (2, "asset_triggered")

    with pytest.raises(BarcaError, match=r"is stored.*40[13]"):
        publish(pd.DataFrame({"n": [3]}), "published_rates", {"ds": "2024-01-03"}, token="wrong", **deployed.access)
    with pytest.raises(BarcaError, match="knows no Asset 'published_rate'"):
        deployed.publish(1, "published_rate")
    assert [run["subject"] for run in deployed.replay("published_rates", "--missed")] == ["ds=2024-01-03"]
    assert deployed.replay("published_rates", "--missed", "--dry-run") == []
    assert len(deployed.replay("published_rates", "--partition", "ds=2024-01-02..2024-01-09")) == 2
    assert deployed.total(RATES, "2024-01-02", after=5) == (2, "replay")
    assert deployed.total(RATES, "2024-01-01", after=5) == (1, "asset_triggered")
    assert get(f"{RATES}.total", partition={"ds": "2024-01-02"}, store=cluster.home / "barca")[1].startswith("replay")
    deployed.publish(9, ds="2024-01-02")
    assert deployed.total(RATES, "2024-01-02", after=6) == (9, "asset_triggered")


def test_replay_reaches_the_dags_that_wait_for_whole_days(deployed):
    for number, shop, ds in [(1, "a", "2024-01-01"), (2, "b", "2024-01-01"), (4, "a", "2024-01-02")]:
        deployed.publish(number, "published_parts", shop=shop, ds=ds)
    assert deployed.total(DAYS, "2024-01-01", after=1) == (3, "asset_triggered")
    planned = deployed.replay("published_days", "--dry-run")
    assert planned == [{"dag_id": DAYS, "subject": "ds=2024-01-01", "run_id": None}]
    deployed.replay("published_parts", "--partition", "shop=a")
    assert deployed.total(DAYS, "2024-01-01", after=2) == (3, "replay")


def test_replay_a_drop(deployed):
    cluster = deployed.cluster
    cluster.wait(lambda: "gone.csv" in cluster.airflow("barca", "files", "published_letters", check=False).stdout, "it")
    (deployed.home / "in/gone.csv").unlink()
    (started,) = deployed.replay("published_letters", "--path", "[ng]*.csv")
    assert started["subject"].endswith("north.csv")
    assert deployed.total(LETTERS, "north", after=1) == (4, "replay")

    cluster.api("PATCH", f"/dags/{LETTERS}", json={"is_paused": True})
    (deployed.home / "in/east.csv").write_text("n\n5\n")
    (missed,) = cluster.wait(lambda: deployed.replay("published_letters", "--missed"), "a missed file")
    assert missed["subject"].endswith("east.csv")
    assert deployed.replay("published_letters", "--missed") == []
    cluster.api("PATCH", f"/dags/{LETTERS}", json={"is_paused": False})
    assert deployed.total(LETTERS, "east", after=2) == (5, "replay")
    refused = cluster.airflow("barca", "replay", "published_letters", "--dag", RATES, check=False)
    assert refused.returncode and f"Those that are: {LETTERS}" in refused.stderr


def test_ranges_on_the_command_line():
    assert str(parse_selector(["ds=9..10", "shop=a", "shop=b"])) == "shop=a|b, ds=9..10"
    for terms in (["ds=2..1"], ["ds=1.."], ["ds=1..2", "ds=5"]):
        with pytest.raises(BarcaError, match="one range"):
            parse_selector(terms)
