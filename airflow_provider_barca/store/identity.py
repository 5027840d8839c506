"""A store's random identity. A path cannot tell whether two hosts share a store: each may have its own folder there."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass

from airflow_provider_barca.errors import BarcaError, MissingObjectError, StoreRefusedError
from airflow_provider_barca.storage.object_store import ObjectStore
from airflow_provider_barca.store.records import encode_record, load_record

IDENTITY_KEY = "identity.json"


@dataclass
class _Identity:
    id: str


def store_id(objects: ObjectStore) -> str:
    """The first caller creates it. It is empty if the store has none and this caller may not write."""
    if found := existing_store_id(objects):
        return found
    with suppress(StoreRefusedError):
        objects.create(IDENTITY_KEY, encode_record(_Identity(os.urandom(16).hex())))
    return existing_store_id(objects)


def existing_store_id(objects: ObjectStore) -> str:
    try:
        return load_record(objects, IDENTITY_KEY, _Identity).id
    except MissingObjectError:
        return ""


def check_shared(objects: ObjectStore, other_id: str | None, who: str) -> None:
    """Fail unless this is the store in which `who` found `other_id`. No id proves nothing. It writes nothing."""
    if other_id and other_id != existing_store_id(objects):
        raise BarcaError(
            f"{who} uses another store than the one at {objects.locate('')}. Every part of Airflow must "
            "share the store: set [barca] store to the same folder or S3 URL everywhere, and mount a folder on each "
            "host and in each container."
        )
