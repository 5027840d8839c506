"""Which of a Dataset's records must stay, and which go with the files that do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache

from airflow_provider_barca.cleanup.inventory import Record, Shelf
from airflow_provider_barca.store.catalog import Catalog
from airflow_provider_barca.store.entries import Entry, entries_of, results_of
from airflow_provider_barca.store.objects import ObjectInfo, Objects


def current(shelf: Shelf, catalog: Catalog, is_settled: Callable[[Record], bool]) -> Iterator[Record]:
    """
    In each partition, all down to the newest result that is whole and settled.

    What is newer than that is still being made, may be completed by a clear, or came while a task was looking.
    """
    is_whole = cache(lambda parts: parts[0].map_index < 0 or bool(catalog.result_of(parts)))
    for records in _grouped(shelf.history, lambda record: record.partitions):
        by_entry, passed = {record.entry: record for record in records}, set()
        for parts in results_of(by_entry):
            if is_whole(tuple(parts)) and all(is_settled(by_entry[entry]) for entry in parts):
                yield from (by_entry[entry] for entry in parts)
                break
            passed.add(parts[0].task_run)
        yield from (record for record in records if record.entry.task_run in passed)


def results(history: Iterable[Record]) -> Iterator[tuple[list[Record], list[Record]]]:
    """For each result, the last attempt of each map index, and the attempts that those replaced."""
    for records in _grouped(history, lambda record: [record.entry.task_run + record.entry.partition]):
        last: dict[int, Record] = {}
        for record in records:
            last.setdefault(record.entry.map_index, record)
        yield list(last.values()), [record for record in records if last[record.entry.map_index] is not record]


def pointers_to(entries: Collection[Entry], shelf: Shelf, objects: Objects) -> Iterator[ObjectInfo]:
    """What lists these entries: the indexes by run and by partition, and the log of changes."""
    for index in ("runs/", "partitions/"):
        for key in objects.keys(shelf.folder + index):
            if any(entry in entries for entry in entries_of([key])):
                yield ObjectInfo(key, 0, 0, "")
    for info in objects.scan(f"{shelf.folder}changes/"):
        if any(entry in entries for entry in entries_of([info.key.rpartition("_")[2]])):
            yield info


def unused_seals(removed: Collection[Entry], shelf: Shelf, objects: Objects) -> Iterator[ObjectInfo]:
    remaining = {record.entry.task_run for record in shelf.records if record.entry not in removed}
    gone = {entry.task_run for entry in removed if entry.map_index >= 0} - remaining
    for folder in (f"{shelf.folder}sealed/", f"{shelf.folder}skipped/") if gone else ():
        for key in objects.keys(folder):
            if key.removeprefix(folder).partition("-")[0] in gone:
                yield ObjectInfo(key, 0, 0, "")


def _grouped(records: Iterable[Record], names: Callable[[Record], Iterable[str]]) -> Iterable[list[Record]]:
    """Each group stays newest first."""
    groups = defaultdict(list)
    for record in records:
        for name in names(record):
            groups[name].append(record)
    return groups.values()
