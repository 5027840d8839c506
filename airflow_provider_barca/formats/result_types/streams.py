"""Tables that come a piece at a time: from an iterator, or through Arrow's C stream interface."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from airflow_provider_barca.formats.detect import is_arrow_stream, is_stream
from airflow_provider_barca.formats.model import Content
from airflow_provider_barca.formats.result_types.tables import Tabular


class Frames(Tabular):
    def claims(self, value: object) -> bool:
        return is_stream(value) and not is_arrow_stream(value)

    def write(self, value: Any, path: Path) -> Content:
        from airflow_provider_barca.formats import streams

        return streams.write(value, path, self.format)


class ArrowStream(Tabular):
    def claims(self, value: object) -> bool:
        return is_arrow_stream(value)

    def write(self, value: Any, path: Path) -> Content:
        from airflow_provider_barca.formats import streams

        return streams.write_arrow_stream(value, path, self.format)
