"""`Input`: an argument that stands for data from outside the Dag."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.store.artifact import Artifact, parts_of
from airflow_provider_barca.store.batch import Batch
from airflow_provider_barca.store.lineage import StartingInput
from airflow_provider_barca.store.partitions import Partition, agreed

if TYPE_CHECKING:
    from airflow.sdk import Asset


@dataclass
class Taken:
    """What an input gives to a run."""

    items: Batch
    """The artifacts or deliveries for the step's parameter, unread."""
    results: list[Artifact]
    """The whole results, or the copies of files, that those are."""
    partition: Partition
    """The dimensions that it carries to the step's result."""
    selection: str = ""
    """How the results were chosen, unless they started the run."""
    read_at: dt.datetime | None = None
    sources: list[StartingInput] = field(default_factory=list)
    is_outdated: bool = False
    """Whether it started the run, and may have been replaced since."""

    @classmethod
    def of(cls, results: list[Artifact], **rest: Any) -> Taken:
        partition = agreed(each for result in results for each in result.stands_for)
        return cls(Batch.of(parts_of(results)), results, **{"partition": partition, **rest})


class Input:
    """A Dataset, a selection from one, or a drop. No method may be named `resolve`: Airflow's renderer calls that."""

    @property
    def asset(self) -> Asset:
        """The Asset that becomes an inlet of the step."""
        raise NotImplementedError

    @property
    def templates(self) -> Any:
        """Those of its values that may hold templates."""
        return None

    def take(self, run: StepContext) -> Taken:
        raise NotImplementedError

    def dimensions_asked(self, run: StepContext) -> Collection[str]:
        """The dimensions of the run's partition by which it chooses what to give, if it did not start the run."""
        return ()

    def rendered(self, render: Callable[[Any], Any], run: StepContext) -> Input:
        """This input with its templates filled in."""
        return self

    def test_partition(self, run: StepContext) -> Partition:
        """The partition that this gives to a run of `airflow tasks test`."""
        return self.take(run).partition


def is_input(value: Any) -> bool:
    return isinstance(value, Input)
