"""The `extra` of a Dataset's event."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.internals import last_event_extra
from airflow_provider_barca.nesting import substitute
from airflow_provider_barca.rows import ARTIFACT
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.catalog import Catalog
from airflow_provider_barca.store.partitions import partition_id
from airflow_provider_barca.store.store import Store

SUPERSEDED = "superseded"
"""The key that lists those partitions of a merged result which had a newer result already."""


def event_extra(artifact: Artifact, superseded: Collection[str] = ()) -> dict[str, Any]:
    """It holds no data values."""
    reference = artifact.reference()
    return {
        ARTIFACT: reference,
        **{name: reference[name] for name in ("rows", "schema", "partition")},
        **_place(artifact),
        **{name: reference["producer"][name] for name in ("dag_id", "task_id", "run_id", "map_index")},
        **({SUPERSEDED: list(superseded)} if superseded else {}),
    }


def event_artifact(extra: dict[str, Any], store: Store) -> Artifact | None:
    """None for an event that barca did not emit, such as one made by hand in the UI."""
    return Artifact.parse(extra[ARTIFACT], store, "An event's reference") if ARTIFACT in extra else None


def repeats_last_event(artifact: Artifact, catalog: Catalog) -> bool:
    """Airflow's record decides, not the catalog: a result that was stored but never emitted must not hide the next."""
    # Consumers have a merged result in place of the partitions' own, so its coming and its going are both changes.
    replaced = catalog.of_partition(artifact.partition) if artifact.partition else []
    if any(each.covers for each in [artifact, *replaced]):
        return False
    extra = last_event_extra(artifact.dataset or "", _place(artifact))
    try:
        last = event_artifact(extra, artifact.store)
        return last is not None and _content(last) == _content(artifact)
    except BarcaError:
        return False  # When the last one cannot be read, consumers are better off with a new event.


def _place(artifact: Artifact) -> dict[str, str]:
    """Flat text, which is all that Airflow can filter events on."""
    part = str(artifact.producer.map_index) if artifact.parts > 1 else "whole"
    return {"partition_id": partition_id(artifact.partition) or "none", "part": part}


def _content(artifact: Artifact) -> Any:
    if artifact.holds_row:
        return substitute(artifact.store.unpack(artifact), lambda item: isinstance(item, Artifact), _content)
    return artifact.format, artifact.digest, artifact.schema, artifact.details.get("name")
