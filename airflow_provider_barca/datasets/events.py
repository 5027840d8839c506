"""The `extra` of a Dataset's event."""

from __future__ import annotations

from typing import Any

from airflow_provider_barca.compat.internals import last_event_extra
from airflow_provider_barca.compat.xcom_rows import ARTIFACT
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import LISTS_PARTS, Artifact, ArtifactStore
from airflow_provider_barca.store.names import short_hash
from airflow_provider_barca.store.partitions import partition_id
from airflow_provider_barca.utils.nesting import substitute

_LONGEST_ID = 1000


def event_extra(result: Artifact) -> dict[str, Any]:
    """It holds no data values."""
    reference = result.reference()
    return {
        ARTIFACT: reference,
        **{name: reference[name] for name in ("rows", "schema", "partition")},
        **_place(result),
        **{name: reference["producer"][name] for name in ("dag_id", "task_id", "run_id", "map_index")},
    }


def event_artifact(extra: dict[str, Any], store: ArtifactStore) -> Artifact | None:
    """None for an event that barca did not emit, such as one made by hand in the UI."""
    return Artifact.parse(extra[ARTIFACT], store, "An event's reference") if ARTIFACT in extra else None


def repeats_last_event(result: Artifact) -> bool:
    """Airflow's record decides, not the catalog: a result that was stored but never emitted must not hide the next."""
    extra = last_event_extra(result.dataset or "", _place(result))
    try:
        last = event_artifact(extra, result.store)
        return last is not None and last.parts == 1 and _content(last) == _content(result)
    except BarcaError:
        return False  # When the last one cannot be read, consumers are better off with a new event.


def _place(result: Artifact) -> dict[str, str]:
    """Flat text, which is all that Airflow can filter events on."""
    text = partition_id(result.partition) or "none"
    return {"partition_id": text if len(text) <= _LONGEST_ID else short_hash(text)}


def _content(artifact: Artifact) -> Any:
    if artifact.returned == LISTS_PARTS:
        return list(map(_content, artifact.read_parts()))
    if artifact.holds_row:
        return substitute(artifact.store.unpack(artifact), lambda item: isinstance(item, Artifact), _content)
    return artifact.format, artifact.digest, artifact.schema, artifact.details.get("name")
