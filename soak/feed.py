"""The work that the examples are given, and a record of it from which each right result can be computed."""

from __future__ import annotations

import csv
import datetime as dt
import io
import json
import random
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from demo.cluster import FINISHED
from demo.distributed import Deployment

Rows = list[dict[str, Any]]

DAGS = {
    "supermarkets.py": ("supermarket_sales", "supermarket_ranking"),
    "daily_sales.py": ("sales", "report"),
    "flights.py": ("flights", "flights_report"),
    "cached_pipeline.py": ("cached_pipeline",),
}
AIRLINES = {"AA": "American", "B6": "JetBlue", "DL": "Delta", "UA": "United"}

# Two cores keep up with this, beside the restarts.
SECONDS_A_DAY = 30
SECONDS_BETWEEN_RUNS = 20


class Drop(NamedTuple):
    path: str
    dimension: str
    shops: tuple[str, ...]
    make_row: Callable[[random.Random], dict[str, Any]]


def _till_row(chance: random.Random) -> dict[str, Any]:
    product = chance.choice(["tea", "figs", "fish", "rice"])
    # Quarters add up exactly, in any order.
    return {"product": product, "quantity": chance.randint(1, 9), "price": chance.randint(1, 99) / 4}


DROPS = {
    "supermarket_sales": Drop(
        "supermarkets/{supermarket}/sales-{ds}.csv",
        "supermarket",
        ("corner", "harbour", "market", "station"),
        _till_row,
    ),
    "sales": Drop(
        "in/{store}/{ds}.csv", "store", ("north", "south"), lambda chance: {"amount": chance.randint(-99, 999)}
    ),
}


@dataclass
class Version:
    """One content of a dropped file."""

    dag_id: str
    day: str
    shop: str
    rows: Rows
    may_be_overtaken: bool = False
    """Its correction did not wait for it, so the watcher may never have seen it."""

    @property
    def partition(self) -> dict[str, str]:
        return {"ds": self.day, DROPS[self.dag_id].dimension: self.shop}

    @property
    def path(self) -> str:
        return DROPS[self.dag_id].path.format(**self.partition)


@dataclass
class Fed:
    versions: list[Version] = field(default_factory=list)
    """Those of one file are in the order of their delivery."""
    repeats: int = 0
    runs: dict[str, Any] = field(default_factory=dict)
    """For the id of each run that was triggered, its flights or its conf."""


def as_csv(rows: Rows) -> bytes:
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


class Feed:
    """Each story is a function for a thread of its own, and ends soon after `stop` is set."""

    def __init__(self, deployment: Deployment, query: Callable[..., Rows], seed: int, stop: threading.Event) -> None:
        self._deployment, self._query, self._seed, self._stop = deployment, query, seed, stop
        self.fed = Fed()

    def stories(self, seconds: float) -> list[tuple[float, Callable[[], None]]]:
        """Each with the time at which it begins."""
        stories = [(0.0, self._fly), (SECONDS_BETWEEN_RUNS / 2, self._use_the_cache)]
        for number in range(max(1, int(seconds / SECONDS_A_DAY))):
            day = str(dt.date(2024, 1, 1) + dt.timedelta(days=number))
            for dag_id, drop in DROPS.items():
                for shop in drop.shops:
                    chance = self._chance(day, shop)
                    at = (number + chance.random()) * SECONDS_A_DAY
                    stories.append((at, partial(self._drop, dag_id, day, shop, chance)))
        return stories

    def _drop(self, dag_id: str, day: str, shop: str, chance: random.Random) -> None:
        def deliver() -> Version:
            rows = [DROPS[dag_id].make_row(chance) for _ in range(chance.randint(200, 2000))]
            self.fed.versions.append(version := Version(dag_id, day, shop, rows))
            self._deployment.deliver(version.path, as_csv(rows))
            return version

        first = deliver()
        (sequel,) = chance.choices(["none", "repeat", "hasty correction", "late correction"], [3, 1, 1, 1])
        if sequel == "late correction":
            events = "select 1 from asset_event where source_dag_id = :dag and extra::jsonb -> 'partition' = :partition"
            self._wait_until(lambda: self._query(events, dag=dag_id, partition=json.dumps(first.partition)))
        if sequel == "none" or self._stop.wait(chance.uniform(1, 15)):
            return
        if sequel == "repeat":
            self._deployment.deliver(first.path, as_csv(first.rows))
            self.fed.repeats += 1
        else:
            first.may_be_overtaken = sequel == "hasty correction"
            deliver()

    def _fly(self) -> None:
        """The Dag reads one fixed path, so its runs take turns. Most begin before their file is there."""
        chance, deployment = self._chance("flights"), self._deployment
        deployment.deliver("flights/airlines.csv", as_csv([{"carrier": c, "name": n} for c, n in AIRLINES.items()]))
        while True:
            flights = [
                {
                    "origin": chance.choice(["EWR", "JFK", "LGA"]),
                    "dest": chance.choice(["BOS", "MIA", "SFO"]),
                    "carrier": chance.choice(list(AIRLINES)),
                    "arr_delay": chance.randint(-30, 200) if chance.random() < 0.95 else None,
                }
                for _ in range(5000)
            ]
            deployment.s3.delete_object(Bucket=deployment.bucket, Key="landing/flights/flights.csv")
            run_id = self._trigger("flights", flights)
            self._stop.wait(chance.uniform(5, 25))
            deployment.deliver("flights/flights.csv", as_csv(flights))
            if not self._rest_after(run_id):
                return

    def _use_the_cache(self) -> None:
        chance = self._chance("cache")
        while True:
            conf = {"orders": chance.choice([10_000, 20_000, 30_000]), "top": chance.randint(2, 3)}
            if not self._rest_after(self._trigger("cached_pipeline", conf, conf=conf)):
                return

    def _trigger(self, dag_id: str, given: Any, **fields: Any) -> str:
        run_id = self._deployment.cluster.trigger(dag_id, **fields)
        self.fed.runs[run_id] = given
        return run_id

    def _rest_after(self, run_id: str) -> bool:
        """Whether there is time for another run."""
        state = "select state from dag_run where run_id = :run_id"
        self._wait_until(lambda: self._query(state, run_id=run_id)[0]["state"] in FINISHED)
        return not self._stop.wait(SECONDS_BETWEEN_RUNS)

    def _wait_until(self, condition: Callable[[], object]) -> None:
        while not (self._stop.wait(2) or condition()):
            pass

    def _chance(self, *story: str) -> random.Random:
        return random.Random(f"{self._seed} {story}")
