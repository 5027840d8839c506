"""A module for each table library. Each is imported only when a value or an annotation names its library."""

import importlib
from types import ModuleType

from airflow_provider_barca.formats.model import TableType

_ARROW_SIDES = {
    TableType.PANDAS: "pandas",
    TableType.POLARS: "polars_arrow",
    TableType.POLARS_LAZY: "polars_arrow",
    TableType.ARROW: "pyarrow",
    TableType.DUCKDB: "duckdb_arrow",
}


def arrow_side(kind: TableType) -> ModuleType:
    """The module that turns such tables into Arrow, with `outgoing`, and back, with `read` or, lazily, `stream`."""
    return importlib.import_module(f"{__name__}.{_ARROW_SIDES[kind]}")
