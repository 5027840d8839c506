"""The small records of sinks, sensors, watchers and `gc` itself that can no longer change what anyone does."""

from __future__ import annotations

import socket
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from airflow_provider_barca.catalog.entries import task_run_hash
from airflow_provider_barca.compat.database.assets import asset_names
from airflow_provider_barca.compat.database.events import event_extras
from airflow_provider_barca.datasets.producer_runs import PRODUCER_RUNS_FOLDER, ProducerRun
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.gc.activity import mapped_task_runs
from airflow_provider_barca.gc.inventory import Shelf, dataset_folders, read_all
from airflow_provider_barca.sinks.destination import Destination
from airflow_provider_barca.sinks.records import SINKS_FOLDER, HiveLayout, Written, lock_folder, record_key
from airflow_provider_barca.storage.locks import LOCK, lock
from airflow_provider_barca.storage.object_store import ObjectInfo, ObjectStore
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.records import parse_record
from airflow_provider_barca.store.removals import REMOVALS_FOLDER, runs_in
from airflow_provider_barca.watchers.claims import CLAIMS, first_number
from airflow_provider_barca.watchers.ledger import LEDGERS, Ledger, event_id

REMOVALS_KEPT_SECONDS = 365 * 86400


def of_deleted_runs(objects: ObjectStore, runs: Collection[tuple[str, str]], before: float) -> Iterator[ObjectInfo]:
    """Yield the producer run records of runs that Airflow no longer has, which sensors pass over."""
    old = (info for info in objects.scan(PRODUCER_RUNS_FOLDER) if info.modified < before)
    for info, content in read_all(objects, old):
        with suppress(BarcaError):  # It is not barca's.
            if (info.key.split("/")[2], slug(parse_record(content, ProducerRun, info.key).run_id)) not in runs:
                yield info


def of_forgotten_maps(objects: ObjectStore, shelves: Iterable[Shelf], before: float) -> list[ObjectInfo]:
    """List the marks of each mapped task's run that has no result left, and that no clear can bring back."""
    recorded = {task_run_hash(record.producer) for shelf in shelves for record in shelf.records}
    marks = [
        (info, task_run)
        for _, folder in dataset_folders(objects)
        for section in (f"{folder}remnants/", f"{folder}sealed/", f"{folder}skipped/")
        for info in objects.scan(section)
        if info.modified < before and (task_run := info.key.removeprefix(section).partition("-")[0]) not in recorded
    ]
    known = mapped_task_runs() if marks else set()
    return [info for info, task_run in marks if task_run not in known]


def of_old_removals(objects: ObjectStore, runs: Collection[tuple[str, str]]) -> Iterator[ObjectInfo]:
    """Yield the old records of removals. Each outlasts its runs, since a later one may have hit their cache."""
    known = {run for _, run in runs}
    before = time.time() - REMOVALS_KEPT_SECONDS
    for info, content in read_all(objects, (info for info in objects.scan(REMOVALS_FOLDER) if info.modified < before)):
        with suppress(BarcaError):
            if known.isdisjoint(runs_in(content, info.key)):
                yield info


def of_watchers(objects: ObjectStore, before: float) -> Iterator[ObjectInfo]:
    """Yield the pages that a volume repeats, and the claims of replaced versions that no event can bring again."""
    assets = {slug(name): name for name in asset_names()}
    for asset in filter(None, map(assets.get, objects.folders(LEDGERS))):
        ledger = Ledger(objects, asset)
        yield from ledger.repeated_pages(before)
        if claims := [info for info in objects.scan(f"{ledger.folder}{CLAIMS}/") if info.modified < before]:
            spent = _spent_ids(ledger)
            yield from (claim for claim in claims if claim.key.rpartition("/")[2].removesuffix(".json") in spent)


def _spent_ids(ledger: Ledger) -> set[str]:
    # The ledger first: what it has announced is in the database by the time that is read.
    announced = ledger.announced()
    entries = list(ledger.entries())
    current = set({entry.subject: entry.number for entry in entries if entry.state and entry.payload}.values())
    spent = {entry.id for entry in entries if first_number(entry.id) not in current}
    spent -= {entry.id for entry in entries if entry.number > announced}
    return spent.difference(map(event_id, event_extras(ledger.asset)))


def of_removed_exports(objects: ObjectStore, before: float) -> list[ObjectInfo]:
    """List the sink records whose files are all gone. A folder that this host may not see proves nothing."""
    listed = {info.key: info for info in objects.scan(SINKS_FOLDER)}
    old = {key: info for key, info in listed.items() if info.modified < before}
    gone = []
    seen_roots = set()
    for info, content in read_all(objects, (info for key, info in old.items() if key.endswith("/written.json"))):
        with suppress(BarcaError):  # What cannot be looked at stays.
            written = parse_record(content, Written, info.key)
            if written.root and written.files:
                exports = open_object_store(written.root)
                if not (found := next(filter(None, map(exports.stat, written.files)), None)):
                    hosts = {writer.producer.host for writer in written.writers.values()}
                    gone.append((info, written.root, not exports.is_local or hosts == {socket.gethostname()}))
                elif found.version == written.files[found.key]:
                    seen_roots.add(written.root)
    roots = {info: root for info, root, is_in_sight in gone if is_in_sight or root in seen_roots}
    records = list(roots)
    for destination in map(Destination, set(roots.values())):
        with suppress(BarcaError):
            if (layout := old.get(record_key(destination.identity(""), HiveLayout))) and not any(destination.keys()):
                records.append(layout)
    # A sink that failed may have left nothing but its lock.
    recorded = {lock_folder(key) for key in listed if key.endswith(".json")}
    return records + [info for key, info in old.items() if "/turn/" in key and lock_folder(key) not in recorded]


def forget_export(objects: ObjectStore, record: ObjectInfo) -> bool:
    """Delete a sink's record, unless the sink has written there since the record was listed."""
    with lock(objects, folder := lock_folder(record.key)):
        now = objects.stat(record.key)
        # On S3 the same bytes have the same version, and only a listing's times have fractions of a second.
        if now and (now.version != record.version or now.modified > record.modified + 1):
            return False
        objects.delete({record.key, folder + LOCK})
        return True
