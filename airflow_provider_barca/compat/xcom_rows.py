"""XCom rows: Airflow's own encoding where that will do, and references to the store where it will not."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from airflow_provider_barca import settings
from airflow_provider_barca.compat.internals import common_io_value
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import table_type
from airflow_provider_barca.store.artifact import Artifact, Label
from airflow_provider_barca.store.batch import Batch, PerPartition
from airflow_provider_barca.store.delivery import Delivery
from airflow_provider_barca.store.partitions import Partition
from airflow_provider_barca.store.records import FORMAT_VERSION, parse_record
from airflow_provider_barca.store.store import Store
from airflow_provider_barca.utils.nesting import holds, substitute

_TAGS = tuple(f"_barca_{kind}" for kind in ("artifact", "file", "batch", "calls", "nested", "plain"))
ARTIFACT, FILE, BATCH, CALLS, NESTED, PLAIN = _TAGS


OpenStore = Callable[[], Store]
"""Called only if the store is needed, so that small values work without one."""


@dataclass
class _FileRecord:
    file: Delivery


@dataclass
class _BatchRecord:
    items: list[Any]


@dataclass
class _CallsRecord:
    calls: list[tuple[Partition, Any]]


@dataclass
class _NestedRecord:
    value: Any
    """A row in which placeholders stand for what is stored apart."""
    stored: dict[str, Any]


@dataclass
class _PlainRecord:
    value: Any


class _TooDeepError(BarcaError, RecursionError):
    """It is a RecursionError too, because that is what Airflow's own backend raises."""


def encode_row(value: Any, label: Label, open_store: OpenStore) -> Any:
    """Encode `value` as its XCom row. Tables, and whatever is too large, go to the store under `label`."""
    try:
        row = row_of(value, lambda table: open_store().save(table, label))
        if isinstance(value, Artifact) or table_type(value) or _fits(row):
            return row
        return artifact_row(open_store().save_row(row, label))
    except RecursionError:
        raise _TooDeepError(
            f"What {label.producer} pushed contains itself, or is nested too deep for Airflow to encode within "
            f"Python's {sys.getrecursionlimit():,} levels of calls. Push a flatter value."
        ) from None


def row_of(value: Any, save: Callable[[Any], Artifact]) -> Any:
    """Encode `value` as a row, however large."""
    from airflow.sdk.serde import serialize

    if table_type(value):
        value = save(value)
    if isinstance(value, Artifact):
        return artifact_row(value)
    if isinstance(value, Delivery):
        return _tagged(FILE, file=dict(vars(value)))  # `asdict` would copy every value, for each of many files.
    if isinstance(value, Batch):
        return _tagged(BATCH, items=[row_of(item, save) for item in value])
    if isinstance(value, PerPartition):
        return _tagged(CALLS, calls=[[partition, row_of(item, save)] for partition, item in value.calls])
    if holds(value, _is_stored_apart):
        stored: dict[str, Any] = {}
        prefix = os.urandom(8).hex()

        def placeholder(item: Any) -> str:
            name = f"{prefix}-{len(stored)}"
            stored[name] = row_of(item, save)
            return name

        return _tagged(NESTED, value=serialize(substitute(value, _is_stored_apart, placeholder)), stored=stored)
    encoded = serialize(value)
    return _tagged(PLAIN, value=encoded) if _tag_of(encoded) or _may_be_common_io(encoded) else encoded


def artifact_row(artifact: Artifact) -> dict[str, Any]:
    reference = artifact.reference()
    if artifact.small_json is not None and _fits(shown := json.loads(artifact.small_json)):
        reference["value"] = shown  # For the UI alone: a database may reorder keys and rewrite numbers.
    return {ARTIFACT: reference}


def decode_row(row: Any, open_store: OpenStore) -> Any:
    """Decode a row, leaving each artifact and delivery in it unread."""
    from airflow.sdk.serde import deserialize

    tag = _tag_of(row)
    if tag is None:
        return _from_common_io(row) if _may_be_common_io(row) else deserialize(row)
    record = row[tag]
    where = "An XCom row"
    if tag == ARTIFACT:
        artifact = Artifact.parse(record, open_store(), where)
        return artifact.store.unpack(artifact) if artifact.holds_row and not artifact.dataset else artifact
    if tag == FILE:
        return parse_record(record, _FileRecord, where).file
    if tag == BATCH:
        return Batch.of(decode_row(item, open_store) for item in parse_record(record, _BatchRecord, where).items)
    if tag == CALLS:
        calls = PerPartition(parse_record(record, _CallsRecord, where).calls)
        return calls.map(lambda item: decode_row(item, open_store))
    if tag == NESTED:
        nested = parse_record(record, _NestedRecord, where)
        return substitute(
            deserialize(nested.value),
            lambda item: isinstance(item, str) and item in nested.stored,
            lambda placeholder: decode_row(nested.stored[placeholder], open_store),
        )
    return deserialize(parse_record(record, _PlainRecord, where).value)


def _tagged(tag: str, **fields: Any) -> dict[str, Any]:
    return {tag: {"version": FORMAT_VERSION, **fields}}


def _tag_of(row: Any) -> str | None:
    if isinstance(row, dict) and len(row) == 1:
        ((tag, record),) = row.items()
        if tag in _TAGS and isinstance(record, dict) and "version" in record:
            return tag
    return None


def _is_stored_apart(value: Any) -> bool:
    return isinstance(value, Artifact | Delivery | Batch | PerPartition) or table_type(value) is not None


def _fits(row: Any) -> bool:
    """Tell whether the row is small, and passes unchanged through Airflow's messages and any of its databases."""
    try:
        text = json.dumps(row, allow_nan=False, ensure_ascii=False, separators=(",", ":"), default=str)
        if len(text.encode()) > settings.inline_max_bytes() or "\\u0000" in text:  # Postgres refuses NUL in JSON.
            return False
        # Only to see each integer: `to_bytes` overflows for one that is past 64 bits.
        json.loads(text, parse_int=lambda digits: int(digits).to_bytes(8, signed=digits[0] == "-"))
    except (ValueError, OverflowError):  # NaN, an infinity, a lone surrogate, or such an integer
        return False
    return True


def _may_be_common_io(row: Any) -> bool:
    """Tell whether the row is a URL under the common-io backend's path, without importing that provider."""
    if not (isinstance(row, str) and "://" in row and (base := settings.common_io_path())):
        return False
    return base.rpartition("@")[2].rpartition("://")[2].rstrip("/") in row


def _from_common_io(row: str) -> Any:
    is_its_path, value = common_io_value(row)
    if is_its_path and value == row:
        raise BarcaError(f"The common-io backend stored an XCom at {row}, which is missing or damaged. Clear its task.")
    return value if is_its_path else row
