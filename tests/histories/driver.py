"""What a history asks of an Airflow. Dags are named without the history's prefix, as in "daily"."""

import datetime as dt
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple


@dataclass
class Run:
    dag: str
    run_id: str
    label: str
    """Such as "daily#2". Unlike the id, it is the same each time that the history is played."""
    logical_date: dt.datetime | None
    is_finished: bool
    conf: dict


class Task(NamedTuple):
    task_id: str
    map_index: int
    state: str | None
    attempt: str


class Driver(ABC):
    """A context manager, which deploys the pipeline under `name`, with its files in `folder`."""

    def __init__(self, name, folder, store_url):
        self.name, self.folder, self.store_url = name, folder, store_url
        self.today = dt.datetime.now(dt.UTC).date().isoformat()

    def asset(self, dag):
        """The name of the Asset that the Dag is scheduled on."""
        names = {"sales": "files", "reports": "whole_days", "sums": "daily.part", "mirrors": "daily.snapshot"}
        return f"{'drop:' * (dag == 'sales')}{self.name}_{names.get(dag, 'sales.clean')}"

    @abstractmethod
    def runs(self, dag):
        """Oldest first."""

    @abstractmethod
    def tasks(self, run): ...

    @abstractmethod
    def error(self, run, task):
        """Why it failed."""

    @abstractmethod
    def events(self, dag):
        """The `extra` of each event of the Asset that the Dag is scheduled on, oldest first."""

    @abstractmethod
    def consumed(self, run):
        """The same for the events that started the run."""

    @abstractmethod
    def await_file(self, count):
        """Wait until the drop has had this many events."""

    @abstractmethod
    def tick(self, days):
        """Have the schedule run the next of these days. Gives it, or None if there is no more to run."""

    @abstractmethod
    def trigger(self, dag, logical_date=None, data_interval=None, conf=None): ...

    @abstractmethod
    def can_backfill(self):
        """Airflow allows a Dag one backfill at a time."""

    @abstractmethod
    def backfill(self, days):
        """Run the daily Dag for each of these days, which adjoin, whether or not it has a finished run."""

    @abstractmethod
    def prepare_to_clear(self, run):
        """Bring the run to a state in which `tasks` stays true until it is cleared."""

    @abstractmethod
    def clear(self, run, tasks=None, downstream=False):
        """`tasks` are ids, or pairs of an id and a map index. None is all."""

    @abstractmethod
    def pause(self, dag): ...

    @abstractmethod
    def unpause(self, dag):
        """It then gets what it missed."""

    @abstractmethod
    def replay(self, dag, partition): ...

    @abstractmethod
    def work(self, random, share):
        """Let some of what can run do so, in any order. With a `share` of 1, all of it."""

    @abstractmethod
    def settle(self, random, is_right):
        """Go on until all is quiet. A driver that cannot be sure of that waits longer unless `is_right()`."""

    def held(self):
        return list((self.folder / "control").glob("taken-*.hold"))

    def release(self):
        for file in self.held():
            file.unlink()


def partition_of(extra):
    return extra.get("payload", extra).get("partition") or {}


def midnight(ds):
    return dt.datetime.fromisoformat(ds).replace(tzinfo=dt.UTC)
