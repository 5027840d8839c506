"""A file system through which DuckDB reads remote objects with barca's client, needing no extension and no secret."""

from __future__ import annotations

import itertools
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from fsspec import AbstractFileSystem

from airflow_provider_barca.storage.ranged_file import RangedFile, RangedSource

if TYPE_CHECKING:
    import duckdb

PROTOCOL = "barca-remote"

_sources: dict[str, RangedSource] = {}
_serials = itertools.count()


def expose(source: RangedSource, connection: duckdb.DuckDBPyConnection) -> str:
    """A path to `source`. It is new each time, so DuckDB's cache cannot answer with an older object of that key."""
    if not connection.filesystem_is_registered(PROTOCOL):
        connection.register_filesystem(_ExposedFiles())
    # Quoted, so that DuckDB finds neither a glob nor a Hive partition in it.
    path = f"{PROTOCOL}://{next(_serials)}/{quote(source.location.partition('://')[2])}"
    _sources[path] = source
    return path


class _ExposedFiles(AbstractFileSystem):
    protocol = PROTOCOL

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def glob(self, path: str, **_: Any) -> list[str]:
        return [path]

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        if path not in _sources:
            raise FileNotFoundError(path)
        return {"name": path, "type": "file", "size": _sources[path].size}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)

    def _open(self, path: str, *_: Any, **__: Any) -> RangedFile:
        return RangedFile(_sources[path], read_ahead=False)
