"""Whether each component's memory and open files stay level."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from statistics import median
from typing import NamedTuple

import psutil

from demo.cluster import Cluster
from soak.killing import VICTIMS

MEMORY_GROWTH, MORE_FILES = 1.10, 8
"""What still counts as level. Pools of connections open and close a few files."""

_LIKE_AGE = (15, 35)
_WARM_AGE = 60


class Sample(NamedTuple):
    component: str
    at: float
    age: float
    megabytes: float
    files: int


class Comparison(NamedTuple):
    what: str
    early: list[Sample]
    late: list[Sample]

    @property
    def is_level(self) -> bool:
        if not (self.early and self.late):
            return False
        (memory, files), (later_memory, later_files) = _medians(self.early), _medians(self.late)
        return later_memory <= memory * MEMORY_GROWTH and later_files <= files + MORE_FILES

    def __str__(self) -> str:
        sides = (
            "{:4.0f} MB, {:3.0f} files".format(*_medians(s)) if s else "no sample" for s in (self.early, self.late)
        )
        return f"{self.what:<38}{'  ->  '.join(sides)}"


def sample(cluster: Cluster, at: float) -> Iterator[Sample]:
    """A component is its process and that one's children. Tasks are grandchildren, and come and go."""
    for name, started in list(cluster.processes.items()):
        with suppress(psutil.Error):  # It has just been killed.
            root = psutil.Process(started.pid)
            family = [root, *root.children()]
            memory, files = sum(each.memory_info().rss for each in family), sum(each.num_fds() for each in family)
            yield Sample(name, at, time.time() - root.create_time(), memory / 1e6, files)


def compare(samples: list[Sample], calm_from: float) -> Iterator[Comparison]:
    """Each compares the first third of some samples with their last third."""

    def thirds(what: str, chosen: list[Sample]) -> Comparison:
        third = len(chosen) // 3
        return Comparison(what, chosen[:third], chosen[len(chosen) - third :])

    for name in sorted({each.component for each in samples}):
        own = [each for each in samples if each.component == name]
        if name in VICTIMS:
            young = [each for each in own if _LIKE_AGE[0] <= each.age <= _LIKE_AGE[1]]
            yield thirds(f"{name}, {_LIKE_AGE[0]} to {_LIKE_AGE[1]} s old", young)
            yield thirds(f"{name}, after the last kill", [e for e in own if e.at > calm_from and e.age > _WARM_AGE])
        else:
            yield thirds(f"{name}, never killed", [each for each in own if each.at > _WARM_AGE])


def _medians(samples: list[Sample]) -> tuple[float, float]:
    return median(each.megabytes for each in samples), median(each.files for each in samples)
