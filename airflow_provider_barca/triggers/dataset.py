"""The Dataset sensor's check, and the trigger that repeats it."""

from __future__ import annotations

import datetime as dt
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import product
from typing import Any

from airflow_provider_barca.catalog.catalog import Catalog, results_in
from airflow_provider_barca.compat.internals import is_task_test
from airflow_provider_barca.compat.stores import open_catalog, open_store
from airflow_provider_barca.errors import BarcaError, NotReady
from airflow_provider_barca.listing.waits import some
from airflow_provider_barca.store.artifact import Artifact, parts_of
from airflow_provider_barca.store.identity import check_shared
from airflow_provider_barca.store.partitions import Partition, Selector, partition_id
from airflow_provider_barca.triggers.base import PollingTrigger
from airflow_provider_barca.triggers.producer import ProducerWatch

log = logging.getLogger(__name__)

_ASK_AIRFLOW_EVERY = 3
"""Seconds. The store is cheap to look at, but each question about the producer is a query of Airflow's database."""

_PARTITIONS_ASKED = 100


class BarcaDatasetTrigger(PollingTrigger):
    """Fires when the artifacts are there, or when something has befallen their producer."""

    class_path = "airflow_provider_barca.triggers.dataset.BarcaDatasetTrigger"

    def check(self) -> list[str]:
        try:
            self._wait.find()
        except NotReady:
            if not self._wait.has_news():
                raise
        return self.awaited["known"]["active"]

    @cached_property
    def _wait(self) -> DatasetWait:
        awaited = dict(self.awaited)
        check_shared(open_store().objects, awaited.pop("store_id", None), "The sensor's worker")
        return DatasetWait(**awaited)


class DatasetWait:
    """`newer_than` is a time in ISO format, or an age in seconds. `known` is what the sensor knew of the producer."""

    def __init__(
        self,
        dataset: str,
        partition: list[tuple[str, list[Any]]],
        newer_than: str | float | None,
        producer: str | None,
        known: dict[str, Any] | None = None,
    ) -> None:
        self.catalog = open_catalog(dataset)
        self.producer = ProducerWatch(self.catalog, producer)
        self.known = known or {"tally": [], "active": []}
        self._selector = Selector.of(dict(partition))
        self._newer_than = newer_than
        among = self._selector.among
        self._wanted = [dict(zip(among, values, strict=True)) for values in product(*among.values())]
        self._lacking: list[Partition] = []
        self._tally: list[int] = []
        self._asked_at = -math.inf

    def check(self) -> list[Artifact]:
        """Find the artifacts, or raise `NotReady`, or a `BarcaError` that says why they are not going to come."""
        with suppress(NotReady):
            return self.find()
        failure = self._failure() if self.has_news() else None
        try:
            return self.find()  # Again: a mapped task may have made them meanwhile, and failed on something else.
        except NotReady:
            if not (failure and failure[0] in self._lacking):
                raise
        awaited = f"{self.catalog.dataset} {partition_id(failure[0])}".rstrip()
        raise BarcaError(f"{awaited} is not coming: {failure[1]}. Mend and clear what failed, then clear this sensor.")

    def find(self) -> list[Artifact]:
        """Find the artifacts, or raise `NotReady`."""
        if is_task_test():
            with suppress(NotReady):
                return self._find_in(open_catalog(self.catalog.dataset, tested=True))
        return self._find_in(self.catalog)

    def has_news(self) -> bool:
        """Tell whether the producer's tally is no longer the one that is `known`."""
        if time.monotonic() < self._asked_at + _ASK_AIRFLOW_EVERY:
            return False
        self._asked_at = time.monotonic()
        with self._asking_airflow():
            before = self._tally
            self._tally = self.producer.tally()
            if before != self._tally and self.producer.has_success_without_result():
                return True
            return self._tally[: len(self.known["tally"])] != self.known["tally"] or not self.known["tally"]
        return False

    def _find_in(self, catalog: Catalog) -> list[Artifact]:
        dimensions = self._selector.among
        since = self._since()
        newest = None if dimensions else catalog.newest()
        found = [(each, newest) for each in newest.stands_for or [{}]] if newest else []
        found = catalog.find(self._selector) if dimensions else found
        fresh = (partition for partition, result in found if not since or result.stored_at > since)
        present = {partition_id({name: partition[name] for name in dimensions}) for partition in fresh}
        self._lacking = [partition for partition in self._wanted if partition_id(partition) not in present]
        if not self._lacking:
            return parts_of(results_in(found))
        which = f" for {some(list(map(partition_id, self._lacking)))}" if dimensions else ""
        raise NotReady(f"there is no result{which}{' that is new enough' if since and found else ''}")

    def _failure(self) -> tuple[Partition, str] | None:
        producer = self.producer
        producer.is_in_doubt = False
        with self._asking_airflow():
            for partition in self._lacking[:_PARTITIONS_ASKED]:
                if failure := producer.failure(partition, self._since()):
                    return partition, failure
        # Successes are news only while a failure is in doubt. Otherwise a busy producer would keep waking the sensor.
        self.known = {"tally": self._tally[: 3 if producer.is_in_doubt else 2], "active": sorted(producer.active)}
        return None

    @contextmanager
    def _asking_airflow(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The wait is right without an answer. It may only end later.
            log.warning("Cannot tell whether the producer of %s has failed: %r", self.catalog.dataset, error)

    def _since(self) -> dt.datetime | None:
        if isinstance(self._newer_than, str):
            return dt.datetime.fromisoformat(self._newer_than)
        return None if self._newer_than is None else dt.datetime.now(dt.UTC) - dt.timedelta(seconds=self._newer_than)
