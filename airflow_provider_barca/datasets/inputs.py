"""`Input`: an argument that stands for data from outside the Dag."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from airflow_provider_barca.batch import Batch
from airflow_provider_barca.datasets.origins import Origins, placed, shared_origins
from airflow_provider_barca.datasets.run import Run, agreed
from airflow_provider_barca.store.artifact import Artifact

if TYPE_CHECKING:
    from airflow.sdk import Asset

    from airflow_provider_barca.store.partitions import Partition


class Input:
    """A Dataset, a selection from one, or a drop. No method may be named `resolve`: Airflow's renderer calls that."""

    @property
    def asset(self) -> Asset:
        """The Asset that becomes an inlet of the step."""
        raise NotImplementedError

    def take(self, run: Run) -> Batch:
        """The artifacts or deliveries that this gives to `run`, unread."""
        raise NotImplementedError

    def rendered(self, render: Callable[[Any], Any]) -> Input:
        """This input with its templates filled in."""
        return self

    def partitions_of(self, taken: Batch) -> list[Partition]:
        """What this input carries to a step's result: the dimensions on which these agree."""
        return partitions_in(taken)

    def origins_of(self, taken: Batch, run: Run) -> Origins:
        """If this input started the run with some files among others: those, under a name for them all."""
        return {}

    def placed_origins(self, taken: Batch, run: Run) -> Origins:
        """The origins of what was taken, each with its partition."""
        return shared_origins(placed(self.origins_of(Batch([item]), run), item.partition) for item in taken)

    def test_partition(self, run: Run) -> Partition:
        """The partition that this gives to a run of `airflow tasks test`."""
        return agreed(self.partitions_of(self.take(run)))


def partitions_in(items: Iterable[Any]) -> list[Partition]:
    """Those that artifacts and deliveries stand for."""
    return [each for item in items for each in (item.stands_for if isinstance(item, Artifact) else [item.partition])]
