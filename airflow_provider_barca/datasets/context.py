"""`StepContext`: what a task knows of its Dag run."""

from __future__ import annotations

import copy
import datetime as dt
import socket
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from typing import Any, NamedTuple

from airflow_provider_barca.compat.internals import is_task_test
from airflow_provider_barca.compat.sdk import KNOWN_CONTEXT_KEYS
from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.compat.task_states import AirflowTaskStates
from airflow_provider_barca.datasets.pins import Pins
from airflow_provider_barca.datasets.schedule import scheduled_assets
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact, Producer
from airflow_provider_barca.store.partitions import (
    FILE,
    PERIODS,
    ByPartition,
    Partition,
    agreed,
    check_dimensions,
    make_partition,
)
from airflow_provider_barca.store.rank import in_utc, now
from airflow_provider_barca.store.store import Store

REPLAYED_EVENTS = "barca_events"
"""The key of a run's conf that lists events, as `{"asset": name, "extra": {...}}`, for a run that none started."""


class StartingEvent(NamedTuple):
    asset: str
    extra: dict[str, Any]
    """A producer's `extra`, or a watcher's payload."""

    @property
    def partition(self) -> Partition:
        # Other producers may put anything in an event, so only barca's own say what the partition is.
        return (self.extra.get("partition") or {}) if any(key.startswith("_barca_") for key in self.extra) else {}


class Endings(NamedTuple):
    """What is to be done once Airflow has been told how the attempt ended. A failure may be followed by a retry."""

    success: ExitStack
    failure: ExitStack
    skip: ExitStack


class StepContext:
    """Its copies, such as one for each call of a batch, share what `__init__` sets."""

    def __init__(self, context: Mapping[str, Any]) -> None:
        self.context = context
        self.dag_run = context["dag_run"]
        self.conf: dict[str, Any] = self.dag_run.conf or {}
        self.is_test = is_task_test()
        self.endings = Endings(ExitStack(), ExitStack(), ExitStack())
        # Airflow runs success callbacks even if it could not record the success.
        self.is_success_recorded = cache(lambda: self.is_test or bool(AirflowTaskStates().succeeded(self.producer)))
        self.made_upstream: Callable[[str], list[Artifact]] = lambda dataset: []
        self.made_by_earlier_calls: dict[str | None, list[Artifact]] = defaultdict(list)

    @cached_property
    def store(self) -> Store:
        return open_store()

    @cached_property
    def pins(self) -> Pins:
        return Pins(self.store, self.dag_run)

    @cached_property
    def scheduled_on(self) -> dict[str, Any]:
        return {asset.name: asset for asset in scheduled_assets(self.context["dag"]) if hasattr(asset, "name")}

    @cached_property
    def awaited(self) -> set[str]:
        """The Datasets and drops that the Dag waits for through `when_complete`."""
        return {name for asset in self.scheduled_on.values() for name in getattr(asset, "awaited", ())}

    @property
    def batches_events(self) -> bool:
        return bool(getattr(self.context["dag"].timetable, "batch_asset_events", False))

    @cached_property
    def events(self) -> list[StartingEvent]:
        """The events that started the run, oldest first."""
        consumed = sorted(self.dag_run.consumed_asset_events, key=lambda event: event.timestamp)
        given = [(event.asset.name, event.extra) for event in consumed]
        given = given or [(event["asset"], event["extra"]) for event in self.conf.get(REPLAYED_EVENTS, [])]
        return [self._event(name, extra) for name, extra in given]

    @property
    def starting_partitions(self) -> dict[str, list[Partition]]:
        """The partitions of each Asset's events."""
        found: dict[str, list[Partition]] = {}
        for event in self.events:
            found.setdefault(event.asset, []).append(event.partition)
        return found

    @cached_property
    def partition(self) -> Partition:
        given = self.conf.get("partition")
        key = self.dag_run.partition_key
        partition = (
            agreed(event.partition for event in self.events)
            or (given if isinstance(given, Mapping) else None)  # A Dag may have a param of that name.
            or ({"ds": self.context["ds"]} if self.context.get("ds") else {})
        )
        partition = make_partition({**partition, **({"partition_key": key} if key else {})})
        check_dimension_names(partition)
        return partition

    @property
    def varied(self) -> set[str]:
        """The dimensions in which its events differ. Airflow's partition mappers batch on purpose, so none there."""
        if self.dag_run.partition_key:
            return set()
        partitions = [event.partition for event in self.events]
        return {name for partition in partitions for name in partition} - agreed(partitions).keys()

    @cached_property
    def producer(self) -> Producer:
        ti = self.context["ti"]
        map_index = -1 if ti.map_index is None else ti.map_index
        return Producer(
            ti.dag_id,
            ti.task_id,
            ti.run_id,
            run_after=now() if self.is_test else in_utc(self.dag_run.run_after),
            map_index=map_index,
            map_count=max(ti.expanded_ti_count or 1, map_index + 1),
            attempt=str(ti.id),
            host=socket.gethostname(),
            pushes_xcom=ti.task.do_xcom_push,
            clears=self.dag_run.clear_number or 0,
            loop_pass=ti.loop.index if ti.loop else 0,
        )

    @cached_property
    def started_at(self) -> dt.datetime:
        """When this task's first try began."""
        has_retries = self.context["ti"].task.retries and not self.is_test
        return self.pins.note_start(self.context["ti"]) if has_retries else now()

    @property
    def task(self) -> Any:
        """The task as the Dag defines it: not rendered, and not expanded."""
        return self.context["dag"].get_task(self.context["ti"].task_id)

    @property
    def expansion(self) -> Any:
        """What the task's `.expand` or `.expand_kwargs` was given, if it is mapped."""
        mapped = getattr(self.task, "op_kwargs_expand_input", None)
        return mapped.value if mapped else None

    def add_dimensions(self) -> None:
        """Put the partition into the context, for templates and parameters."""
        context: Any = self.context
        context.update(self.partition)
        if isinstance(ds := self.partition.get("ds"), str):
            context["ds_nodash"] = ds.replace("-", "")

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Give the context this run's dimensions for the length of the block."""
        context: Any = self.context
        before = {name: context[name] for name in [*self.partition, "ds_nodash"] if name in context}
        self.add_dimensions()
        try:
            yield
        finally:
            for name in [*self.partition, "ds_nodash"]:
                context.pop(name, None)
            context.update(before)

    def narrow_to(self, events: list[StartingEvent]) -> None:
        """Fewer events may agree on more dimensions."""
        self.events = events
        vars(self).pop("partition", None)

    def split(self, partitions: list[Partition]) -> list[StepContext]:
        """Give the run as it would be if only the events for each of these partitions had started it."""
        events = ByPartition((event.partition, event) for event in self.events)
        runs = []
        for partition in partitions:
            runs.append(run := copy.copy(self))
            run.pins = self.pins
            run.narrow_to(events.agreeing(partition))
        return runs

    def _event(self, asset: str, extra: dict[str, Any]) -> StartingEvent:
        extra = payload if isinstance(payload := extra.get("payload"), dict) else extra
        # An event of format 1 does not say whether each file is a partition, but its drop does.
        if "file" in extra and extra.get("is_per_file", getattr(self.scheduled_on.get(asset), "is_per_file", False)):
            extra = {**extra, "partition": {} if self.batches_events else {FILE: extra["file"]["key"]}}
        return StartingEvent(asset, extra)


def check_dimension_names(names: Iterable[str]) -> None:
    check_dimensions(list(names))
    for name in names:
        if name in KNOWN_CONTEXT_KEYS and name not in PERIODS:
            raise BarcaError(f"A dimension cannot be named {name!r}, which is a key of Airflow's context. Rename it.")


def retyped(value: Any, name: str, partition: Partition) -> Any:
    """A template spells a boolean as Python does. Take it for one, unless the run's partition has that very text."""
    if isinstance(value, list | tuple):
        return [retyped(each, name, partition) for each in value]
    is_boolean = isinstance(value, str) and value in ("True", "False") and value != partition.get(name)
    return value == "True" if is_boolean else value
