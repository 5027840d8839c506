"""
The types that other packages add, each through an entry point that is named after its format.

Finding entry points reads a file of every installed package, so that waits for a value or a format that needs it.
"""

from __future__ import annotations

import logging
import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.detect import type_name
from airflow_provider_barca.formats.model import FORMAT_PATTERN, Content
from airflow_provider_barca.formats.result_types.base import ResultType
from airflow_provider_barca.formats.source import Source

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

log = logging.getLogger(__name__)

GROUP = "airflow_provider_barca.result_types"


@cache
def entry_points() -> EntryPoints:
    from importlib import metadata

    return metadata.entry_points(group=GROUP)


@cache
def load(format: str) -> ResultType:
    """Import the one type that has this format, or say why that cannot be done."""
    found = list(entry_points().select(name=format))
    if not found:
        raise BarcaError(
            f"The result type {format!r} is not installed here. Install the package that has it as an entry point in "
            f"{GROUP}, or if a later release of airflow-provider-barca wrote the result, upgrade that."
        )
    origin = " and ".join(f"{each.value} in the package {each.dist and each.dist.name}" for each in found)
    try:
        if len(found) > 1:
            raise ValueError("two packages use that name")
        return _Installed(_checked(found[0].load()(), format), origin)
    except Exception as error:  # Importing a module may raise anything.
        raise BarcaError(
            f"The result type {format!r} ({origin}) cannot be loaded: {type(error).__name__}: {error}. "
            "Repair or uninstall that package."
        ) from error


def _checked(own: object, format: str) -> ResultType:
    if not isinstance(own, ResultType):
        raise TypeError("it is not a subclass of ResultType")
    if own.format != format or not FORMAT_PATTERN.fullmatch(format):
        raise ValueError("its format must be the entry point's name, of lower-case letters, digits, '_', '.' and '-'")
    if not re.fullmatch(r"\.[a-z0-9]{1,16}", own.extension):
        raise ValueError("its extension must be a dot and up to 16 lower-case letters or digits")
    return own


class _Installed(ResultType):
    """Keeps another package's mistakes from other values, and from the store."""

    def __init__(self, own: ResultType, origin: str) -> None:
        self._own, self._name = own, f"The result type {own.format!r} ({origin})"
        self.format, self.extension, self.sink_extensions = own.format, own.extension, own.sink_extensions

    def claims(self, value: object) -> bool:
        try:
            return bool(self._own.claims(value))
        except Exception as error:
            log.warning("%s is passed over: asked about a %s, it raised %r.", self._name, type_name(value), error)
            return False

    def write(self, value: Any, path: Path) -> Content:
        # Many libraries go by the extension. And `path` may be mapped while it grows, so it must not be rewritten.
        own_path = path.with_name(path.name + self.extension)
        try:
            content = self._own.write(value, own_path)
            if not (isinstance(content, Content) and content == self.content(**content.details) and own_path.is_file()):
                raise BarcaError(f"{self._name} must write one file at the path, and return self.content(...).")
            own_path.replace(path)
        finally:
            if own_path.is_file():
                own_path.unlink()
        return content

    def read(self, source: Source, content: Content) -> Any:
        return self._own.read(source, content)

    def export(self, value: Any, path: Path) -> None:
        self._own.export(value, path)
