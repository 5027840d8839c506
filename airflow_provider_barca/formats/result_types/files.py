"""`bytes` and `File`, which are stored as they are."""

from __future__ import annotations

import shutil
from pathlib import Path

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.file import File
from airflow_provider_barca.formats.model import EXTENSIONS, Content
from airflow_provider_barca.formats.result_types.base import ResultType
from airflow_provider_barca.formats.source import Source


class RawFile(ResultType):
    format = "file"
    extension = EXTENSIONS[format]

    def claims(self, value: object) -> bool:
        return type(value) is bytes or isinstance(value, File)

    def write(self, value: bytes | File, path: Path) -> Content:
        if isinstance(value, bytes):
            path.write_bytes(value)
            return Content(self.format, "bytes")
        try:
            stream = value.open()
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise BarcaError(
                f"The step returned {value!r}, which cannot be read: {error.strerror}. "
                "Return one file that still exists when the step ends."
            ) from error
        with stream, path.open("wb") as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)
        return Content(self.format, "File", details={"name": value.name})

    def read(self, source: Source, content: Content) -> bytes | File:
        if content.returned == "bytes":
            return bytes(source.read())
        size = len(source.read())
        return File.from_source(source, size_bytes=size, version=str(size), name=content.details.get("name"))
