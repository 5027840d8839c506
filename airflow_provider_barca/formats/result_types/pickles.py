"""Pickle, the last resort."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from airflow_provider_barca.formats import pickle, table_reading, table_writing
from airflow_provider_barca.formats.detect import table_type
from airflow_provider_barca.formats.model import EXTENSIONS, Content, Part
from airflow_provider_barca.formats.result_types.base import ResultType
from airflow_provider_barca.formats.source import Source


class Pickled(ResultType):
    format = "pickle"
    extension = EXTENSIONS[format]

    def claims(self, value: object) -> bool:
        return True

    def write(self, value: Any, path: Path) -> Content:
        if kind := table_type(value):
            return table_writing.write_pickle(value, kind, path)
        pickle.dump(value, path)
        return self.content()

    def read(self, source: Source, content: Content) -> Any:
        if content.table_type:
            return table_reading.read_parts([Part(source, content)], content.table_type)
        return pickle.load(source)
