import json
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from airflow_provider_barca import BarcaError
from airflow_provider_barca.sinks.destination import Destination
from airflow_provider_barca.storage import locks
from airflow_provider_barca.storage.schemes import open_object_store

HOLD = """
import sys
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.storage.locks import lock
with lock(open_object_store(sys.argv[1]), "t/"):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def short_lease(monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 6)


def test_of_racing_runs_the_newest_wins(exports):
    days = random.Random(1).sample(range(1, 5), 4)
    artifacts = [exports.stored(pl.DataFrame({"k": range(6 - day), "n": day}), {"ds": "x"}, day) for day in days]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda artifact: exports.export(artifact, by="k"), artifacts))
    files = [key for key in exports.listed() if key.endswith(".parquet")]
    assert [pl.read_parquet(exports.objects.get(key)).item() for key in files] == [4, 4]


def test_a_slow_older_run_does_not_land_on_a_newer_one(exports, monkeypatch):
    has_checked, may_go_on, put = threading.Event(), threading.Event(), Destination.put

    def slow_put(*args):
        if not has_checked.is_set():
            has_checked.set()
            may_go_on.wait(0.5)
        put(*args)

    monkeypatch.setattr(Destination, "put", slow_put)
    with ThreadPoolExecutor(1) as pool:
        older = pool.submit(exports.write, [1], "a.json", day=1)
        has_checked.wait()
        exports.write([2], "a.json", day=2)
        may_go_on.set()
        older.result()
    assert json.loads(exports.objects.get("a.json")) == [2]


def test_a_killed_writer_gives_up_its_lock(tmp_path):
    def take():
        with locks.lock(open_object_store(str(tmp_path)), "t/"):
            return True

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ThreadPoolExecutor(1) as pool, subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        waiting = pool.submit(take)
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        holder.kill()
        assert waiting.result(30)


def test_on_s3_a_dead_writers_lease_lapses_and_a_stalled_writer_stops(s3_url, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.5)
    objects = open_object_store(s3_url)
    objects.put("t/dead", b"last sign of life")
    with locks.lock(objects, "t/") as guard:
        assert "t/dead" not in list(objects.keys("t/"))
        monkeypatch.setattr(locks, "LEASE_SECONDS", 1e-6)
        with pytest.raises(BarcaError, match="lost touch"):
            guard()
    assert not list(objects.keys("t/"))
