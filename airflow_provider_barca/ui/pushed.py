"""The artifacts in a task instance's XCom rows. No row is deserialized, and none is taken at its word."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from airflow_provider_barca.compat.database.xcoms import task_xcoms
from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.compat.xcom_rows import ARTIFACT
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import LISTS_PARTS, Artifact, parts_of, run_folder
from airflow_provider_barca.store.store import Store
from airflow_provider_barca.utils.nesting import find

_MAX_ITEMS = 100
_MAX_ROWS = 1000
_MAX_ROW_BYTES = 4 << 20


class Item(NamedTuple):
    name: str
    artifact: Artifact
    is_vouched_for: bool = True
    """Whoever may edit one Dag's XComs could write a reference to another Dag's file there."""


def pushed_by(dag_id: str, run_id: str, task_id: str, map_index: int | None, store: Store) -> list[Item]:
    """List the artifacts that a task instance pushed, or with no `map_index` those of all the task's instances."""
    found: dict[str, tuple[str, Artifact]] = {}
    for key, index, row in task_xcoms(dag_id, run_id, task_id, map_index, _MAX_ROWS):
        for artifact in _artifacts_in(row, store):
            # With several outputs, the return value only repeats them.
            found.setdefault(artifact.key, (key if index in (-1, map_index) else f"{key} [{index}]", artifact))
    own_folder = run_folder(f"{dag_id}.{task_id}", run_id)
    items = []
    for name, claimed in islice(found.values(), _MAX_ITEMS):
        recorded = _recorded(claimed)
        items += with_members(Item(name, recorded or claimed, bool(recorded) or claimed.key.startswith(own_folder)))
    return items


def _recorded(claimed: Artifact) -> Artifact | None:
    if not claimed.dataset:
        return None
    catalog = open_catalog(claimed.dataset, claimed.store)
    if recorded := catalog.recorded(claimed):
        return recorded
    # Parts, and the values of `multiple_outputs`, are in the catalog only through the artifact that lists them.
    parts = (part for part in parts_of(catalog.of_run(claimed.producer.run_id)) if part.producer == claimed.producer)
    members = (member.artifact for part in parts for member in [Item("", part), *with_members(Item("", part))])
    return next((member for member in members if member.key == claimed.key), None)


def with_members(item: Item) -> list[Item]:
    """Replace a stored row with the artifacts that it lists."""
    holder = item.artifact
    if (
        (holder.holds_row or holder.returned == LISTS_PARTS)
        and item.is_vouched_for
        and holder.size_bytes <= _MAX_ROW_BYTES
    ):
        with suppress(BarcaError, ValueError):
            row = json.loads(holder.store.load_bytes(holder))
            members = list(_artifacts_in(row, holder.store))[:_MAX_ITEMS]
            return [Item(f"{item.name or 'value'} {n}", member) for n, member in enumerate(members, 1)] or [item]
    return [item]


def _artifacts_in(row: Any, store: Store) -> Iterator[Artifact]:
    for tagged in find(row, lambda item: isinstance(item, dict) and ARTIFACT in item):
        with suppress(BarcaError):  # A user's own dict may look like a reference.
            yield Artifact.parse(tagged[ARTIFACT], store)
