"""What sinks have written where. It is kept in the store, so that an export holds nothing but its data."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

from airflow_provider_barca.catalog.catalog import Catalog, TaskStates
from airflow_provider_barca.catalog.entries import Entry
from airflow_provider_barca.errors import BarcaError, MissingObjectError
from airflow_provider_barca.storage.locks import Guard, lock
from airflow_provider_barca.store.artifact import Artifact, ArtifactStore, Producer
from airflow_provider_barca.store.lineage import StartingInput, first_lost
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.partitions import PERIODS, Partition, sort_key
from airflow_provider_barca.store.rank import Moment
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
    partition: Partition = field(default_factory=dict)
    entry: Entry | None = None
    """Its place in the catalog, which is its rank. Format 1 has none."""
    batch: list[StartingInput] = field(default_factory=list)
    """The files that it was made from, if the Dag's next run has others."""

    @classmethod
    def of(cls, result: Artifact, content: str) -> Writer:
        producer = result.producer
        # A map index has a target of its own, which need not hold all of the batch.
        batch = [each for each in result.read_lineage().sources if each.is_batched and producer.map_index < 0]
        described = result.dataset or "", producer, result.stored_at, producer.clears
        return cls(*described, content, result.partition, Entry.of(result), batch)

    def outranks(self, other: Writer) -> bool:
        """Between partitions the later period does, so that a backfill leaves the latest export alone."""
        periods = [name for name in PERIODS if name in self.partition and name in other.partition]
        ours, theirs = ([sort_key(each.partition[name]) for name in periods] for each in (self, other))
        if ours != theirs:
            return ours > theirs
        if self.entry and other.entry:
            return self.entry < other.entry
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
class HiveLayout:
    """What all partitions of a Hive dataset share."""

    dimensions: tuple[str, ...]
    columns: tuple[str, ...]
    format: str

    def __str__(self) -> str:
        return f"{self.format} by {', '.join([*self.dimensions, *self.columns]) or 'nothing'}"


class SinkRecords:
    def __init__(self, store: ArtifactStore, task_states: TaskStates) -> None:
        self._store = store
        self._objects = store.objects
        self._task_states = task_states
        self._versions: dict[str, str | None] = {}

    @contextmanager
    def hold(self, place: str) -> Iterator[tuple[Written, Guard]]:
        """Lock a target, and give its record and the lock's guard."""
        with lock(self._objects, lock_folder(record := record_key(place, Written))) as guard:
            self._versions[record] = info.version if (info := self._objects.stat(record)) else None
            guard()
            yield self.read(place, Written) or Written(), guard

    def read(self, place: str, kind: type[T]) -> T | None:
        key = record_key(place, kind)
        with suppress(MissingObjectError):
            return load_record(self._objects, key, kind)
        return None

    def write(self, place: str, record: Written | HiveLayout) -> None:
        key = record_key(place, type(record))
        if key in self._versions:  # A request may land after the lock is lost.
            self._versions[key] = self._objects.put_if(key, encode_record(record), self._versions[key])
        else:
            self._objects.put(key, encode_record(record))

    def yields_to(self, earlier: Iterable[Writer], writer: Writer, location: str) -> bool:
        """Whether an earlier writer of `location` outranks this one. It is an error if one is of the same run."""
        for other in earlier:
            if self._collide(other, writer):
                raise BarcaError(
                    f"{other.producer} has already written {location}, and {writer.producer} would replace that. "
                    "Give each its own target: put an argument in the path, or name one in partition_on=."
                )
            if (lost := first_lost(other.batch, writer.batch)) and self._has_hold(other):
                raise BarcaError(
                    f"{location} holds an earlier batch of files, such as {lost}, and this batch would replace it. "
                    "Give each batch its own target, as with {{ run_id }} in the path, or let the Dag take one file in "
                    "each run. To keep only the last batch, give the step partition_on=()."
                )
            if (other := self._ranked(other)).outranks(writer) and self._has_hold(other):
                log.info("%s is left as it is: %s wrote a result that outranks this one.", location, other.producer)
                return True
        return False

    def _has_hold(self, writer: Writer) -> bool:
        """A writer whose task did not succeed has none. The catalog remembers a success that a clear has undone."""
        catalog = self._catalog(writer)
        if not writer.entry or catalog.has(writer.entry):
            return True
        return not catalog.is_retracted(writer.entry) and self._task_states.succeeded(writer.producer) is not False

    def _ranked(self, writer: Writer) -> Writer:
        """Format 1 recorded no partition or rank here, but its catalog has them."""
        for result in [] if writer.entry else self._catalog(writer).of_run(writer.producer.run_id):
            if writer.stored_at in (part.stored_at for part in result.read_parts()):
                return replace(writer, partition=result.partition, entry=Entry.of(result))
        return writer

    def _catalog(self, writer: Writer) -> Catalog:
        return Catalog(self._store, writer.dataset, self._task_states)

    def _collide(self, earlier: Writer, writer: Writer) -> bool:
        theirs = earlier.producer
        ours = writer.producer
        if (theirs.dag_id, theirs.run_id, theirs.run_after) != (ours.dag_id, ours.run_id, ours.run_after):
            return False
        if (theirs.task_id, theirs.map_index) == (ours.task_id, ours.map_index):
            return False
        # A task that is cleared may deal its items to other indexes than before.
        return earlier.clears == writer.clears or bool(self._task_states.succeeded(theirs))


def record_key(place: str, kind: type) -> str:
    return f"{SINKS_FOLDER}{slug(place)}/{'written' if kind is Written else 'layout'}.json"


def lock_folder(key: str) -> str:
    """Where the writers of the target that has this key in the store lock it."""
    return f"{SINKS_FOLDER}{key.removeprefix(SINKS_FOLDER).partition('/')[0]}/turn/"
