"""A step's inputs in its key: by what they hold, not by which run made them."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct

from airflow_provider_barca.cache.code import Fingerprint
from airflow_provider_barca.cache.pickles import code_named_by
from airflow_provider_barca.cache.records import remembered
from airflow_provider_barca.ingest import is_table_file
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.batch import Batch
from airflow_provider_barca.store.delivery import Delivery
from airflow_provider_barca.store.integrity import digest_of_stream
from airflow_provider_barca.store.reading import is_unread
from airflow_provider_barca.store.store import Store
from airflow_provider_barca.utils.nesting import holds, substitute

_TABLE_LIBRARIES = ("duckdb", "pandas", "polars", "pyarrow")

# These differ between two artifacts of the same bytes. They count only for a step that can see them, and reads them.
_PROVENANCE = (
    *("path", "key", "producer", "stored_at", "published_at", "came_at", "cached_from", "parts", "covers"),
    *("rank", "lineage", "inputs", "code_version"),
)


class _StandIn(Struct):
    """What takes an input's place in the key. It has a class of its own, so that no literal argument can equal it."""

    kind: str
    facts: object


class Inputs:
    """Adds arguments to a fingerprint that already has the step's code."""

    def __init__(self, fingerprint: Fingerprint, store: Store) -> None:
        self._fingerprint = fingerprint
        self._store = store
        self._sees_files = fingerprint.mentions("File")
        sees_references = self._sees_files or fingerprint.mentions("Artifact")
        reads_any = any(map(fingerprint.mentions, ("reference", "getattr", "vars", "asdict")))
        provenance = [name for name in _PROVENANCE if reads_any or fingerprint.mentions(name)]
        self._seen = [*provenance, "dataset", "partition"] if sees_references else []

    def add(self, name: str, argument: Any) -> None:
        kind = "input" if holds(argument, is_unread) else "argument"
        self._fingerprint.add(f"{kind} {name}", self._with_stand_ins(argument))

    def _with_stand_ins(self, value: Any) -> Any:
        return substitute(value, lambda item: is_unread(item) or isinstance(item, Batch), self._stand_in)

    def _stand_in(self, item: Artifact | Delivery | Batch) -> _StandIn:
        if isinstance(item, Batch):
            return _StandIn("batch", self._with_stand_ins(list(item)))
        if isinstance(item, Delivery):
            return _StandIn("delivery", self._delivery(item))
        seen = [getattr(item, name) for name in self._seen]
        if item.holds_row:  # its bytes say where its members are stored
            return _StandIn("row", (self._with_stand_ins(item.store.unpack(item)), seen))
        if item.table_type or item.format == "file":
            self._fingerprint.add_libraries(_TABLE_LIBRARIES)
        for module, name in code_named_by(item):
            self._fingerprint.add_import(f"pickled {module}.{name}", module, name)
        # As text: the encoder notes which objects are one and the same, and here that is mere chance.
        content = repr((item.digest, item.format, item.returned, sorted(item.details.items()), item.columns_to_add))
        return _StandIn("artifact", (content, repr(seen)))

    def _delivery(self, delivery: Delivery) -> object:
        self._fingerprint.add_libraries(_TABLE_LIBRARIES)
        content = delivery.digest() or remembered(
            self._store, f"the digest of {delivery.path} {delivery.version}", lambda: _digest(delivery)
        )
        is_seen_as_file = self._sees_files or not is_table_file(delivery.key)
        name = delivery.path if is_seen_as_file else PurePosixPath(delivery.key).suffixes[-2:]
        version = delivery.version if is_seen_as_file and self._fingerprint.mentions("version") else None
        return repr((content, name, version, delivery.columns_to_add, delivery.key_types, delivery.read_options))


def _digest(delivery: Delivery) -> str:
    with delivery.file().open() as stream:
        content = digest_of_stream(stream)  # type: ignore[arg-type]
    delivery.check_unchanged()
    return content
