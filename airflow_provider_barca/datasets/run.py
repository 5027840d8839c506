"""`Run`: what a task knows of its Dag run."""

from __future__ import annotations

import datetime as dt
import socket
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from airflow.sdk.definitions.context import KNOWN_CONTEXT_KEYS

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.internals import is_task_test
from airflow_provider_barca.rows import ARTIFACT
from airflow_provider_barca.store.artifact import Producer
from airflow_provider_barca.store.entries import countdown
from airflow_provider_barca.store.names import short_hash, slug
from airflow_provider_barca.store.partitions import Partition, Value, check_dimensions, make_partition, value_text
from airflow_provider_barca.store.records import encode_record, load_record
from airflow_provider_barca.store.store import Store
from airflow_provider_barca.stores import open_store

REPLAYED_EVENTS = "barca_events"
"""The key of a run's conf that lists events, as `{"asset": name, "extra": {...}}`, for a run that none started."""

_SCHEDULE_DIMENSIONS = ("ds", "partition_key")


class StartingEvent(NamedTuple):
    asset: str
    extra: dict[str, Any]
    """A producer's `extra`, or a watcher's payload. Its "partition" counts toward the run's."""


@dataclass
class _Pin:
    value: Any


class Run:
    def __init__(self, context: Mapping[str, Any]) -> None:
        self.context = context
        self.dag_run = context["dag_run"]
        self.conf: dict[str, Any] = self.dag_run.conf or {}
        self.is_test = is_task_test()

    @cached_property
    def store(self) -> Store:
        return open_store()

    @cached_property
    def events(self) -> list[StartingEvent]:
        """The events that started the run, oldest first."""
        consumed = sorted(self.dag_run.consumed_asset_events, key=lambda event: event.timestamp)
        given = [(event.asset.name, event.extra) for event in consumed]
        given = given or [(event["asset"], event["extra"]) for event in self.conf.get(REPLAYED_EVENTS, [])]
        return [
            StartingEvent(name, payload if isinstance(payload := extra.get("payload"), dict) else extra)
            for name, extra in given
        ]

    @property
    def starting_spans(self) -> list[list[Partition]]:
        """The partitions of each Asset's events. A merged result's event has those that it covers."""
        spans: dict[str, list[Partition]] = {}
        for asset, extra in self.events:
            # Other producers may put anything in an event, so only barca's own say what the partition is.
            if any(key.startswith("_barca_") for key in extra):
                spans.setdefault(asset, []).extend(_covers(extra) or [extra.get("partition") or {}])
        return list(spans.values())

    @property
    def starting_partitions(self) -> list[Partition]:
        return [partition for span in self.starting_spans for partition in span]

    @cached_property
    def partition(self) -> Partition:
        partition = (
            agreed(self.starting_partitions)
            or self.conf.get("partition")
            or {name: value for name in _SCHEDULE_DIMENSIONS if (value := self.context.get(name))}
        )
        partition = make_partition(partition)
        check_dimension_names(partition)
        return partition

    @cached_property
    def producer(self) -> Producer:
        ti = self.context["ti"]
        map_index = -1 if ti.map_index is None else ti.map_index
        return Producer(
            ti.dag_id,
            ti.task_id,
            ti.run_id,
            # Among tests, the newest is the last one, whatever date it was given.
            run_after=dt.datetime.now(dt.UTC) if self.is_test else _plain(self.dag_run.run_after),
            map_index=map_index,
            map_count=max(ti.expanded_ti_count or 1, map_index + 1),
            attempt=str(ti.id),
            host=socket.gethostname(),
            pushes_xcom=ti.task.do_xcom_push,
            clears=self.dag_run.clear_number or 0,
        )

    @property
    def expansion(self) -> Any:
        """What the task's `.expand` or `.expand_kwargs` was given, if it is mapped."""
        mapped = getattr(self.context["dag"].get_task(self.context["ti"].task_id), "op_kwargs_expand_input", None)
        return mapped.value if mapped else None

    def add_dimensions(self) -> None:
        """Put the partition into the context, for templates and parameters."""
        context: Any = self.context
        context.update(self.partition)
        if isinstance(ds := self.partition.get("ds"), str):
            context["ds_nodash"] = ds.replace("-", "")

    def narrow_to(self, events: list[StartingEvent]) -> None:
        """Fewer events may agree on more dimensions."""
        self.events = events
        vars(self).pop("partition", None)
        self.add_dimensions()

    def pinned(self, question: str, answer: Callable[[], Any]) -> Any:
        """The run's one answer, as JSON, to `question`: that of the first task to ask. It outlasts a clear."""
        objects = self.store.objects
        folder = f"pins/v1/{slug(self.dag_run.dag_id)}/{slug(self.dag_run.run_id)}/{short_hash(question)}/"
        # A run that was deleted and made again has its old id, but a new start and no clears.
        key = f"{folder}{countdown(self.dag_run.start_date or self.dag_run.run_after)}.json"
        if self.dag_run.clear_number:
            key = next(objects.keys(folder), key)
        if not objects.stat(key) and objects.create(key, encode_record(_Pin(value := answer()))):
            return value
        return load_record(objects, key, _Pin).value


def agreed(partitions: Iterable[Mapping[str, Value]]) -> Partition:
    """The dimensions that have one value among the partitions that have them."""
    values: dict[str, dict[str, Value]] = {}
    for partition in partitions:
        for name, value in partition.items():
            values.setdefault(name, {})[value_text(value)] = value
    return {name: next(iter(seen.values())) for name, seen in sorted(values.items()) if len(seen) == 1}


def check_dimension_names(names: Iterable[str]) -> None:
    check_dimensions(list(names))
    for name in names:
        if name in KNOWN_CONTEXT_KEYS and name not in _SCHEDULE_DIMENSIONS:
            raise BarcaError(f"A dimension cannot be named {name!r}, which is a key of Airflow's context. Rename it.")


def _covers(extra: dict[str, Any]) -> list[Partition]:
    return reference.get("covers", []) if isinstance(reference := extra.get(ARTIFACT), dict) else []


def _plain(moment: dt.datetime) -> dt.datetime:
    return dt.datetime.combine((utc := moment.astimezone(dt.UTC)).date(), utc.time(), dt.UTC)
