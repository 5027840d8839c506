"""One value to one file and back: the value picks the format."""

from __future__ import annotations

import logging
import shutil
from pathlib import Path
from typing import Any

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import json, pickle, table_reading, table_writing
from airflow_provider_barca.formats.detect import is_stream, refuse_subclass, table_type, type_name
from airflow_provider_barca.formats.faults import InexactError, full_disk_as_os_error
from airflow_provider_barca.formats.file import File
from airflow_provider_barca.formats.model import SERIALIZERS, Content, Part, TableType
from airflow_provider_barca.formats.source import Source

log = logging.getLogger(__name__)


def write(value: object, path: Path, *, serializer: str | None = None, allow_pickle: bool = True) -> Content:
    """Store `value` in the local file `path`, so that it reads back unchanged. A full disk is an `OSError`."""
    if serializer is not None and serializer not in SERIALIZERS:
        raise BarcaError(f"There is no serializer {serializer!r}. Use one of: {', '.join(SERIALIZERS)}.")
    with full_disk_as_os_error(path):
        if serializer == "pickle":
            return _write_pickle(value, path, allow_pickle, "serializer='pickle' asks for it")
        if serializer is None and (type(value) is bytes or isinstance(value, File)):
            return _write_file(value, path)
        format = first_format(value, serializer)
        if is_stream(value) and format != "json":
            from airflow_provider_barca.formats import streams

            return streams.write(value, path, format)
        try:
            return json.write(value, path) if format == "json" else _write_table(value, path, format)
        except InexactError as error:
            reason = f"{format} cannot hold it exactly: {error}"
        if serializer not in (None, "parquet"):
            raise BarcaError(f"The result cannot be stored, because {reason}. Convert it, or remove `serializer=`.")
        path.unlink(missing_ok=True)  # Whoever follows the first file must not see it shrink.
        content = _write_pickle(value, path, allow_pickle, reason)
        level = logging.WARNING if format == "parquet" else logging.INFO
        log.log(level, "The result is stored as a pickle, because %s.", reason)
        return content


def first_format(value: object, serializer: str | None) -> str:
    """The format that `write` tries first for anything but a file."""
    return serializer or ("parquet" if table_type(value) or is_stream(value) else "json")


def read(source: Source, content: Content, reader: TableType | None = None) -> Any:
    """The value in one artifact. A table arrives as `reader`'s type, or else as the type that was returned."""
    if content.format == "json":
        return json.read(source, content)
    if content.format == "file":
        if content.returned == "bytes":
            return bytes(source.read())
        size = len(source.read())
        return File.from_source(source, size_bytes=size, version=str(size), name=content.details.get("name"))
    if content.table_type is None:
        return pickle.load(source)
    return table_reading.read_parts([Part(source, content)], reader or content.table_type)


def _write_table(value: object, path: Path, format: str) -> Content:
    kind = table_type(value)
    if kind is None:
        raise InexactError(f"a {type_name(value)} is not a table")
    refuse_subclass(value, kind)
    try:
        return table_writing.write(value, kind, path, format)
    except RecursionError:  # Its types could not even be walked, so a pickle would fail too.
        raise BarcaError("The result cannot be stored: a column is nested more than 30 deep. Flatten it.") from None


def _write_file(value: bytes | File, path: Path) -> Content:
    if isinstance(value, bytes):
        path.write_bytes(value)
        return Content("file", "bytes")
    try:
        stream = value.open()
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise BarcaError(
            f"The step returned {value!r}, which cannot be read: {error.strerror}. "
            "Return one file that still exists when the step ends."
        ) from error
    with stream, path.open("wb") as copy:
        shutil.copyfileobj(stream, copy, 1 << 20)
    return Content("file", "File", details={"name": value.name})


def _write_pickle(value: object, path: Path, allow_pickle: bool, reason: str) -> Content:
    if not allow_pickle:
        raise BarcaError(
            f"The result, a {type_name(value)}, needs a pickle, because {reason}. But `[barca] allow_pickle` is off. "
            "Return a table, bytes or JSON values that need no pickle, or turn that option on."
        )
    if kind := table_type(value):
        try:
            return table_writing.write_pickle(value, kind, path)
        except BarcaError as error:
            error.add_note(f"barca: a pickle was tried because {reason}.")
            raise
    pickle.dump(value, path)
    return Content("pickle", "object")
