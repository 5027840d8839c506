"""Which artifact each Dataset, partition and run produced. Plain objects, with no database and no lock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import groupby, islice, takewhile
from typing import Protocol

from airflow_provider_barca.errors import BarcaError, MissingObjectError, StoreRefusedError
from airflow_provider_barca.store.artifact import Artifact, Label, Producer
from airflow_provider_barca.store.changes import Changes
from airflow_provider_barca.store.directory import Directory
from airflow_provider_barca.store.entries import (
    Entry,
    countdown,
    entries_of,
    partition_hash,
    results_of,
    task_run_hash,
)
from airflow_provider_barca.store.index import Listed, PartitionIndex
from airflow_provider_barca.store.merged import Found, artifacts_of
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.partitions import Partition, Selector, Value, partition_id, partition_order
from airflow_provider_barca.store.records import encode_record
from airflow_provider_barca.store.store import Store

REAL_RESULTS = "catalog/v1/"
TESTED_RESULTS = "tested/v1/catalog/"
_MOST_READ_AHEAD = 128

Result = list[Artifact]
"""What one run made of one partition: an artifact, or one for each map index."""

_ResultOf = Callable[[tuple[Entry, ...]], Result]


class Outcomes(Protocol):
    """What Airflow knows and the catalog may have missed, because a worker died at the wrong moment."""

    def succeeded(self, producer: Producer) -> bool | None:
        """Whether this attempt succeeded. None while that is open, or cannot be told."""

    def all_indexes_done(self, producer: Producer) -> bool:
        """Whether every map index of the task succeeded or was skipped."""


class Catalog:
    """One Dataset's part of the catalog. Queries give only results that count: whole ones, of tasks that succeeded."""

    def __init__(self, store: Store, dataset: str, outcomes: Outcomes, root: str = REAL_RESULTS) -> None:
        self.store, self.dataset, self.outcomes = store, dataset, outcomes
        self.objects = store.objects
        self.directory = Directory(store, root)
        self.folder = f"{root}{slug(dataset)}/"
        self.changes = Changes(self.objects, f"{self.folder}changes/")
        self._index = PartitionIndex(self.objects, f"{self.folder}partitions/")

    def propose(self, artifact: Artifact) -> None:
        """Note an artifact whose task is still running, so that a crash just after its success cannot lose it."""
        self.objects.put(self._pending_key(artifact), encode_record(artifact.reference()))

    def withdraw(self, artifact: Artifact) -> None:
        self.objects.delete([self._pending_key(artifact)])

    def commit(self, artifact: Artifact) -> None:
        """Enter the artifact of a task that succeeded. Anyone may do so, any number of times."""
        entry = Entry.of(artifact)
        self.objects.put(self._history_key(entry), encode_record(artifact.reference()))
        indexed = (folder for partition in artifact.stands_for for folder in self._index.folders_of(partition))
        folders = [self._run_folder(artifact.producer.run_id), *indexed]
        self.objects.put_many({folder + entry.name: b"" for folder in folders})
        if artifact.stands_for:
            self.changes.note(artifact)
        self.withdraw(artifact)
        result_of = cache(self.result_of)
        for partition in artifact.stands_for:
            self._trim(partition, result_of)

    def excuse(self, skipped: Label) -> None:
        """Note that a map index was skipped, so that the other parts of its result count without it."""
        name = f"{skipped.producer.map_index}-{skipped.producer.clears}"
        self.objects.put(self._skipped_folder(skipped) + name, b"")

    def seal(self, producer: Producer) -> bool:
        """Whether a mapped task is done. Once it is, the catalog says so without Airflow."""
        key = f"{self.folder}sealed/{task_run_hash(producer)}-{producer.map_count}-{producer.clears}"
        if self.objects.stat(key):
            return True
        if is_done := self.outcomes.all_indexes_done(producer):
            with suppress(StoreRefusedError):
                self.objects.put(key, b"")
        return is_done

    def pending(self, but: Artifact | None = None) -> list[Artifact]:
        """Settle what crashed tasks left behind, and give the artifacts of tasks that are still running."""
        undecided = []
        for entry in entries_of(self.objects.keys(f"{self.folder}pending/")):
            if but and entry == Entry.of(but):
                continue
            # Its own task may settle it at any moment, and a reader may lack the right to write.
            with suppress(MissingObjectError, StoreRefusedError):
                (artifact,) = self._read([f"{self.folder}pending/{entry.name}"])
                is_entered = self.objects.stat(self._history_key(entry)) is not None
                verdict = is_entered or self.outcomes.succeeded(artifact.producer)
                if verdict is None:
                    undecided.append(artifact)
                else:
                    (self.commit if verdict else self.withdraw)(artifact)
        return undecided

    def results(self, expected: int = 1) -> Iterator[Result]:
        """Every result, newest first. A remote store is asked at once for as many as the caller expects to take."""
        self.pending()
        entries = self._entries(f"{self.folder}history/")
        if expected > 1 and not self.objects.is_local:
            return self._read_ahead(results_of(entries), expected)
        return _counted(entries, self.result_of)

    def newest(self) -> Result:
        """The newest result, whatever its partition; empty if there is none."""
        return next(self.results(), [])

    def of_run(self, run_id: str) -> list[Artifact]:
        self.pending()
        newest: dict[str, Result] = {}
        for result in _counted(self._entries(self._run_folder(run_id)), self.result_of):
            newest.setdefault(partition_hash(result[0].partition), result)
        ordered = sorted(newest.values(), key=lambda result: partition_order(result[0].partition))
        return [artifact for result in ordered for artifact in result]

    def of_partition(self, partition: Mapping[str, Value]) -> Result:
        """The newest result for this partition, be it merged, or empty. Call `pending` first for what a crash left."""
        return next(self.of_partitions([partition]))

    def of_partitions(
        self, partitions: Iterable[Mapping[str, Value]], newer_than: Producer | None = None
    ) -> Iterator[Result]:
        """`of_partition` for each. A merged result is read once, however many of them it covers."""
        result_of = cache(self.result_of)
        for partition in partitions:
            entries = self._entries(self._index.folders_of(partition)[0])
            if newer_than:
                entries = takewhile(lambda entry: entry.run_after < countdown(newer_than.run_after), entries)
            yield next(_counted(entries, result_of), [])

    def find(self, selector: Selector) -> list[Found]:
        """Each matching partition, with its newest result."""
        newest = self.newest()
        dimensions = newest[0].dimensions if newest else []
        if not selector.dimensions <= set(dimensions):
            # The Dataset's dimensions have changed. Those it had before can still be asked for by name.
            dimensions = self._index.shape_with(selector.dimensions)
        if not dimensions:
            return [Found({}, newest)] if newest and not selector.dimensions else []
        partitions = self._index.candidates(dimensions, selector)
        if not selector.last:
            return self._newest_of_each(partitions, selector)
        for _, same_value in groupby(partitions, key=lambda partition: partition.value):
            if found := self._newest_of_each(same_value, selector):
                return selector.narrow_to_last(found)
        return []

    def select(self, selector: Selector) -> list[Artifact]:
        """The newest result of each matching partition, in their order. Some of a merged result is an error."""
        return artifacts_of(self.find(selector))

    def select_some(self, selector: Selector) -> list[Artifact]:
        """As `select`, but finding nothing is an error that says what there is."""
        if artifacts := self.select(selector):
            return artifacts
        raise self.lack_of(selector)

    def lack_of(self, selector: Selector) -> BarcaError:
        if not (newest := self.newest()):
            return self.directory.unknown(self.dataset)
        its = newest[0].stands_for
        has = f"Its newest partition is {partition_id(its[-1])}" if its else "It is not partitioned"
        return BarcaError(
            f"The Dataset {self.dataset!r} has no result for {selector}. {has}. "
            "Produce that partition first, or wait for it with a BarcaDatasetSensor."
        )

    def result_of(self, parts: Sequence[Entry], fetched: Mapping[str, bytes] | None = None) -> Result:
        """The result that these entries make. It is empty while parts are to come, and once `gc` has begun on it."""
        try:
            result = self._whole(self._read([self._history_key(entry) for entry in parts], fetched))
        except MissingObjectError:
            return []
        is_remnant = result and len(result) < result[0].parts and self.objects.stat(self.remnant_key(parts[0]))
        return [] if is_remnant else result

    def remnant_key(self, entry: Entry) -> str:
        """The mark of a mapped result whose parts are being removed. Those that are left must not pass for all."""
        return f"{self.folder}remnants/{entry.task_run}-{entry.partition}"

    def thinned_key(self, entry: Entry) -> str:
        """The mark of a mapped task's run that has lost some of its partitions to `gc`."""
        return f"{self.folder}remnants/{entry.task_run}"

    def recorded(self, artifact: Artifact) -> Artifact | None:
        """The catalog's own record of what a reference claims, if it has one for that file."""
        for key in (self._pending_key(artifact), self._history_key(Entry.of(artifact))):
            with suppress(MissingObjectError):
                return next((own for own in self._read([key]) if own.key == artifact.key), None)
        return None

    def _newest_of_each(self, partitions: Iterable[Listed], selector: Selector) -> list[Found]:
        """Reads the records of all partitions together, because a remote store answers them in parallel."""
        found = []
        candidates = [(partition.hash, results_of(partition.entries)) for partition in partitions]
        while heads := [(hashed, rest, head) for hashed, rest in candidates if (head := next(rest, None))]:
            entries = list({entry for *_, head in heads for entry in head})  # A merged result heads several.
            artifacts = dict(zip(entries, self._read([self._history_key(entry) for entry in entries]), strict=True))
            matching: dict[str, Partition] = {
                partition_hash(partition) if artifact.covers else entry.partition: partition
                for entry, artifact in artifacts.items()
                for partition in filter(selector.matches, artifact.stands_for)
            }
            candidates = []
            for hashed, rest, head in heads:
                if not (result := self._whole([artifacts[entry] for entry in head])):
                    candidates.append((hashed, rest))
                elif hashed in matching:
                    found.append(Found(matching[hashed], result))
        return found

    def _whole(self, parts: list[Artifact]) -> Result:
        """The parts in the order of their map indexes, or empty while some are still to come."""
        latest = parts[0]
        if latest.producer.map_index < 0:
            return [latest]
        # A cleared task may have expanded to fewer indexes than before.
        current = {
            each.producer.map_index: each for each in parts if each.producer.map_index < latest.producer.map_count
        }
        clears = {index: part.producer.clears for index, part in current.items()}
        for key in self.objects.keys(self._skipped_folder(latest)) if latest.parts > 1 else ():
            index, skipped_after = map(int, key.rpartition("/")[2].split("-"))
            if skipped_after >= clears.get(index, 0):
                clears[index] = skipped_after
                current.pop(index, None)
        # Parts from before and after a clear belong together only once no index is left to run again.
        is_settled = len(clears) >= latest.parts and len(set(clears.values())) == 1
        if not (is_settled or self.seal(replace(latest.producer, clears=max(clears.values())))):
            return []
        return [current[index] for index in sorted(current) if index >= 0]

    def _trim(self, partition: Mapping[str, Value], result_of: _ResultOf) -> None:
        """Keep a partition's index short. Two results stay, so that a listing that races a commit still sees one."""
        folders = self._index.folders_of(partition)
        entries = list(self._entries(folders[0]))
        is_long = len({entry.run_after for entry in entries}) > 4
        if is_long and (second := next(islice(_counted(entries, result_of), 1, 2), None)):
            oldest_kept = countdown(second[0].producer.run_after)
            old = [entry.name for entry in entries if entry.run_after > oldest_kept]
            self.objects.delete(folder + name for folder in reversed(folders) for name in old)

    def _read_ahead(self, listed: Iterator[list[Entry]], count: int) -> Iterator[Result]:
        """Records are fetched early but parsed in turn, so a damaged one fails only a caller that gets that far."""
        while batch := list(islice(listed, count := min(count, _MOST_READ_AHEAD))):
            keys, fetched = [self._history_key(entry) for parts in batch for entry in parts], None
            with suppress(MissingObjectError):  # `gc` took one since the listing. Each result then reads its own.
                fetched = dict(zip(keys, self.objects.get_many(keys), strict=True))
            yield from filter(None, (self.result_of(parts, fetched) for parts in batch))
            count *= 2  # The caller is passing over some, and may have far to go.

    def _read(self, keys: Sequence[str], fetched: Mapping[str, bytes] | None = None) -> list[Artifact]:
        records = zip(keys, [fetched[key] for key in keys] if fetched else self.objects.get_many(keys), strict=True)
        return [Artifact.parse(record, self.store, self.objects.locate(key)) for key, record in records]

    def _entries(self, folder: str) -> Iterator[Entry]:
        return entries_of(self.objects.keys(folder))

    def _pending_key(self, artifact: Artifact) -> str:
        return f"{self.folder}pending/{Entry.of(artifact).name}"

    def _history_key(self, entry: Entry) -> str:
        return f"{self.folder}history/{entry.history_path}"

    def _skipped_folder(self, label: Label) -> str:
        task_run = f"{task_run_hash(label.producer)}-{label.producer.map_count}"
        return f"{self.folder}skipped/{task_run}-{partition_hash(label.partition)}/"

    def _run_folder(self, run_id: str) -> str:
        return f"{self.folder}runs/{slug(run_id)}/"


def _counted(entries: Iterable[Entry], result_of: _ResultOf) -> Iterator[Result]:
    return filter(None, (result_of(tuple(parts)) for parts in results_of(entries)))
