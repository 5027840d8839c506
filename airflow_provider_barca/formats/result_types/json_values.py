"""JSON values, and among them text, which a sink can also take as it is."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from airflow_provider_barca.formats import json
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.model import EXTENSIONS, Content
from airflow_provider_barca.formats.result_types.base import ResultType
from airflow_provider_barca.formats.source import Source


class JsonValue(ResultType):
    format = "json"
    extension = EXTENSIONS[format]

    def claims(self, value: object) -> bool:
        return True  # Only a walk through the whole value can tell, and `write` makes that.

    def write(self, value: Any, path: Path) -> Content:
        return json.write(value, path)

    def read(self, source: Source, content: Content) -> Any:
        return json.read(source, content)


class Text(JsonValue):
    sink_extensions = (".txt", ".md", ".html", ".sql")

    def claims(self, value: object) -> bool:
        return isinstance(value, str)

    def export(self, value: str, path: Path) -> None:
        try:
            path.write_bytes(value.encode())
        except UnicodeEncodeError as error:
            raise InexactError(f"character {error.start:,} of the text is a surrogate, which UTF-8 lacks") from None
