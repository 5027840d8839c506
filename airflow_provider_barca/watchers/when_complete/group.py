"""`Group`: what the Datasets hold for one value of `per`, and what they still lack."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from airflow_provider_barca.catalog.changes import Change
from airflow_provider_barca.catalog.entries import countdown
from airflow_provider_barca.listing.waits import some
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.names import short_hash
from airflow_provider_barca.store.partitions import Partition, Value, partition_id

_NAMED = 50


@dataclass
class Group:
    partition: Partition
    artifacts: list[Artifact] = field(default_factory=list)
    """The result that stands for each of its partitions, in each Dataset."""

    changes: list[Change] = field(default_factory=list)
    """Why it is being looked at."""

    @property
    def digest(self) -> str:
        """Hash all partitions, even unexpected ones: a run reads them all, and an edit of `expect` changes nothing."""
        contents = (
            f"{each.dataset} {partition_id(each.partition)} {part.digest}{' merged' * bool(each.covers)}"
            for each in self.artifacts
            for part in each.read_parts()
        )
        return short_hash(*sorted(contents))

    @property
    def newest(self) -> str:
        """Give the time at which the last part came, as a countdown, so that the lesser is the newer."""
        return countdown(max(artifact.came_at for artifact in self.artifacts))

    @property
    def first_stored(self) -> dt.datetime:
        return min(artifact.stored_at for artifact in self.artifacts)

    def missing(self, shapes: Mapping[str, Collection[str]], expect: Mapping[str, Sequence[Value]]) -> str | None:
        """Say what the group lacks. `shapes` has each Dataset's dimensions, or none for one with no result yet."""
        lacks = []
        unused = set(expect)
        for dataset, shape in shapes.items():
            found = [artifact.partition for artifact in self.artifacts if artifact.dataset == dataset]
            names = [name for name in expect if name in (found[0] if found else shape)]
            unused -= set(names) if shape else set(expect)
            present = {partition_id({name: each[name] for name in names}) for each in found}
            wanted = (dict(zip(names, values, strict=True)) for values in product(*map(expect.__getitem__, names)))
            if absent := set(map(partition_id, wanted)) - present:
                lacks.append(f"{dataset} lacks {some(absent, _NAMED)}" if names else f"{dataset} has nothing for it")
        lacks += [f"none of the Datasets has the dimension {name!r} that expect= names" for name in sorted(unused)]
        return "; ".join(lacks) or None

    def changed_and_back(self, since: str) -> bool:
        """Tell whether other content has come and gone since then. A run may have read it meanwhile."""
        digests = {artifact.content_digest for artifact in self.artifacts}
        passed = (change.came_at for change in self.changes if change.came_at and change.digest not in digests)
        return any(self.newest < countdown(came_at) < since for came_at in passed)
