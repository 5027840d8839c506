"""What remote object stores share, so that a scheme writes only the requests that are its own."""

from __future__ import annotations

import io
import math
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from airflow_provider_barca.storage.growing import GrowingFile
from airflow_provider_barca.storage.object_store import ConflictError, Leftover, ObjectInfo
from airflow_provider_barca.storage.ranged_file import RangedFile
from airflow_provider_barca.utils.threads import map_in_threads

if TYPE_CHECKING:
    import duckdb

SMALL_REQUESTS_AT_ONCE = 16
_SLOW_TO_FREE_BYTES = 8 << 20


class RemoteSource(ABC):
    """A `Source` that is made of ranged reads. They must all see one version of the object, or fail."""

    is_local = False
    location: str
    _content: memoryview | None = None

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def read_range(self, start: int, end: int) -> memoryview:
        """Fetch the bytes from `start` up to `end`, either of which may lie past the last."""

    def read(self) -> memoryview:
        if self._content is None:
            self._content = self._read_all().toreadonly()
        return self._content

    def open(self) -> BinaryIO:
        return io.BufferedReader(RangedFile(self, read_ahead=True))

    def polars_options(self) -> dict[str, Any] | None:
        return None

    def duckdb_path(self, connection: duckdb.DuckDBPyConnection) -> str:
        from airflow_provider_barca.storage.duckdb_files import expose

        twin = copy(self)  # So that DuckDB does not keep alive what `read` fetches.
        twin._content = None
        return expose(twin, connection)

    def _read_all(self) -> memoryview:
        return self.read_range(0, self.size)


class RemoteObjectStore(ABC):
    """An `ObjectStore`, which says what each method must do. Override a default where the service has a quicker way."""

    is_local = False

    @abstractmethod
    def locate(self, key: str) -> str: ...

    @abstractmethod
    def put(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def put_if(self, key: str, content: bytes | Path, version: str | None) -> str: ...

    @abstractmethod
    def upload(self, path: Path, key: str) -> None: ...

    @abstractmethod
    def stat(self, key: str) -> ObjectInfo | None: ...

    @abstractmethod
    def scan(self, folder: str, *, recursive: bool = True) -> Iterator[ObjectInfo]: ...

    @abstractmethod
    def delete(self, keys: Iterable[str]) -> None: ...

    @abstractmethod
    def delete_if(self, versions: Mapping[str, str]) -> None: ...

    @abstractmethod
    def source(self, key: str, size: int | None = None) -> RemoteSource: ...

    def get(self, key: str) -> bytes:
        return bytes(self.source(key).read())

    def get_many(self, keys: Sequence[str]) -> list[bytes]:
        return map_in_threads(self.get, keys, at_once=SMALL_REQUESTS_AT_ONCE)

    def put_many(self, contents: Mapping[str, bytes]) -> None:
        map_in_threads(lambda key: self.put(key, contents[key]), contents, at_once=SMALL_REQUESTS_AT_ONCE)

    def create(self, key: str, data: bytes) -> bool:
        try:
            self.put_if(key, data, None)
        except ConflictError:
            return False
        return True

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with ExitStack() as afterwards, tempfile.TemporaryDirectory(prefix="barca-") as folder:
            yield (path := Path(folder, "upload"))
            if path.is_file() and path.stat().st_size > _SLOW_TO_FREE_BYTES:
                # Its name goes now. Its pages are freed when it is closed, which nothing need wait for.
                afterwards.callback(threading.Thread(target=path.open("rb").close).start)

    def upload_growing(self, file: GrowingFile, key: str) -> None:
        file.size_past(math.inf)
        self.upload(file.path, key)

    def keys(self, folder: str, start_after: str = "") -> Iterator[str]:
        return iter(sorted(info.key for info in self.scan(folder) if info.key > start_after))

    def folders(self, folder: str) -> list[str]:
        below = (info.key.removeprefix(folder).partition("/") for info in self.scan(folder))
        return sorted({name for name, slash, _ in below if slash})

    def leftovers(self, folder: str, before: float) -> list[Leftover]:
        return []

    def remove_leftover(self, leftover: Leftover) -> None:
        self.delete([leftover.key])
