"""`ObjectStore` in a local folder."""

from __future__ import annotations

import errno
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR

from airflow_provider_barca.errors import MissingObjectError, StoreRefusedError, StoreUnavailableError
from airflow_provider_barca.formats.source import LocalSource
from airflow_provider_barca.storage.growing import GrowingFile
from airflow_provider_barca.storage.object_store import ConflictError, Leftover, ObjectInfo, ObjectStore, Scheme

SCRATCH_FOLDER = ".scratch"
_PLACING_TRIES = 8
_WRITEBACK_BYTES = 2 << 20
_SYNC_FILE_RANGE_WRITE = 2
_TRANSIENT_ERRORS = {errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EAGAIN, errno.EMFILE, errno.ENFILE}
_FULL_DISK = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}

DISPOSABLE_FOLDERS: set[str] = set()
"""What is written under these need not survive a power cut, so it is not flushed."""


class LocalScheme(Scheme):
    form = "the path of a folder"
    poke_interval = 1
    lists_unfinished_files = True

    def open(self, url: str, *, private: bool) -> ObjectStore:
        return LocalObjectStore(os.path.expanduser(url), private=private)


class LocalObjectStore:
    """With `private`, what is written is closed to all but the owner and group; otherwise the umask decides."""

    is_local = True

    def __init__(self, root: str | os.PathLike[str], *, private: bool = True) -> None:
        self.root = os.path.abspath(root)
        self._private = private

    def locate(self, key: str) -> str:
        return f"{self.root.rstrip('/')}/{key}"

    def get(self, key: str) -> bytes:
        with self._faults(key), suppress(IsADirectoryError), open(self.locate(key), "rb", buffering=0) as file:
            return file.readall()
        raise MissingObjectError(f"{self.locate(key)} is a folder, not a file.")

    def get_many(self, keys: Sequence[str]) -> list[bytes]:
        return [self.get(key) for key in keys]

    def put(self, key: str, data: bytes) -> None:
        with self.scratch() as path, self._faults(key):
            path.write_bytes(data)
            self.upload(path, key)

    def put_many(self, contents: Mapping[str, bytes]) -> None:
        for key, data in contents.items():
            self.put(key, data)

    def create(self, key: str, data: bytes) -> bool:
        with self.scratch() as path, self._faults(key):
            path.write_bytes(data)
            try:
                self._place(path, key, os.link)
            except FileExistsError:
                return False
            return True

    def put_if(self, key: str, content: bytes | Path, version: str | None) -> str:
        with self.scratch() as path, self._faults(key):
            if isinstance(content, Path):
                shutil.copyfile(content, path)
            else:
                path.write_bytes(content)
            if self._version(key) != version:
                raise ConflictError(self.locate(key))
            self.upload(path, key)
        return self._version(key) or ""

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        # Inside the root, so that `upload` is a rename within one file system.
        with self._faults(SCRATCH_FOLDER):
            self._make_folder(self.locate(SCRATCH_FOLDER))
        path = Path(self.root, SCRATCH_FOLDER, os.urandom(16).hex())
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def upload(self, path: Path, key: str) -> None:
        with self._faults(key):
            self._place(path, key, os.replace)

    def upload_growing(self, file: GrowingFile, key: str) -> None:
        # The flush would otherwise begin only now, and take twice as long as the writing did.
        for start, length in file.spans(_WRITEBACK_BYTES):
            if length == _WRITEBACK_BYTES:
                _begin_flush(file.descriptor, start, length)
        self.upload(file.path, key)

    def stat(self, key: str) -> ObjectInfo | None:
        with suppress(MissingObjectError), self._faults(key):
            status = os.stat(self.locate(key))
            return None if S_ISDIR(status.st_mode) else _describe(key, status)
        return None

    def keys(self, folder: str, start_after: str = "") -> Iterator[str]:
        # A folder sorts as its name and a slash, which gives the order of whole keys that S3 has.
        for key in sorted(folder + entry.name + "/" * entry.is_dir() for entry in self._entries(folder)):
            if key.endswith("/"):
                if key > start_after or start_after.startswith(key):
                    yield from self.keys(key, start_after)
            elif key > start_after:
                yield key

    def scan(self, folder: str, *, recursive: bool = True) -> Iterator[ObjectInfo]:
        for entry in self._entries(folder):
            if entry.is_file():
                with suppress(FileNotFoundError):
                    yield _describe(folder + entry.name, entry.stat())
            elif recursive and entry.is_dir(follow_symlinks=False):
                yield from self.scan(f"{folder}{entry.name}/")

    def folders(self, folder: str) -> list[str]:
        return sorted(entry.name for entry in self._entries(folder) if entry.is_dir())

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            with suppress(MissingObjectError), self._faults(key):
                os.unlink(self.locate(key))

    def delete_if(self, versions: Mapping[str, str]) -> None:
        for key, version in versions.items():
            if self._version(key) not in (version, None):
                raise ConflictError(self.locate(key))
            self.delete([key])

    def source(self, key: str, size: int | None = None) -> LocalSource:
        return LocalSource(self.locate(key))

    def leftovers(self, folder: str, before: float) -> list[Leftover]:
        return [Leftover(info.key, info.size) for info in self.scan(f"{SCRATCH_FOLDER}/") if info.modified < before]

    def remove_leftover(self, leftover: Leftover) -> None:
        self.delete([leftover.key])

    def _version(self, key: str) -> str | None:
        return info.version if (info := self.stat(key)) else None

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        with suppress(MissingObjectError), self._faults(folder), os.scandir(self.locate(folder)) as entries:
            return [entry for entry in entries if folder or entry.name != SCRATCH_FOLDER]
        return []

    def _place(self, path: Path, key: str, put: Callable[[Path, str], None]) -> None:
        target = self.locate(key)
        if self._private:
            os.chmod(path, 0o660)
        _flush(path)
        for tries_left in reversed(range(_PLACING_TRIES)):
            try:
                self._make_folder(os.path.dirname(target))
                put(path, target)
                break
            except FileNotFoundError:  # `gc` may remove a folder at any moment while it is empty.
                if not tries_left:
                    raise
        _flush(os.path.dirname(target))

    def _make_folder(self, folder: str) -> None:
        if os.path.isdir(folder):
            return
        parent = os.path.dirname(folder)
        self._make_folder(parent)
        with suppress(FileExistsError):
            is_private = self._private and len(folder) >= len(self.root)
            os.mkdir(folder, 0o770 if is_private else 0o777)
            if is_private:
                # Tasks under `run_as_user` share the store through its group, whatever their umask.
                os.chmod(folder, os.stat(folder).st_mode | 0o770)
            _flush(parent)

    @contextmanager
    def _faults(self, key: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError) as error:
            raise MissingObjectError(f"{self.locate(key)} does not exist.") from error
        except OSError as error:
            if is_full_disk(error):
                raise no_room(self.locate(key), error) from error
            kind = StoreUnavailableError if error.errno in _TRANSIENT_ERRORS else StoreRefusedError
            raise kind(
                f"Cannot use {self.locate(key)}: {error.strerror}. Check that folder and its permissions."
            ) from error


def is_full_disk(error: OSError) -> bool:
    return error.errno in _FULL_DISK


def no_room(what: str, error: OSError) -> StoreUnavailableError:
    return StoreUnavailableError(
        f"There is no room to write {what} ({error.strerror}). Free some space on that disk, then run the task again."
    )


def _describe(key: str, status: os.stat_result) -> ObjectInfo:
    # ctime tells of a rewrite that kept the size and restored mtime, as `cp -p` does.
    version = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    return ObjectInfo(key, status.st_size, status.st_mtime, version)


def _begin_flush(descriptor: int, start: int, length: int) -> None:
    """Only a hint, which takes up to a fifth off a large write. It does not wait, and `_flush` hears of any fault."""
    if sys.platform == "linux":
        from ctypes import CDLL, c_int64

        CDLL(None).sync_file_range(descriptor, c_int64(start), c_int64(length), _SYNC_FILE_RANGE_WRITE)


def _flush(path: str | Path) -> None:
    if str(path).startswith(tuple(DISPOSABLE_FOLDERS)):
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
