import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from airflow_provider_barca.sinks.destination import Destination
from airflow_provider_barca.storage import locks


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
