"""One value to one file and back. The first result type that claims the value and holds it exactly stores it."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import table_reading
from airflow_provider_barca.formats.detect import table_type, type_name
from airflow_provider_barca.formats.faults import InexactError, full_disk_as_os_error
from airflow_provider_barca.formats.model import SERIALIZERS, TABLE_FORMATS, Content, Part, TableType
from airflow_provider_barca.formats.result_types import registry
from airflow_provider_barca.formats.result_types.base import ResultType
from airflow_provider_barca.formats.source import Source

log = logging.getLogger(__name__)


def write(value: object, path: Path, *, serializer: str | None = None, allow_pickle: bool = True) -> Content:
    """Store `value` in the local file `path`, so that it reads back unchanged. A full disk is an `OSError`."""
    if serializer is not None and serializer not in SERIALIZERS:
        raise BarcaError(f"There is no serializer {serializer!r}. Use one of: {', '.join(SERIALIZERS)}.")
    refusals: dict[str, object] = {}
    with full_disk_as_os_error(path):
        for result_type in registry.claimants(value, serializer):
            if result_type.format == "pickle":
                break
            try:
                return result_type.write(value, path)
            except InexactError as error:
                refusals.setdefault(result_type.format, str(error))
                path.unlink(missing_ok=True)  # Whoever follows the first file must not see it shrink.
        pickled = next(registry.claimants(value, "pickle"))
        if serializer == "pickle":
            return _write_pickle(pickled, value, path, allow_pickle, "serializer='pickle' asks for it")
        # JSON is tried for every value, so any other format's refusal says more.
        format = serializer or min(refusals, key=lambda format: format == "json")
        reason = f"{format} cannot hold it exactly: {refusals.get(format, f'a {type_name(value)} is not a table')}"
        if serializer not in (None, "parquet"):
            raise BarcaError(f"The result cannot be stored, because {reason}. Convert it, or remove `serializer=`.")
        content = _write_pickle(pickled, value, path, allow_pickle, reason)
        level = logging.WARNING if serializer or content.table_type else logging.INFO
        log.log(level, "The result is stored as a pickle, because %s.", reason)
        return content


def read(source: Source, content: Content, reader: TableType | None = None) -> Any:
    """The value in one artifact. A table arrives as `reader`'s type, or else as the type that was returned."""
    if reader and content.table_type and content.format in (*TABLE_FORMATS, "pickle"):
        return table_reading.read_parts([Part(source, content)], reader)
    return registry.of_format(content.format).read(source, content)


def extension_of(format: str) -> str:
    """Give the extension of the stored files of `format`."""
    return registry.of_format(format).extension


def _write_pickle(pickled: ResultType, value: object, path: Path, allow_pickle: bool, reason: str) -> Content:
    if not allow_pickle:
        raise BarcaError(
            f"The result, a {type_name(value)}, needs a pickle, because {reason}. But `[barca] allow_pickle` is off. "
            "Return a table, bytes or JSON values that need no pickle, or turn that option on."
        )
    try:
        return pickled.write(value, path)
    except BarcaError as error:
        if table_type(value):
            error.add_note(f"barca: a pickle was tried because {reason}.")
        raise
