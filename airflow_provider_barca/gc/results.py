"""Which of a Dataset's records must stay, and which go with the files that do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from airflow_provider_barca.catalog.catalog import Catalog
from airflow_provider_barca.catalog.entries import Entry, entries_of
from airflow_provider_barca.catalog.format1 import entries_by_result
from airflow_provider_barca.gc.inventory import Record, Shelf
from airflow_provider_barca.storage.object_store import ObjectInfo, ObjectStore


def current(shelf: Shelf, catalog: Catalog, is_settled: Callable[[Record], bool]) -> Iterator[Record]:
    """
    Find each partition's records, down to the best result that is whole and settled.

    What outranks that is still being made, or came while a task was looking.
    """
    for records in _grouped(shelf.history, lambda record: record.partitions):
        by_entry = {record.entry: record for record in records}
        for entries in entries_by_result(by_entry):
            yield from (by_entry[entry] for entry in entries)
            is_whole = entries[0].map_index < 0 or catalog.result_of(entries)
            if is_whole and all(is_settled(by_entry[entry]) for entry in entries):
                break


def results(history: Iterable[Record]) -> Iterator[tuple[list[Record], list[Record]]]:
    """Group records by result. Format 1 has one for each map index, and for each attempt that was replaced."""
    for records in _grouped(history, lambda record: [_result_id(record.entry)]):
        last: dict[int, Record] = {}
        for record in records:
            last.setdefault(record.entry.map_index, record)
        yield list(last.values()), [record for record in records if last[record.entry.map_index] is not record]


def _result_id(entry: Entry) -> str:
    return entry.name if entry.map_index < 0 else entry.tiebreak + entry.partition


def pointers_to(entries: Collection[Entry], shelf: Shelf, objects: ObjectStore) -> Iterator[ObjectInfo]:
    """Find the objects that list these entries: the indexes by run and by partition, and the log of changes."""
    for index in ("runs/", "partitions/"):
        for key in objects.keys(shelf.folder + index):
            if any(entry in entries for entry in entries_of([key])):
                yield ObjectInfo(key, 0, 0, "")
    for info in objects.scan(f"{shelf.folder}changes/"):
        if any(entry in entries for entry in entries_of([info.key.rpartition("_")[2]])):
            yield info


def unused_marks(removed: Collection[Entry], shelf: Shelf, objects: ObjectStore) -> Iterator[ObjectInfo]:
    remaining = {record.entry.tiebreak for record in shelf.records if record.entry not in removed}
    gone = {entry.tiebreak for entry in removed if entry.map_index >= 0} - remaining
    for folder in (f"{shelf.folder}sealed/", f"{shelf.folder}skipped/") if gone else ():
        for key in objects.keys(folder):
            if key.removeprefix(folder).partition("-")[0] in gone:
                yield ObjectInfo(key, 0, 0, "")


def _grouped(records: Iterable[Record], names: Callable[[Record], Iterable[str]]) -> Iterable[list[Record]]:
    """Group records by each of their names, in the order of rank."""
    groups = defaultdict(list)
    for record in records:
        for name in names(record):
            groups[name].append(record)
    return groups.values()
