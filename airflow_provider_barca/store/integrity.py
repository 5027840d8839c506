"""Digests, and the checks that an artifact is what its reference says."""

from __future__ import annotations

import hashlib
import socket
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import xxhash

from airflow_provider_barca.errors import BarcaError, MissingObjectError
from airflow_provider_barca.store.growing import GrowingFile
from airflow_provider_barca.store.removals import removed_at

if TYPE_CHECKING:
    from airflow_provider_barca.formats.source import Source
    from airflow_provider_barca.store.artifact import Artifact


_PIECE_BYTES = 4 << 20


def digest_of(content: BinaryIO | memoryview | GrowingFile, format: str) -> str:
    """A fast hash guards against accidents. A pickle can run code, so it gets one that cannot be forged."""
    hasher: Any = hashlib.sha256() if format == "pickle" else xxhash.xxh3_128()
    if isinstance(content, memoryview):
        hasher.update(content)
    elif isinstance(content, GrowingFile):
        for piece in content.pieces(_PIECE_BYTES):
            hasher.update(piece)
    else:
        hashlib.file_digest(content, lambda: hasher)  # type: ignore[arg-type]
    return f"{'sha256' if format == 'pickle' else 'xxh3-128'}:{hasher.hexdigest()}"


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
