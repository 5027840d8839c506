"""Digests, and the checks that an artifact is what its reference says."""

from __future__ import annotations

import hashlib
import os
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import xxhash

from airflow_provider_barca.errors import BarcaError, MissingObjectError
from airflow_provider_barca.storage.growing import GrowingFile
from airflow_provider_barca.store.removals import removed_at

if TYPE_CHECKING:
    from airflow_provider_barca.formats.source import Source
    from airflow_provider_barca.store.artifact import Artifact


_PIECE_BYTES = 4 << 20
_MAX_THREADS = 8


def digest_of(content: memoryview | GrowingFile, format: str) -> str:
    """A fast hash guards against accidents. A pickle can run code, so it gets one that cannot be forged."""
    whole = content if isinstance(content, GrowingFile) else _InMemory(content)
    spans = whole.spans(_PIECE_BYTES)
    if format == "pickle":
        hasher = hashlib.sha256()
        for span in spans:
            hasher.update(whole.piece(*span))
        return f"sha256:{hasher.hexdigest()}"
    head = list(islice(spans, 2))
    if len(head) < 2:
        return f"xxh3-128:{xxhash.xxh3_128_hexdigest(whole.piece(*head[0]) if head else b'')}"
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        hashes = pool.map(lambda span: xxhash.xxh3_128_digest(whole.piece(*span)), chain(head, spans))
        return f"xxh3-128-4m:{xxhash.xxh3_128_hexdigest(b''.join(hashes))}"


def digest_of_stream(stream: BinaryIO) -> str:
    """For a file that is not an artifact. It may change at any time, so it is never mapped."""
    return f"xxh3-128:{hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()}"  # type: ignore[arg-type]


class _InMemory(NamedTuple):
    content: memoryview

    def spans(self, length: int) -> Iterator[tuple[int, int]]:
        return ((start, length) for start in range(0, len(self.content), length))

    def piece(self, start: int, length: int) -> memoryview:
        return self.content[start : start + length]


def check_size(artifact: Artifact) -> None:
    found = artifact.store.objects.stat(artifact.key)
    if found is None:
        raise _missing(artifact)
    if found.size != artifact.size_bytes:
        raise _unusable(artifact, f"is damaged: it has {found.size:,} bytes, not {artifact.size_bytes:,}")


def check_digest(artifact: Artifact, source: Source) -> None:
    try:
        # A pickle must be the very bytes that get loaded.
        if source.is_local and artifact.format != "pickle":
            with GrowingFile(Path(source.location), is_whole=True) as file:
                digest = digest_of(file, artifact.format)
        else:
            digest = digest_of(source.read(), artifact.format)
    except (FileNotFoundError, MissingObjectError):
        raise _missing(artifact) from None
    except BarcaError:
        check_size(artifact)  # A remote object that was cut short fails as a bad range.
        raise
    if digest != artifact.digest:
        check_size(artifact)
        raise _unusable(artifact, "is damaged: its bytes do not have the recorded digest")


def _missing(artifact: Artifact) -> BarcaError:
    if when := removed_at(artifact.store.objects, artifact.key):
        remedy = "Clear that task to store it again. A run of another Dag that was given this one has to start anew."
        return _unusable(artifact, f"was removed by `airflow barca gc` on {when:%Y-%m-%d}", remedy)
    if artifact.store.objects.is_local and artifact.producer.host != socket.gethostname():
        remedy = (
            f"This host is {socket.gethostname()}, and the store is a local folder. Share the store: set "
            "[barca] store to an s3:// URL, or to a folder that every host mounts."
        )
        return _unusable(artifact, "is missing", remedy)
    return _unusable(artifact, "is missing")


def _unusable(artifact: Artifact, fault: str, remedy: str = "Clear that task to store it again.") -> BarcaError:
    producer = artifact.producer
    return BarcaError(f"The artifact {artifact.path} {fault}. {producer} wrote it on host {producer.host}. {remedy}")
