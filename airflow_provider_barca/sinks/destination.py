"""The user's folder or remote prefix. Each file appears whole, and nothing else is left in it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.names import short_hash
from airflow_provider_barca.utils.threads import map_in_threads

_AT_ONCE = 8
_UNFINISHED = ".barca-{}.tmp"


class Destination:
    """
    A remote request may land long after its writer has lost its lock. So each change is conditional on `seen`,
    the versions of the files that the writer found when it took the lock.

    :ivar guard: called before each change, and raises if the writer has lost its lock.
    """

    def __init__(self, url: str) -> None:
        self.objects = open_object_store(url, private=False)
        self.root = self.objects.locate("") if self.objects.is_local else url
        self.guard: Callable[[], None] = lambda: None

    def identity(self, key: str) -> str:
        """Equal for all spellings of one place."""
        location = self.objects.locate(key)
        return os.path.realpath(location) if self.objects.is_local else location.rstrip("/")

    def keys(self) -> Iterator[str]:
        return (key for key in self.objects.keys("") if not _is_hidden(key))

    def versions(self, folder: str) -> dict[str, str]:
        """The files under `folder`, without the hidden ones that file browsers and killed writers leave."""
        return {info.key: info.version for info in self.objects.scan(folder) if not _is_hidden(info.key)}

    def put(self, files: Mapping[str, Path], seen: Mapping[str, str]) -> None:
        """Copy local files to their keys."""
        map_in_threads(lambda key: self._put(key, files[key], seen.get(key)), files, at_once=_AT_ONCE)

    def remove(self, keys: Collection[str], seen: Mapping[str, str]) -> None:
        self.guard()
        if self.objects.is_local:
            self.objects.delete(keys)
        else:
            self.objects.delete_if({key: seen[key] for key in keys if key in seen})

    def tidy(self, keys: Iterable[str], scope: str) -> None:
        """Clear up after files that are gone: what a killed writer left of them, and empty folders in `scope`."""
        for key in keys if self.objects.is_local else ():
            self._unfinished(key).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in PurePosixPath(key).parents[: key.count("/") - scope.count("/")]:
                    os.rmdir(self.objects.locate(str(folder)))

    def _put(self, key: str, path: Path, version: str | None) -> None:
        if not self.objects.is_local:
            self.guard()
            self.objects.put_if(key, path, version)
            return
        # Made beside its target, so that it is on the same file system and inherits the folder's group.
        unfinished = self._unfinished(key)
        unfinished.parent.mkdir(parents=True, exist_ok=True)
        try:
            _copy(path, unfinished)
            self.guard()
            os.replace(unfinished, self.objects.locate(key))
        finally:
            unfinished.unlink(missing_ok=True)
        with _opened(unfinished.parent, os.O_RDONLY) as folder:
            os.fsync(folder)

    def _unfinished(self, key: str) -> Path:
        """Always the same for one key, so that a retry removes what a killed writer left."""
        target = Path(self.objects.locate(key))
        return target.with_name(_UNFINISHED.format(short_hash(target.name)))


def _is_hidden(key: str) -> bool:
    return key.startswith(".") or "/." in key


def _copy(source: Path, copy: Path) -> None:
    """Where the system can, the copy has no name until it is flushed: polars trips over even a hidden file."""
    copy.unlink(missing_ok=True)
    with suppress(AttributeError, OSError), _opened(copy.parent, os.O_TMPFILE | os.O_WRONLY) as nameless:
        shutil.copyfile(source, handle := f"/proc/self/fd/{nameless}")
        os.fsync(nameless)
        os.link(handle, copy, src_dir_fd=nameless)  # With a dir_fd, Python has the link followed.
        return
    shutil.copyfile(source, copy)
    with _opened(copy, os.O_RDONLY) as named:
        os.fsync(named)


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
