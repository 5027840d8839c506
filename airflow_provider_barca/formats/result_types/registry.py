"""Which types there are, and in which order they are asked."""

from __future__ import annotations

import logging
from collections.abc import Iterator

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.model import TABLE_FORMATS
from airflow_provider_barca.formats.result_types import installed
from airflow_provider_barca.formats.result_types.arrays import NumpyArray
from airflow_provider_barca.formats.result_types.base import ResultType
from airflow_provider_barca.formats.result_types.figures import Figure
from airflow_provider_barca.formats.result_types.files import RawFile
from airflow_provider_barca.formats.result_types.json_values import JsonValue, Text
from airflow_provider_barca.formats.result_types.pickles import Pickled
from airflow_provider_barca.formats.result_types.streams import ArrowStream, Frames
from airflow_provider_barca.formats.result_types.tables import ArrowTable, DuckDBTable, PandasTable, PolarsTable

log = logging.getLogger(__name__)

_TABLES = (PandasTable, PolarsTable, ArrowTable, DuckDBTable, Frames)

# Other packages' types are asked between these two, so an ordinary result never looks for them.
_FIRST = (*(table("parquet") for table in _TABLES), RawFile(), NumpyArray(), Text(), JsonValue())
_LAST = (ArrowStream("parquet"), Figure(), Pickled())

_ON_REQUEST = [table(format) for format in TABLE_FORMATS if format != "parquet" for table in (*_TABLES, ArrowStream)]
_BUILT_IN = (*_FIRST, *_LAST, *_ON_REQUEST)
_BY_FORMAT = {each.format: each for each in _BUILT_IN}


def claimants(value: object, format: str | None = None) -> Iterator[ResultType]:
    """Yield the types that claim `value`, in the order to try them; with `format`, only the built-in ones of that."""
    asked = _in_order() if format is None else (each for each in _BUILT_IN if each.format == format)
    return (each for each in asked if each.claims(value))


def of_format(format: str) -> ResultType:
    """Find the type that reads files of `format`. One that is not installed is an error."""
    return _BY_FORMAT.get(format) or installed.load(format)


def exporters(format: str, extension: str) -> list[ResultType]:
    """List the types that may write a result that is stored as `format` to a sink with `extension`."""
    own = [] if format in _BY_FORMAT else [installed.load(format)]
    return [each for each in (*own, *_BUILT_IN) if extension in each.sink_extensions]


def _in_order() -> Iterator[ResultType]:
    yield from _FIRST
    for name in sorted(installed.entry_points().names):
        try:
            if name in _BY_FORMAT:
                raise BarcaError(f"The entry point {name!r} in {installed.GROUP} has a built-in format's name.")
            found = installed.load(name)
        except BarcaError as error:
            log.warning("%s Meanwhile results are stored without it.", error)
        else:
            yield found
    yield from _LAST
