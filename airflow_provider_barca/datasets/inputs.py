"""`Input`: an argument that stands for data from outside the Dag."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from airflow_provider_barca.datasets.run import Run, agreed

if TYPE_CHECKING:
    from airflow.sdk import Asset

    from airflow_provider_barca.batch import Batch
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

    def partition_of(self, taken: Batch) -> Partition:
        """The dimensions that this input carries to a step's result."""
        return agreed(item.partition for item in taken)

    def origins_of(self, taken: Batch, run: Run) -> dict[str, str]:
        """If this input started the run with some files or parts among others: those, under a name for them all."""
        return {}

    def test_partition(self, run: Run) -> Partition:
        """The partition that this gives to a run of `airflow tasks test`."""
        return self.partition_of(self.take(run))
