"""matplotlib figures. Only a pickle gives one back as a figure, and a sink takes it as a picture."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.detect import is_instance
from airflow_provider_barca.formats.model import Content
from airflow_provider_barca.formats.result_types.pickles import Pickled


class Figure(Pickled):
    sink_extensions = (".png", ".svg", ".pdf")

    def claims(self, value: object) -> bool:
        return is_instance(value, "matplotlib.figure.Figure")

    def write(self, value: Any, path: Path) -> Content:
        try:
            return super().write(value, path)
        except BarcaError as error:
            raise BarcaError(
                f"The figure cannot be pickled: {error.__cause__ or error}. In place of a lambda, give a formatter a "
                'string such as "{x:.0%}". Or save the figure in the step, and return File(path).'
            ) from error

    def export(self, value: Any, path: Path) -> None:
        try:
            value.savefig(path)
        finally:
            if pyplot := sys.modules.get("matplotlib.pyplot"):  # It holds on to each of its figures that is unpickled.
                pyplot.close(value)
