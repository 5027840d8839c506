"""`Store`: values in, artifacts out, and back."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import msgspec
import xxhash

from airflow_provider_barca import formats
from airflow_provider_barca.errors import BarcaError, MissingObjectError
from airflow_provider_barca.formats.file import File
from airflow_provider_barca.formats.model import Part, TableType
from airflow_provider_barca.formats.source import Source
from airflow_provider_barca.storage.object_store import ObjectStore
from airflow_provider_barca.store.artifact import ARTIFACTS_FOLDER, HOLDS_ROW, Artifact, Description, Label, folder_of
from airflow_provider_barca.store.integrity import check_digest, check_size
from airflow_provider_barca.store.lineage import Lineage
from airflow_provider_barca.store.rank import now
from airflow_provider_barca.store.records import encode_record, load_record
from airflow_provider_barca.store.writing import write_artifact
from airflow_provider_barca.utils.threads import map_in_threads

PICKLES_FOLDER = "pickles/"

_WORTH_A_THREAD_BYTES = 4 << 20
_LAZY_DIGEST_BYTES = 32 << 20
_REMOTE_THREADS = 16
# An event has the schema twice, and stays under 16 kB.
_INLINE_SCHEMA_BYTES = 4500
_INLINE_LINEAGE_BYTES = 3000


class Store:
    """
    :param pickle_refusal: why pickles may not be used here and now, or None if they may.
    :param decode_row: the value of the XCom row that an artifact holds.
    :param read_as: an artifact as a parameter with some annotation would get it.
    :param as_html: an artifact as a notebook shows it.
    """

    def __init__(
        self,
        objects: ObjectStore,
        *,
        pickle_refusal: Callable[[], str | None],
        decode_row: Callable[[Any, Artifact], Any],
        read_as: Callable[[Artifact, Any], Any],
        as_html: Callable[[Artifact], str],
    ) -> None:
        self.objects = objects
        self.read_as = read_as
        self.as_html = as_html
        self._pickle_refusal = pickle_refusal
        self._decode_row = decode_row
        self._lineages: dict[str, Lineage] = {}

    def __reduce__(self) -> Any:
        # A pickled store would carry its connection, and hide from `gc` which artifacts are still referred to.
        raise TypeError("an Artifact inside another value is not stored. Return it alone, or declare `outputs=`")

    def save(self, value: Any, label: Label, *, serializer: str | None = None) -> Artifact:
        """Write `value` as a new artifact. It is in no Dataset until the catalog is told."""
        content, sent = write_artifact(value, label, self.objects, serializer, allow_pickle=not self._pickle_refusal())
        if content.format == "pickle":
            self.objects.put(pickle_record_key(sent.key), encode_record({"digest": sent.digest}))
        is_mappable = isinstance(value, Sequence | dict) and not isinstance(value, str | bytes | bytearray)
        artifact = Artifact(
            **vars(content),
            **vars(label),
            **sent._asdict(),
            path=self.objects.locate(sent.key),
            stored_at=now(),
            length=len(value) if is_mappable else None,
            store=self,
        )
        return self.compact(artifact)

    def compact(self, artifact: Artifact) -> Artifact:
        """Move what is large out of the reference, so that it fits in an event and in any database's row."""
        description = Description(artifact.schema, artifact.details)
        if not artifact.schema_key and (key := self._set_aside(description, _INLINE_SCHEMA_BYTES, artifact)):
            artifact = replace(artifact, schema_key=key)
        if key := self._set_aside(artifact.lineage, _INLINE_LINEAGE_BYTES, artifact):
            artifact = replace(artifact, lineage=key)
        return artifact

    def load_lineage(self, label: Label) -> Lineage:
        if isinstance(key := label.lineage, Lineage):
            return key
        try:
            self._lineages[key] = self._lineages.get(key) or load_record(self.objects, key, Lineage)
        except MissingObjectError:
            if isinstance(label, Artifact):
                check_size(label)  # It says so if `gc` has removed the result.
            raise
        return self._lineages[key]

    def _set_aside(self, record: object, limit: int, label: Label) -> str | None:
        fields = msgspec.to_builtins(record)
        if len(text := json.dumps(fields)) <= limit:
            return None
        # Named by its content, so that the outputs and map indexes which have the same share one file.
        key = f"{folder_of(label)}{xxhash.xxh3_128_hexdigest(text.encode())}.meta"
        self.objects.put(key, encode_record(fields))
        return key

    def save_row(self, row: Any, label: Label) -> Artifact:
        """Store an XCom row. It is already in Airflow's encoding, which is the standard library's JSON."""
        return replace(self.save(json.dumps(row).encode(), label), format="json", returned=HOLDS_ROW)

    def load(self, artifact: Artifact, reader: TableType | None = None) -> Any:
        """The value; a table as `reader` asks, else as the type that was returned."""
        if artifact.returned == "File":
            return self.open_file(artifact)
        if artifact.table_type and artifact.columns_to_add:
            return self.load_table([artifact], reader or artifact.table_type)
        with self._checked([artifact], reader or artifact.table_type) as (source,):
            return formats.read(source, artifact, reader)

    def load_bytes(self, artifact: Artifact) -> bytes:
        with self._checked([artifact], None) as (source,):
            return bytes(source.read())

    def unpack(self, artifact: Artifact) -> Any:
        """The value of the row that an artifact holds, with the artifacts in it left unread."""
        return self._decode_row(json.loads(self.load_bytes(artifact)), artifact)

    def load_table(self, artifacts: Sequence[Artifact], reader: TableType) -> Any:
        """Several tables as one, united by column name."""
        with self._checked(artifacts, reader) as sources:
            parts = [Part(source, each, each.columns_to_add) for source, each in zip(sources, artifacts, strict=True)]
            return formats.read_parts(parts, reader)

    def open_file(self, artifact: Artifact) -> File:
        """The stored file itself, whatever its format."""
        with self._checked([artifact], TableType.POLARS_LAZY) as (source,):
            name = artifact.details.get("name")
            return File.from_source(source, size_bytes=artifact.size_bytes, version=artifact.digest, name=name)

    @contextmanager
    def _checked(self, artifacts: Sequence[Artifact], reader: TableType | None) -> Iterator[list[Source]]:
        """Sources to read. Nothing that was read leaves the block unless the artifacts are sound."""
        sources = [self.objects.source(artifact.key, artifact.size_bytes) for artifact in artifacts]
        size = sum(artifact.size_bytes for artifact in artifacts)
        pickles = [artifact for artifact in artifacts if artifact.format == "pickle"]
        # A digest reads every byte, which would undo a lazy scan of anything but a small local file.
        is_scan = reader and reader.is_lazy and all(each.table_type or each.format == "file" for each in artifacts)
        by_size = is_scan and not pickles and not (self.objects.is_local and size <= _LAZY_DIGEST_BYTES)

        def check(artifact: Artifact, source: Source) -> None:
            return check_size(artifact) if by_size else check_digest(artifact, source)

        def check_all() -> None:
            if self.objects.is_local:
                list(map(check, artifacts, sources))
            else:
                map_in_threads(
                    lambda pair: check(*pair), list(zip(artifacts, sources, strict=True)), at_once=_REMOTE_THREADS
                )

        for artifact in pickles:
            self._check_trusted(artifact)
        may_overlap = self.objects.is_local and not pickles and not by_size
        with _meanwhile(check_all, size if may_overlap else 0):
            yield sources

    def _check_trusted(self, artifact: Artifact) -> None:
        if refusal := self._pickle_refusal():
            raise BarcaError(f"The result of {artifact.producer} is a pickle, which is not loaded: {refusal}")
        try:
            record = load_record(self.objects, pickle_record_key(artifact.key), dict)
        except MissingObjectError:
            record = {}
        if record.get("digest") != artifact.digest:
            check_size(artifact)
            raise BarcaError(
                f"A reference calls {artifact.path} a pickle, but the store has no record of such a pickle, so it is "
                f"not loaded. Clear {artifact.producer} to store its result again."
            )


@contextmanager
def _meanwhile(work: Callable[[], None], size: int) -> Iterator[None]:
    """Do `work` beside the block if it is large, else before. Its error takes precedence over the block's."""
    if size < _WORTH_A_THREAD_BYTES:
        work()
        yield
        return
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(work)
        try:
            yield
        finally:
            outcome.result()


def pickle_record_key(key: str) -> str:
    # Apart from the artifacts, so that no stored bytes can pose as a record.
    return f"{PICKLES_FOLDER}{key.removeprefix(ARTIFACTS_FOLDER)}.json"
