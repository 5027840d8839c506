"""A sink's path, rendered so that no value leads it out of the folder that its author wrote."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import jinja2
import jinja2.meta

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import File
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.batch import Batch
from airflow_provider_barca.store.delivery import Delivery
from airflow_provider_barca.store.reading import is_unread
from airflow_provider_barca.utils.nesting import substitute

# The author's own folder: a setting that opens the path, or else the levels before the first template.
_FIXED_FOLDER = re.compile(r"\{\{\s*(var|conn|params)\.[\w.]+\s*\}\}/|((?!\{[{%#]).)*/|", re.DOTALL)
_BAD_LEVEL = re.compile(r"(^|/)\.{0,2}(/|$)|[\x00-\x1f\x7f\ud800-\udfff]")


def render_path(template: str, names: Mapping[str, Any], environment: jinja2.Environment) -> str:
    """`names` may hold unread artifacts and deliveries. Only those that the template uses are looked at."""
    environment = environment.overlay(finalize=_as_text, undefined=jinja2.StrictUndefined)

    def render(text: str) -> str:
        used = jinja2.meta.find_undeclared_variables(environment.parse(text))
        return environment.from_string(text).render({name: _shown(names[name]) for name in used if name in names})

    fixed = _FIXED_FOLDER.match(template)[0]  # type: ignore[index]
    try:
        folder = render(fixed)
        rest = render(template[len(fixed) :])
    except jinja2.TemplateError as error:
        raise BarcaError(
            f"Its path cannot be rendered: {error}. It sees the step's arguments, its partition and Airflow's context."
        ) from error
    if fixed != template and _BAD_LEVEL.search(rest.removesuffix("/") if template.endswith("/") else rest):
        raise BarcaError(
            f"Its path would go on as {rest!r}, which is not a place inside {folder or './'}. "
            "Give values that make no level empty, '.' or '..', and hold no control character."
        )
    if folder == "/" != fixed:
        raise BarcaError(f"{fixed[:-1]} is empty. Set it to a folder.")
    return (folder.rstrip("/") + "/" if "{{" in fixed else folder or "./" * ("{" in template)) + rest


def _shown(value: Any) -> Any:
    if isinstance(value, Batch) and len(value) == 1:
        value = value[0]
    return substitute(value, is_unread, _described)


def _described(item: Artifact | Delivery) -> Any:
    """A file by its name, a table by its reference, and any other value as itself."""
    if isinstance(item, Delivery):
        return item.file()
    if item.returned == "File":
        source = item.store.objects.source(item.key, item.size_bytes)
        return File.from_source(source, size_bytes=item.size_bytes, version=item.digest, name=item.details["name"])
    if item.holds_row:
        return _shown(item.store.unpack(item))
    return item if item.table_type or item.format == "file" else item.store.load(item)


def _as_text(value: object) -> str:
    if value is None or isinstance(value, Artifact | File | list | tuple | dict | bytes):
        raise BarcaError(
            f"Its path is given {value!r:.100}, which is no name. Use text or a number, such as a file's .stem."
        )
    return str(value)
