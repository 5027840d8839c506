"""The sensor for a Dataset that another Dag produces, on whatever schedule."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset, timezone

from airflow_provider_barca import settings
from airflow_provider_barca.errors import BarcaError, StoreUnavailableError
from airflow_provider_barca.listing.waits import some
from airflow_provider_barca.sensors.base import BarcaSensor
from airflow_provider_barca.sensors.partition_values import describe_partition, partition_values
from airflow_provider_barca.storage.schemes import scheme_of
from airflow_provider_barca.store.batch import Batch
from airflow_provider_barca.store.identity import store_id
from airflow_provider_barca.store.partitions import partition_id
from airflow_provider_barca.triggers.dataset import BarcaDatasetTrigger, DatasetWait

if TYPE_CHECKING:
    from airflow.sdk import Context


class BarcaDatasetSensor(BarcaSensor):
    """
    Waits until a Dataset has a partition or a recent result, and returns the artifacts for a `@barca_task` to read.

    It fails at once if the run that was making them has failed for good.

    :param dataset: A `BarcaDataset`, or its name.
    :param partition: A value or a list of values for each dimension. Every combination is awaited.
    :param newer_than: A time, or an age as a timedelta. The result must have been stored since.
    :param producer: "dag.task", for a Dataset that is not named after its task.
    """

    template_fields: Sequence[str] = ("dataset", "partition", "newer_than", "producer")

    def __init__(
        self,
        *,
        dataset: Asset | str,
        partition: Mapping[str, Any] | None = None,
        newer_than: dt.datetime | dt.timedelta | str | None = None,
        producer: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not partition and newer_than is None:
            raise BarcaError(f"{self.task_id} would pass on any old result. Give it partition= or newer_than=.")
        if isinstance(producer, str) and "." not in producer:
            raise BarcaError(f"producer={producer!r} of {self.task_id} must name a Dag and a task: 'dag.task'.")
        self.dataset = dataset.name if isinstance(dataset, Asset) else dataset
        self.partition = partition
        self.newer_than = newer_than
        self.producer = producer
        self._check_templated()

    def check(self, context: Context, hint: list[str] | None = None) -> Batch:
        self._wait.producer.active.update(hint or ())
        artifacts = self._wait.check()
        self.log.info("Found %s", some(list(map(str, artifacts))))
        return Batch.of(artifacts)

    def describe(self) -> str:
        which = describe_partition(self._awaited()["partition"]) or "a result"
        return f"{which} of {self.dataset}" + ("" if self.newer_than is None else f", newer than {self.newer_than}")

    def describe_instead(self) -> str:
        catalog = self._wait.catalog
        with suppress(BarcaError):
            if not (newest := catalog.newest()):
                return str(catalog.directory.unknown(catalog.dataset))
            which = f"for {partition_id(its[-1])}" if (its := newest.stands_for) else "not partitioned"
            return f"Its newest result is {which}, and was stored at {newest.stored_at:%Y-%m-%d %H:%M:%S} UTC."
        return ""

    def make_trigger(self, **timing: Any) -> BarcaDatasetTrigger:
        ours = ""
        with suppress(StoreUnavailableError):  # The wait outlasts that.
            ours = store_id(self._wait.catalog.objects)
        return BarcaDatasetTrigger(**timing, **self._awaited(), known=self._wait.known, store_id=ours)

    def default_interval(self) -> float:
        return scheme_of(settings.store_url()).poke_interval

    @cached_property
    def _wait(self) -> DatasetWait:
        return DatasetWait(**self._awaited())

    def _awaited(self) -> dict[str, Any]:
        partition = partition_values(self.partition or {}, "T")
        newer_than = _time_or_age(self.newer_than)
        return {"dataset": self.dataset, "partition": partition, "newer_than": newer_than, "producer": self.producer}


def _time_or_age(given: Any) -> str | float | None:
    if given is None:
        return None
    if isinstance(given, dt.timedelta):
        return given.total_seconds()
    try:
        return timezone.coerce_datetime(dt.datetime.fromisoformat(str(given))).isoformat()
    except ValueError:
        raise BarcaError(
            f"newer_than={given!r} is neither a time, such as '{{{{ data_interval_end }}}}', nor a timedelta."
        ) from None
