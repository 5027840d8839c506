"""What sinks have written where. It is kept in the store, so that an export holds nothing but its data."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

from airflow_provider_barca.datasets.origins import Origins, describe, first_lost
from airflow_provider_barca.errors import BarcaError, MissingObjectError
from airflow_provider_barca.sinks.destination import Destination
from airflow_provider_barca.sinks.turns import turn
from airflow_provider_barca.store.artifact import Moment, Producer
from airflow_provider_barca.store.catalog import Outcomes
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.objects import Objects
from airflow_provider_barca.store.records import encode_record, load_record

log = logging.getLogger(__name__)

T = TypeVar("T")

SINKS_FOLDER = "sinks/v1/"


@dataclass(frozen=True)
class Writer:
    """One result, as it is exported."""

    dataset: str
    producer: Producer
    stored_at: Moment
    clears: int
    """How often its run had been cleared."""
    content: str
    """Equal for writers that would make the same files."""
    fragments: Origins = field(default_factory=dict)

    def is_newer_than(self, other: Writer) -> bool:
        return (self.producer.run_after, self.stored_at) > (other.producer.run_after, other.stored_at)


@dataclass
class Written:
    """The state of one target: a file, or the folder that a result's dimensions name."""

    files: dict[str, str] = field(default_factory=dict)
    """The version of each file that sinks made, or "" while a write is under way."""
    writers: dict[str, Writer] = field(default_factory=dict)
    """Who last finished each partition, or under "" the whole target."""
    content: str = ""
    """That of the last writer, if all of it was written."""
    key_types: str = ""
    """The Arrow schema of the columns that became folders."""
    root: str = ""
    """The folder or URL that the files' keys are relative to."""


@dataclass(frozen=True)
class Layout:
    """What all partitions of a Hive dataset share."""

    dimensions: tuple[str, ...]
    columns: tuple[str, ...]
    format: str

    def __str__(self) -> str:
        return f"{self.format} by {', '.join([*self.dimensions, *self.columns]) or 'nothing'}"


class Ledger:
    def __init__(self, objects: Objects, outcomes: Outcomes) -> None:
        self._objects, self._outcomes = objects, outcomes

    @contextmanager
    def hold(self, destination: Destination, key: str) -> Iterator[Written]:
        """The state of a target, which no other writer changes until the block ends."""
        place = destination.identity(key)
        with turn(self._objects, turn_folder(record_key(place, Written))) as destination.guard:
            yield replace(self.read(place, Written) or Written(), root=destination.root)

    def read(self, place: str, kind: type[T]) -> T | None:
        key = record_key(place, kind)
        with suppress(MissingObjectError):
            return load_record(self._objects, key, kind)
        return None

    def write(self, place: str, record: Written | Layout) -> None:
        self._objects.put(record_key(place, type(record)), encode_record(record))

    def yields_to(self, earlier: Iterable[Writer], writer: Writer, location: str) -> bool:
        """Whether one of the earlier writers of `location` is newer. It is an error if one is of the same run."""
        for other in earlier:
            if self._collide(other, writer):
                raise BarcaError(
                    f"{other.producer} has already written {location}, and {writer.producer} would replace that. "
                    "Give each its own target: put an argument in the path, or name one in partition_on=."
                )
            if lost := first_lost(other.fragments, writer.fragments):
                raise BarcaError(
                    f"{location} was written from {describe(lost.source, other.fragments[lost.source])}, and this run "
                    f"would replace it from {writer.fragments[lost.source]}. Give each its own target, or schedule the "
                    "Dag on a step that takes the mapped step's whole output."
                )
            if other.is_newer_than(writer):
                log.info("%s is left as it is: %s wrote a newer result there.", location, other.producer)
                return True
        return False

    def _collide(self, earlier: Writer, writer: Writer) -> bool:
        theirs, ours = earlier.producer, writer.producer
        if (theirs.dag_id, theirs.run_id, theirs.run_after) != (ours.dag_id, ours.run_id, ours.run_after):
            return False
        if (theirs.task_id, theirs.map_index) == (ours.task_id, ours.map_index):
            return False
        # A task that is cleared may deal its items to other indexes than before.
        return earlier.clears == writer.clears or bool(self._outcomes.succeeded(theirs))


def record_key(place: str, kind: type) -> str:
    return f"{SINKS_FOLDER}{slug(place)}/{kind.__name__.lower()}.json"


def turn_folder(key: str) -> str:
    """Where the writers of the target that has this key in the store take turns."""
    return f"{SINKS_FOLDER}{key.removeprefix(SINKS_FOLDER).partition('/')[0]}/turn/"
