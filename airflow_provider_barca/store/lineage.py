"""`Lineage`: what a result was made from."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from airflow_provider_barca.store.partitions import PERIODS, Partition, partition_id
from airflow_provider_barca.store.rank import Moment


@dataclass(frozen=True)
class InputRecord:
    """One exact result, or one version of a file, that a step read."""

    dataset: str | None
    """For a drop's file, `drop:<name>`. None for a sensor's file, or a plain task's table."""
    partition: Partition
    digest: str
    """For a sensor's file, which is not hashed, its size and times or its ETag."""
    run_id: str | None = None
    stored_at: Moment | None = None
    path: str | None = None
    """Where a file was delivered."""


@dataclass(frozen=True)
class StartingInput:
    """A file, or a Dataset's partition, that started a run. Its versions are all the same source."""

    asset: str
    partition: Partition
    file: str = ""
    """Its path under the drop's fixed folder."""
    is_batched: bool = False
    """Whether it came in a batch of files that no dimension tells apart, so that the next batch has other data."""

    @property
    def subject(self) -> str:
        """A later period may replace an earlier one, as in a table of each store's latest figures."""
        return self.file or partition_id({name: v for name, v in self.partition.items() if name not in PERIODS})

    def __str__(self) -> str:
        return f"{self.subject} of {self.asset}"


@dataclass(frozen=True)
class Lineage:
    inputs: list[InputRecord] = field(default_factory=list)
    sources: list[StartingInput] = field(default_factory=list)
    """Those of its run, and of the runs before it in a chain of Dags, that it derives from."""
    versions: dict[str, str] = field(default_factory=dict)
    """A digest of each selection and step's result that it derives from in its run. Parts must agree on these."""

    @classmethod
    def of_all(cls, lineages: Collection[Lineage]) -> Lineage:
        """Each input and source once. Of two versions, the later lineage's counts."""
        inputs = (record for lineage in lineages for record in lineage.inputs)
        sources = (source for lineage in lineages for source in lineage.sources)
        return cls(
            list({(each.dataset, each.stored_at, each.path, each.digest): each for each in inputs}.values()),
            list({(each.asset, each.file, partition_id(each.partition)): each for each in sources}.values()),
            {name: version for lineage in lineages for name, version in lineage.versions.items()},
        )


def first_lost(older: Iterable[StartingInput], newer: Iterable[StartingInput]) -> StartingInput | None:
    """Find a source whose data would vanish if a result of `newer` replaced one of `older`."""
    kept = {(source.asset, source.subject) for source in newer}
    assets = {asset for asset, _ in kept}
    lost = (each for each in older if each.asset in assets and each.subject and (each.asset, each.subject) not in kept)
    return min(lost, key=str, default=None)
