"""Which files `gc` has removed, so that reading one can say so. These notes are read only when a file is missing."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from airflow_provider_barca.storage.object_store import ObjectStore
from airflow_provider_barca.store.records import encode_record, load_records, parse_record

REMOVALS_FOLDER = "gc/v1/removed/"


@dataclass
class _Removal:
    at: dt.datetime
    files: list[str]


def note_removal(objects: ObjectStore, keys: Iterable[str]) -> None:
    now = dt.datetime.now(dt.UTC)
    for folder, its_keys in groupby(sorted(keys), key=_folder):
        names = [key.split("/", 2)[2] for key in its_keys]
        objects.put(f"{folder}{now:%Y%m%d}-{os.urandom(8).hex()}.json", encode_record(_Removal(now, names)))


def removed_at(objects: ObjectStore, key: str) -> dt.datetime | None:
    """When the file `key` was removed; or, given a run's folder, any file in it."""
    notes = [note for note in objects.keys(_folder(key)) if note.endswith(".json")]
    for removal in load_records(objects, notes, _Removal):
        if any(file.startswith(key.split("/", 2)[2]) for file in removal.files):
            return removal.at
    return None


def runs_in(record: bytes, where: str) -> set[str]:
    """The runs whose files a note lists, as their folders are named."""
    return {file.partition("/")[0] for file in parse_record(record, _Removal, where).files}


def _folder(key: str) -> str:
    return f"{REMOVALS_FOLDER}{key.split('/')[1]}/"
