"""Hit or miss, and why."""

from __future__ import annotations

import datetime as dt

from airflow_provider_barca.cache.options import Cache
from airflow_provider_barca.cache.pickles import code_named_by
from airflow_provider_barca.cache.records import LastKey, TaskRecords
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.integrity import check_size
from airflow_provider_barca.store.store import Store
from airflow_provider_barca.utils.nesting import find

_NAMED_IN_THE_LOG = 8


class Miss(Exception):
    """The step has to run. The message says why."""


def look_up(
    parts: dict[str, str], cache: Cache, records: TaskRecords, store: Store, module: str
) -> dict[str | None, Artifact]:
    """The artifacts that an earlier attempt computed for these parts. They are checked, but not read."""
    result = records.result(parts)
    if result is None:
        raise Miss(_what_changed(records.last_key(), parts))
    try:
        artifacts = result.artifacts(store)
        for artifact in artifacts.values():
            _check_age(artifact, cache)
            members = find(store.unpack(artifact), _is_artifact) if artifact.holds_row else ()
            for each in [artifact, *members]:
                check_size(each)
                if result.module != module and any(name == result.module for name, _ in code_named_by(each)):
                    raise Miss("its result is a pickle of a class in the Dag file, which was in another folder then")
    except BarcaError as error:
        raise Miss(f"its result cannot be used ({str(error).partition('. ')[0]})") from error
    return artifacts


def _is_artifact(value: object) -> bool:
    return isinstance(value, Artifact)


def _check_age(artifact: Artifact, cache: Cache) -> None:
    age = (dt.datetime.now(dt.UTC) - artifact.stored_at).total_seconds()
    if cache.ttl_seconds is not None and age >= cache.ttl_seconds:
        raise Miss(f"its result is {age:,.0f} s old, and the ttl is {cache.ttl_seconds:,g} s")


def _what_changed(last: LastKey | None, parts: dict[str, str]) -> str:
    if last is None:
        return "it has no earlier result"
    changes = [
        *(f"{label} changed" for label in parts if last.parts.get(label, parts[label]) != parts[label]),
        *(f"{label} is new" for label in parts if label not in last.parts),
        *(f"{label} is gone" for label in last.parts if label not in parts),
    ]
    if not changes:
        return "the record of its result was removed"
    more = f", and {len(changes) - _NAMED_IN_THE_LOG} more" if len(changes) > _NAMED_IN_THE_LOG else ""
    return f"{', '.join(changes[:_NAMED_IN_THE_LOG])}{more} (compared with run {last.run_id})"
