"""
Whether looking at results costs more in a large store, and how `gc` grows with one.

    python -m benchmarks.large_store [--datasets 1000]

Each Dataset has 100 results, and the small store has one Dataset with 10. Commands are timed as whole processes, and
the view through a real API server. `gc` removes all but the newest result of each Dataset.
"""

import argparse
import datetime as dt
import json
import os
import sqlite3
import tempfile
import time
import uuid
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx

from benchmarks.measure import interleaved, print_row, print_target, seconds
from demo.cluster import Cluster

RESULTS_EACH, ROWS = 100, 10_000
NAME = "dag0.step0"


def build(root, datasets, results_each):
    """The store that so many runs would leave, written without flushing. Gives the ids of their attempts."""
    import numpy as np
    import polars as pl

    from airflow_provider_barca.compat.stores import open_catalog, open_store
    from airflow_provider_barca.storage.local import LocalObjectStore
    from airflow_provider_barca.store.names import slug
    from tests.stores import label

    class Unflushed(LocalObjectStore):
        def put(self, key, data):
            os.makedirs(os.path.dirname(path := self.locate(key)), exist_ok=True)
            with open(path, "wb", buffering=0) as file:
                file.write(data)

    draw, attempts = np.random.default_rng(0), []
    table = pl.DataFrame({"id": range(ROWS), "amount": draw.random(ROWS), "store": draw.choice([*"abcd"], ROWS)})
    start = dt.datetime.now(dt.UTC) - dt.timedelta(days=results_each)
    store = open_store(str(root))
    store.objects = Unflushed(root)
    for number in range(datasets):
        catalog = open_catalog(f"dag{number}.step{number}", store)
        task = {"dag_id": f"dag{number}", "task_id": f"step{number}"}
        model = store.save(table, label(catalog.dataset, **task))
        for day in range(results_each):
            when = start + dt.timedelta(days=day)
            attempts.append(attempt := uuid.uuid4())
            made = label(catalog.dataset, run_id=f"scheduled__{when:%F}", run_after=when, attempt=str(attempt), **task)
            key = f"artifacts/{slug(catalog.dataset)}/{slug(made.producer.run_id)}/{attempt.hex}.parquet"
            os.mkdir(os.path.dirname(path := store.objects.locate(key)))
            os.link(model.path, path)
            catalog.commit(replace(model, **vars(made), key=key, path=path, stored_at=when))
        os.unlink(model.path)
    return attempts


def remember(attempts, database):
    """`gc` refuses a store whose tasks the database has never heard of."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        rows = ((attempt.hex,) for attempt in attempts)
        connection.executemany("INSERT INTO log (event, task_instance_id) VALUES ('success', ?)", rows)


def log_in(cluster):
    with suppress(httpx.TransportError):
        login = {"username": "admin", "password": cluster.password}
        return httpx.post(f"{cluster.url}/auth/token", json=login, trust_env=False, timeout=60).json()["access_token"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--datasets", type=int, default=1000)
    datasets = parser.parse_args().datasets
    with tempfile.TemporaryDirectory(prefix="barca-benchmark-") as folder:
        home = Path(folder)
        cluster = Cluster(home)
        os.environ.update(cluster.env)
        cluster.airflow("db", "migrate")
        began = time.perf_counter()
        sizes = {"small": (1, 10), "tenth": (datasets // 10, RESULTS_EACH), "large": (datasets, RESULTS_EACH)}
        for name, size in sizes.items():
            remember(build(home / name, *size), home / "airflow.db")
        built = time.perf_counter() - began
        print(f"{datasets * RESULTS_EACH:,} artifacts in {datasets:,} Datasets, built in {built:.0f} s", flush=True)

        def on(store, action):
            (home / "barca").unlink(missing_ok=True)
            (home / "barca").symlink_to(home / store)
            return action()

        reached = [*measure_looking(cluster, on), measure_gc(cluster, on, datasets)]
    raise SystemExit(not all(reached))


def measure_looking(cluster, on):
    barca = partial(cluster.airflow, "barca")
    cluster.start("api-server")
    try:
        headers = {"Authorization": f"Bearer {cluster.wait(lambda: log_in(cluster), 'the API server')}"}
        with httpx.Client(base_url=cluster.url, headers=headers, trust_env=False, timeout=60) as client:

            def view():
                assert "histogram" in client.get("/barca/dataset", params={"name": NAME}).text

            on("small", view)
            times = {"the view": interleaved({store: partial(on, store, view) for store in ("small", "large")}, 31)}
    finally:
        cluster.kill("api-server")
    for command in (("get", NAME), ("get", "step0"), ("status", NAME)):
        actions = {store: partial(on, store, partial(barca, *command)) for store in ("small", "large")}
        times[" ".join(command)] = interleaved(actions, 3)
    path = partial(on, "large", partial(barca, "get", NAME, "-o", "path"))
    start_up = interleaved({"version": partial(cluster.airflow, "version"), "path": path})

    print_row("seconds", "small", "large")
    for name, taken in times.items():
        print_row(name, f"{taken['small']:.3f}", f"{taken['large']:.3f}")
    print_row("get -o path", "", f"{start_up['path']:.3f}")
    print_row("airflow version", "", f"{start_up['version']:.3f}")
    for name, taken in times.items():
        yield print_target(f"{name}: large / small", taken["large"] / taken["small"], must=1.5, aim=1.1, at_most=True)
    ratio = start_up["path"] / start_up["version"]
    yield print_target("get -o path / airflow version", ratio, must=1.3, aim=1.1, at_most=True)


def measure_gc(cluster, on, datasets):
    def collect(expected):
        report = json.loads(cluster.airflow("barca", "gc", "--older-than", "0s", "--yes").stdout)
        assert len(report["artifacts"]) == expected

    removed = {"small": 9, "tenth": datasets // 10 * (RESULTS_EACH - 1), "large": datasets * (RESULTS_EACH - 1)}
    taken = {store: seconds(partial(on, store, partial(collect, count))) for store, count in removed.items()}
    for store, count in removed.items():
        print_row(f"gc of {count:,} artifacts", "", f"{taken[store]:.1f}")
    growth = taken["large"] / taken["tenth"]
    net = (taken["large"] - taken["small"]) / (taken["tenth"] - taken["small"])
    print(f"Less its start-up, gc takes {net:.1f}x as long on a store that is 10x as large.")
    return print_target("gc: large / a tenth of it", growth, must=10, aim=10, at_most=True)


if __name__ == "__main__":
    main()
