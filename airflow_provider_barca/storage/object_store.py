"""The one interface through which barca reaches bytes, and the schemes that open it for a URL."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.source import Source
from airflow_provider_barca.storage.growing import GrowingFile


class ObjectInfo(NamedTuple):
    key: str
    size: int
    modified: float
    """Seconds since the epoch."""
    version: str
    """Opaque text that changes when the object is written again with other bytes."""


class Leftover(NamedTuple):
    """What a killed writer had begun. No listing shows it."""

    key: str
    size: int
    upload_id: str = ""


class ConflictError(BarcaError):
    """An object is no longer at the version that its writer saw. The one argument is its location."""

    def __str__(self) -> str:
        return (
            f"Another writer changed {self.args[0]} while this task was writing, so it was left as that writer made "
            "it. Run the task again, and check that nothing but this store's tasks writes there."
        )


class ObjectStore(Protocol):
    """
    Objects under one root, named by keys with `/` between their levels.

    A write is atomic and durable: a reader sees all of it or none. A `folder` is "" or ends in "/".
    Faults are `MissingObjectError`, `StoreUnavailableError` (passing) or `StoreRefusedError` (permanent).
    """

    is_local: bool
    """Whether `locate` gives paths that this host can open and lock. If not, each call is a slow request."""

    def locate(self, key: str) -> str:
        """The absolute path or URL of `key`, with no connection or secret in it. It does no I/O."""

    def get(self, key: str) -> bytes:
        """The bytes of a small object."""

    def get_many(self, keys: Sequence[str]) -> list[bytes]:
        """`get` for each key, in order, in parallel where that is quicker."""

    def put(self, key: str, data: bytes) -> None:
        """Write a small object, replacing any that is there."""

    def put_many(self, contents: Mapping[str, bytes]) -> None:
        """`put` for each key, in parallel where that is quicker. After a fault, any of them may be there."""

    def create(self, key: str, data: bytes) -> bool:
        """Write a small object unless it exists. Of many callers at once, exactly one gets True."""

    def put_if(self, key: str, content: bytes | Path, version: str | None) -> str:
        """
        Write bytes or a copy of a file, and give the new version. Memory is bounded.

        Raises `ConflictError` unless the object is at `version`, or for None is absent. The caller holds a lock. A
        remote store checks as the write lands, which also stops a request that outlasts the lock.
        """

    def scratch(self) -> AbstractContextManager[Path]:
        """A local path, not yet a file, to write and then `upload`. Whatever is left there is removed on exit."""

    def upload(self, path: Path, key: str) -> None:
        """Turn the file at a `scratch` path into the object `key`, with bounded memory."""

    def upload_growing(self, file: GrowingFile, key: str) -> None:
        """`upload`, begun while another thread is still writing. If the file is abandoned, there is no object."""

    def stat(self, key: str) -> ObjectInfo | None:
        """None if there is no such object."""

    def keys(self, folder: str, start_after: str = "") -> Iterator[str]:
        """The keys at any depth under `folder` that follow `start_after`, in order. Taking a few costs little."""

    def scan(self, folder: str, *, recursive: bool = True) -> Iterator[ObjectInfo]:
        """The objects under `folder`, in any order. A folder that does not exist has none."""

    def folders(self, folder: str) -> list[str]:
        """The names, without slashes, of the folders directly under `folder`, in order."""

    def delete(self, keys: Iterable[str]) -> None:
        """Remove objects. A key that is already gone is no fault."""

    def delete_if(self, versions: Mapping[str, str]) -> None:
        """`delete`, with the condition of `put_if` on each key. After a conflict, any of the others may be gone."""

    def source(self, key: str, size: int | None = None) -> Source:
        """A handle for readers. It does no I/O; a known `size` may save a request."""

    def leftovers(self, folder: str, before: float) -> list[Leftover]:
        """List the unfinished writes, at least of those under `folder`, that have stood still since `before`."""

    def remove_leftover(self, leftover: Leftover) -> None:
        """Free the space of an unfinished write."""


class Scheme(ABC):
    """One kind of location, which serves for the store, drops, sensors and sinks. The defaults suit a cloud."""

    form: str
    """How its URLs are written, for messages."""

    poke_interval: float = 5
    """The default number of seconds between two listings. Clouds charge for each."""

    lists_unfinished_files: bool = False
    """Whether other programs' files are listed while they are being written, and so must be seen to stand still."""

    @abstractmethod
    def open(self, url: str, *, private: bool) -> ObjectStore:
        """
        Open the objects under `url`. Dags call this as they are parsed, so it does no I/O and reads no connection.

        `private` asks that new files be closed to other users, where no bucket's policy decides that.
        """

    def preload(self) -> None:  # noqa: B027
        """Import what the scheme needs, once in a worker instead of once in each task."""
