"""Reading the versioned JSON records that barca keeps."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.storage.object_store import ObjectStore

FORMAT_VERSION = 2

T = TypeVar("T")


def encode_record(record: Any) -> bytes:
    return msgspec.json.encode({"version": FORMAT_VERSION, **msgspec.to_builtins(record)})


def parse_record(record: Any, kind: type[T], where: str) -> T:
    """`record`, as JSON bytes or already decoded, checked against the dataclass `kind`."""
    try:
        fields = msgspec.json.decode(record) if isinstance(record, bytes) else record
        version = fields.get("version") if isinstance(fields, dict) else None
        _refuse_later(version, where)
        if type(version) is not int or version < 1:
            raise ValueError("it has no format version")
        return msgspec.convert(fields, kind)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise BarcaError(f"{where} is damaged: {error}. Clear the task that wrote it, to write it again.") from error


def load_record(objects: ObjectStore, key: str, kind: type[T]) -> T:
    return parse_record(objects.get(key), kind, objects.locate(key))


def load_records(objects: ObjectStore, keys: Sequence[str], kind: type[T]) -> list[T]:
    """`load_record` for each key. A remote store answers them in parallel."""
    records = zip(keys, objects.get_many(keys), strict=True)
    return [parse_record(record, kind, objects.locate(key)) for key, record in records]


def check_version(record: bytes, where: str) -> None:
    """For a reader that can use even a damaged record, but not one of a later release."""
    with suppress(RecursionError, ValueError, msgspec.MsgspecError):
        _refuse_later(msgspec.json.decode(record, type=dict).get("version"), where)


def _refuse_later(version: Any, where: str) -> None:
    if type(version) is int and version > FORMAT_VERSION:
        raise BarcaError(
            f"{where} has format version {version}, and this release reads up to version {FORMAT_VERSION}. "
            "Upgrade airflow-provider-barca."
        )
