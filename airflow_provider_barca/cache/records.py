"""The cache's objects in the store. Any of them may be removed at any time: that costs a miss, and nothing else."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from msgspec import Struct

from airflow_provider_barca.cache.values import digest
from airflow_provider_barca.errors import BarcaError, MissingObjectError
from airflow_provider_barca.store.artifact import Artifact, ArtifactStore, Producer
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.records import encode_record, load_record

log = logging.getLogger(__name__)

CACHE_FOLDER = "cache/v1/"

T = TypeVar("T")


class Output(Struct):
    name: str | None
    reference: dict[str, Any]
    small_json: bytes | None


class Result(Struct):
    outputs: list[Output]
    module: str
    """The name that the step's module had. A Dag file has another in each folder, and a pickle may spell it."""

    @classmethod
    def of(cls, artifacts: dict[str | None, Artifact], module: str) -> Result:
        return cls([Output(name, each.reference(), each.small_json) for name, each in artifacts.items()], module)

    def artifacts(self, store: ArtifactStore) -> dict[str | None, Artifact]:
        return {
            output.name: replace(Artifact.parse(output.reference, store, "Its record"), small_json=output.small_json)
            for output in self.outputs
        }


class LastKey(Struct):
    """What a miss is compared with, to say what changed."""

    run_id: str
    parts: dict[str, str]


class _Fact(Struct):
    value: Any


class TaskRecords:
    """One task's records, as one attempt of it sees them."""

    def __init__(self, store: ArtifactStore, producer: Producer) -> None:
        self._store = store
        self._producer = producer
        self._folder = f"{CACHE_FOLDER}tasks/{slug(producer.dag_id)}/{slug(producer.task_id)}/"
        self._last_key = f"{self._folder}last/{producer.map_index}.json"

    def result(self, parts: dict[str, str]) -> Result | None:
        return _read(self._store, self._result_key(parts), Result)

    def save_result(self, parts: dict[str, str], result: Result) -> None:
        self._store.objects.put(self._result_key(parts), encode_record(result))

    def last_key(self) -> LastKey | None:
        return _read(self._store, self._last_key, LastKey)

    def save_last_key(self, parts: dict[str, str]) -> None:
        self._store.objects.put(self._last_key, encode_record(LastKey(self._producer.run_id, parts)))

    def note_failure(self, try_number: int) -> None:
        self._store.objects.put(self._failure_key(try_number), b"")

    def has_failure(self, try_number: int) -> bool:
        return self._store.objects.stat(self._failure_key(try_number)) is not None

    def _result_key(self, parts: dict[str, str]) -> str:
        return f"{self._folder}results/{digest(repr(sorted(parts.items())))}.json"

    def _failure_key(self, try_number: int) -> str:
        return f"{self._folder}failures/{slug(self._producer.run_id)}/{self._producer.map_index}-{try_number}"


def remembered(store: ArtifactStore, question: str, answer: Callable[[], Any]) -> Any:
    """The answer, as JSON, to a question about bytes that cannot change. Only the first to ask reads them."""
    key = f"{CACHE_FOLDER}facts/{digest(question)}.json"
    if (fact := _read(store, key, _Fact)) is None:
        store.objects.put(key, encode_record(fact := _Fact(answer())))
    return fact.value


def _read(store: ArtifactStore, key: str, kind: type[T]) -> T | None:
    try:
        return load_record(store.objects, key, kind)
    except MissingObjectError:
        return None
    except BarcaError as error:
        log.warning("A record of the cache is passed over: %s", error)
        return None
