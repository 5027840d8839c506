"""Which result each Dataset, partition and run has. Plain objects, with no database and no lock."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import Protocol

from airflow_provider_barca.catalog import format1
from airflow_provider_barca.catalog.changes import Changes
from airflow_provider_barca.catalog.directory import Directory
from airflow_provider_barca.catalog.entries import Entry, entries_of, partition_hash, task_run_hash
from airflow_provider_barca.catalog.format1 import entries_by_result
from airflow_provider_barca.catalog.index import Listed, PartitionIndex
from airflow_provider_barca.errors import BarcaError, MissingObjectError, StoreRefusedError
from airflow_provider_barca.store.artifact import Artifact, ArtifactStore, Producer
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.partitions import Partition, Selector, Value, partition_id, partition_order
from airflow_provider_barca.store.rank import INSTANT, now
from airflow_provider_barca.store.records import encode_record

REAL_RESULTS = "catalog/v1/"
TESTED_RESULTS = "tested/v1/catalog/"
_MOST_READ_AHEAD = 128
_MOST_INDEXED = 4

Found = tuple[Partition, Artifact]
"""A partition, and the result that stands for it."""


class TaskStates(Protocol):
    """What Airflow knows and the catalog may have missed, because a worker died at the wrong moment."""

    def succeeded(self, producer: Producer) -> bool | None:
        """Whether this attempt succeeded. None while that is open, or cannot be told."""

    def all_indexes_done(self, producer: Producer) -> bool:
        """Whether every map index of the task succeeded or was skipped."""


class Catalog:
    """One Dataset's part of the catalog. It has whole results, and gives only those of tasks that succeeded."""

    def __init__(self, store: ArtifactStore, dataset: str, task_states: TaskStates, root: str = REAL_RESULTS) -> None:
        self.store = store
        self.dataset = dataset
        self.task_states = task_states
        self.objects = store.objects
        self.directory = Directory(store, root)
        self.folder = f"{root}{slug(dataset)}/"
        self.changes = Changes(self.objects, f"{self.folder}changes/")
        self.format1 = format1.MappedResults(self.objects, self.folder, lambda each: task_states.all_indexes_done(each))
        self._index = PartitionIndex(self.objects, f"{self.folder}partitions/")
        self._is_hidden: Callable[[Artifact], bool] = lambda result: False

    def without(self, is_hidden: Callable[[Artifact], bool]) -> Catalog:
        """Give a view in which some results do not count, and those before them stand."""
        view = copy.copy(self)
        view._is_hidden = is_hidden
        return view

    def stage(self, *results: Artifact) -> None:
        """Note the results of a task that is still running, so that a crash just after its success cannot lose them."""
        self.objects.put_many({self._pending_key(each): encode_record(each.reference()) for each in results})

    def abort(self, *results: Artifact) -> None:
        self.objects.delete(map(self._pending_key, results))

    def commit(self, result: Artifact) -> None:
        """Enter the result of a task that succeeded. Anyone may do so, any number of times."""
        self.objects.put(self._history_key(Entry.of(result)), encode_record(result.reference()))
        self.objects.put_many(dict.fromkeys(self._pointers_to(result), b""))
        if result.stands_for:
            self.changes.note(result)
        self.abort(result)
        for partition in result.stands_for:
            self._trim(partition)

    def retract(self, result: Artifact, successor: Artifact | None) -> Artifact | None:
        """Make a result stop counting. If it stood, `successor`, from `next_after`, takes its place and is returned."""
        standing = self.standing(result.partition)
        if successor and (has_stood := standing and Entry.of(standing) == Entry.of(result)):
            # It comes anew, so that what consumers make of it outranks what they made of the other.
            self.commit(successor := replace(successor, published_at=max(now(), result.came_at + INSTANT)))
        self.objects.put(self._retracted_key(Entry.of(result)), encode_record(result.reference()))
        entered = result.gathered or [result]  # Format 1 entered each part.
        self.objects.delete(key for each in entered for key in self._pointers_to(each))
        self.objects.delete(self._history_key(Entry.of(each)) for each in entered)
        if result.stands_for:
            self.changes.note(result)
        return successor if successor and has_stood else None

    def next_after(self, results: Sequence[Artifact]) -> list[Artifact | None]:
        """Find what would stand for each result's partition without it, in one scan. The index keeps too few to ask."""
        own = {Entry.of(each) for result in results for each in result.gathered or [result]}
        hashes = [partition_hash(result.partition) for result in results]
        wanted = set(hashes)
        found = {}
        for entries in entries_by_result(each for each in self._entries(f"{self.folder}history/") if each not in own):
            if (hashed := entries[0].partition) in wanted and (successor := self.result_of(entries)):
                found[hashed] = successor
                wanted.remove(hashed)
            if not wanted:
                break
        return list(map(found.get, hashes))

    def is_retracted(self, entry: Entry) -> bool:
        return self.objects.stat(self._retracted_key(entry)) is not None

    def pending(self, beside: Collection[Artifact] = ()) -> list[Artifact]:
        """Settle what crashed tasks left, and give the results of running ones: all, or the rivals of `beside`."""
        undecided = []
        own = set(map(Entry.of, beside))
        partitions = {entry.partition for entry in own}
        for entry in self._entries(f"{self.folder}pending/"):
            if own and (entry in own or entry.partition not in partitions):
                continue
            # Its own task may settle it at any moment, and a reader may lack the right to write.
            with suppress(MissingObjectError, StoreRefusedError):
                (result,) = self._read([f"{self.folder}pending/{entry.name}"])
                verdict = self.has(entry) or self.task_states.succeeded(result.producer)
                if verdict is None:
                    undecided.append(result)
                else:
                    (self.commit if verdict else self.abort)(result)
        return undecided

    def has(self, entry: Entry) -> bool:
        return self.objects.stat(self._history_key(entry)) is not None

    def results(self, expected: int = 1) -> Iterator[Artifact]:
        """Every result, by rank. A remote store is asked at once for as many as the caller expects to take."""
        self.pending()
        entries = self._entries(f"{self.folder}history/")
        if expected > 1 and not self.objects.is_local:
            return self._read_ahead(entries_by_result(entries), expected)
        return self._results(entries)

    def newest(self) -> Artifact | None:
        """The result of the greatest rank, whatever its partition."""
        return next(self.results(), None)

    def standing(self, partition: Mapping[str, Value]) -> Artifact | None:
        """The result that stands for a partition, or for none the newest. `pending` first settles what a crash left."""
        folder = self._index.folders_of(partition)[0] if partition else f"{self.folder}history/"
        return next(self._results(self._entries(folder)), None)

    def of_run(self, run_id: str) -> list[Artifact]:
        """What the run made last of each partition, in their order."""
        self.pending()
        results = sorted(self._results(self._entries(self._run_folder(run_id))), key=lambda each: each.stored_at)
        last = {partition_hash(result.partition): result for result in results}
        return sorted(last.values(), key=lambda result: partition_order(result.partition))

    def find(self, selector: Selector) -> list[Found]:
        """Each matching partition, with the result that stands."""
        newest = self.newest()
        dimensions = newest.dimensions if newest else []
        if not selector.dimensions <= set(dimensions):
            # The Dataset's dimensions have changed. Those it had before can still be asked for by name.
            dimensions = self._index.shape_with(selector.dimensions)
        if not dimensions:
            return [({}, newest)] if newest and not selector.dimensions else []
        partitions = self._index.candidates(dimensions, selector)
        if not selector.last:
            return self._standing_of_each(partitions, selector)
        for _, same_value in groupby(partitions, key=lambda partition: partition.value):
            if found := self._standing_of_each(same_value, selector):
                return selector.narrow_to_last(found)
        return []

    def select(self, selector: Selector) -> list[Artifact]:
        """The result that stands for each matching partition, in their order. Finding none is an error."""
        if results := results_in(self.find(selector)):
            return results
        raise self.lack_of(selector)

    def lack_of(self, selector: Selector) -> BarcaError:
        if not (newest := self.newest()):
            return self.directory.unknown(self.dataset)
        its = newest.stands_for
        has = f"Its newest partition is {partition_id(its[-1])}" if its else "It is not partitioned"
        return BarcaError(
            f"The Dataset {self.dataset!r} has no result for {selector}. {has}. "
            "Produce that partition first, or wait for it with a BarcaDatasetSensor."
        )

    def result_of(self, entries: Sequence[Entry], fetched: Mapping[str, bytes] | None = None) -> Artifact | None:
        """The result that one item of `entries_by_result` makes, unless `gc` has begun on it."""
        with suppress(MissingObjectError):
            return self._whole(self._read([self._history_key(entry) for entry in entries], fetched))
        return None

    def thinned_key(self, producer: Producer) -> str:
        """The mark of a run that has lost some of its partitions to `gc`."""
        return f"{self.folder}remnants/{task_run_hash(producer)}"

    def recorded(self, artifact: Artifact) -> Artifact | None:
        """The catalog's own record of what a reference claims, if it has one for that file."""
        for key in (self._pending_key(artifact), self._history_key(Entry.of(artifact))):
            with suppress(MissingObjectError):
                return next((own for own in self._read([key]) if own.key == artifact.key), None)
        return None

    def _standing_of_each(self, partitions: Iterable[Listed], selector: Selector) -> list[Found]:
        """Reads the records of all partitions together, because a remote store answers them in parallel."""
        found = []
        candidates = [(partition.hash, entries_by_result(partition.entries)) for partition in partitions]
        while heads := [(hashed, rest, head) for hashed, rest in candidates if (head := next(rest, None))]:
            entries = list({entry for *_, head in heads for entry in head})  # A merged result heads several.
            records = dict(zip(entries, self._read([self._history_key(entry) for entry in entries]), strict=True))
            matching: dict[str, Partition] = {
                partition_hash(partition) if record.covers else entry.partition: partition
                for entry, record in records.items()
                for partition in filter(selector.matches, record.stands_for)
            }
            candidates = []
            for hashed, rest, head in heads:
                if not (result := self._whole([records[entry] for entry in head])):
                    candidates.append((hashed, rest))
                elif hashed in matching:
                    found.append((matching[hashed], result))
        return found

    def _whole(self, records: list[Artifact]) -> Artifact | None:
        if self._is_hidden(records[0]):
            return None
        return self.format1.whole(records) if records[0].format1 else records[0]

    def _results(self, entries: Iterable[Entry]) -> Iterator[Artifact]:
        return filter(None, map(self.result_of, entries_by_result(entries)))

    def _trim(self, partition: Mapping[str, Value]) -> None:
        """
        Keep a partition's index short.

        Two results stay, so that a listing that races a commit still sees one. So does the best of another run, which
        is what a run reads once it is cleared.
        """
        folders = self._index.folders_of(partition)
        results = list(entries_by_result(self._entries(folders[0])))
        if len(results) <= _MOST_INDEXED:
            return
        runs = ((at, result.producer.run_id) for at, each in enumerate(results) if (result := self.result_of(each)))
        if len(best := list(islice(runs, 2))) == 2:
            other = next((at for at, run_id in chain(best, runs) if run_id != best[0][1]), None)
            old = [entry.name for at, each in enumerate(results) if best[1][0] < at != other for entry in each]
            self.objects.delete(folder + name for folder in reversed(folders) for name in old)

    def _read_ahead(self, listed: Iterator[list[Entry]], count: int) -> Iterator[Artifact]:
        """Records are fetched early but parsed in turn, so a damaged one fails only a caller that gets that far."""
        while batch := list(islice(listed, count := min(count, _MOST_READ_AHEAD))):
            keys = [self._history_key(entry) for entries in batch for entry in entries]
            fetched = None
            with suppress(MissingObjectError):  # `gc` took one since the listing. Each result then reads its own.
                fetched = dict(zip(keys, self.objects.get_many(keys), strict=True))
            yield from filter(None, (self.result_of(entries, fetched) for entries in batch))
            count *= 2  # The caller is passing over some, and may have far to go.

    def _read(self, keys: Sequence[str], fetched: Mapping[str, bytes] | None = None) -> list[Artifact]:
        records = zip(keys, [fetched[key] for key in keys] if fetched else self.objects.get_many(keys), strict=True)
        return [Artifact.parse(record, self.store, self.objects.locate(key)) for key, record in records]

    def _entries(self, folder: str) -> Iterator[Entry]:
        return entries_of(self.objects.keys(folder))

    def _pointers_to(self, result: Artifact) -> list[str]:
        indexed = (folder for partition in result.stands_for for folder in self._index.folders_of(partition))
        name = Entry.of(result).name
        return [folder + name for folder in (self._run_folder(result.producer.run_id), *indexed)]

    def _pending_key(self, result: Artifact) -> str:
        return f"{self.folder}pending/{Entry.of(result).name}"

    def _retracted_key(self, entry: Entry) -> str:
        return f"{self.folder}retracted/{entry.name}"

    def _history_key(self, entry: Entry) -> str:
        return f"{self.folder}history/{entry.history_path}"

    def _run_folder(self, run_id: str) -> str:
        return f"{self.folder}runs/{slug(run_id)}/"


def results_in(found: Sequence[Found]) -> list[Artifact]:
    """The results that hold these partitions and nothing else, in their order."""
    format1.check_usable(found)
    in_order = sorted(found, key=lambda each: partition_order(each[0]))
    # A merged result of format 1 is found for each partition that it covers.
    return list({(each.key, each.stored_at, partition_id(each.partition)): each for _, each in in_order}.values())
