"""The small records of sinks, sensors and watchers that can no longer change what anyone does."""

from __future__ import annotations

import socket
from collections.abc import Collection, Iterator
from contextlib import suppress

from airflow.models.asset import AssetModel
from sqlalchemy import select

from airflow_provider_barca.cleanup.inventory import read_all
from airflow_provider_barca.datasets.consumers import database, events_of
from airflow_provider_barca.datasets.makers import MAKERS_FOLDER, Maker
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.locations import open_objects
from airflow_provider_barca.sinks.ledger import SINKS_FOLDER, Layout, Written
from airflow_provider_barca.sinks.turns import LOCK, turn
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.objects import ObjectInfo, Objects
from airflow_provider_barca.store.records import parse_record
from airflow_provider_barca.watchers.claims import CLAIMS, first_number
from airflow_provider_barca.watchers.ledger import LEDGERS, Ledger, event_id


def of_deleted_runs(objects: Objects, runs: Collection[tuple[str, str]], before: float) -> Iterator[ObjectInfo]:
    """A sensor passes over the note of a run that Airflow no longer has."""
    old = (info for info in objects.scan(MAKERS_FOLDER) if info.modified < before)
    for info, content in read_all(objects, old):
        with suppress(BarcaError):  # It is not barca's.
            if (info.key.split("/")[2], slug(parse_record(content, Maker, info.key).run_id)) not in runs:
                yield info


def of_watchers(objects: Objects, before: float) -> Iterator[ObjectInfo]:
    """The pages that a volume repeats, and the claims of replaced versions that no event can bring again."""
    with database() as session:
        assets = {slug(name): name for name in session.scalars(select(AssetModel.name))}
    for asset in filter(None, map(assets.get, objects.folders(LEDGERS))):
        ledger = Ledger(objects, asset)
        yield from ledger.repeated_pages(before)
        if claims := [info for info in objects.scan(f"{ledger.folder}{CLAIMS}/") if info.modified < before]:
            spent = _spent_ids(ledger)
            yield from (claim for claim in claims if claim.key.rpartition("/")[2].removesuffix(".json") in spent)


def _spent_ids(ledger: Ledger) -> set[str]:
    # The ledger first: what it has announced is in the database by the time that is read.
    announced, entries = ledger.announced(), list(ledger.entries())
    current = set({entry.subject: entry.number for entry in entries if entry.state and entry.payload}.values())
    spent = {entry.id for entry in entries if first_number(entry.id) not in current}
    spent -= {entry.id for entry in entries if entry.number > announced}
    with database() as session:
        return spent.difference(map(event_id, session.scalars(events_of(ledger.asset))))


def of_removed_exports(objects: Objects, before: float) -> Iterator[ObjectInfo]:
    """What a sink recorded of files that are all gone. A folder that this host may not see proves nothing."""
    old = (info for info in objects.scan(SINKS_FOLDER) if info.modified < before and info.key.endswith("/written.json"))
    gone, seen_roots = [], set()
    for info, content in read_all(objects, old):
        with suppress(BarcaError):  # What cannot be looked at stays.
            written = parse_record(content, Written, info.key)
            if written.root and written.files:
                exports = open_objects(written.root)
                if not (found := next(filter(None, map(exports.stat, written.files)), None)):
                    hosts = {writer.producer.host for writer in written.writers.values()}
                    gone.append((info, written.root, not exports.is_local or hosts == {socket.gethostname()}))
                elif found.version == written.files[found.key]:
                    seen_roots.add(written.root)
    return (info for info, root, is_in_sight in gone if is_in_sight or root in seen_roots)


def forget_export(objects: Objects, record: ObjectInfo) -> bool:
    """Unless a sink has written there since the record was listed."""
    folder = record.key.removesuffix("written.json")
    with turn(objects, f"{folder}turn/"):
        now = objects.stat(record.key)
        if now and now.version != record.version:
            return False
        # A dataset with dimensions has a record for each of their values, and its layout serves them all.
        layout = f"{folder}layout.json"
        is_alone = objects.stat(layout) and not parse_record(objects.get(layout), Layout, layout).dimensions
        objects.delete([*([layout] if is_alone else []), record.key, f"{folder}turn/{LOCK}"])
        return True
