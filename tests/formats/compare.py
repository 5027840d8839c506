"""What a table of any library holds, in plain Python, so that libraries can be compared with each other."""

import datetime as dt
import uuid

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from airflow_provider_barca import formats
from airflow_provider_barca.formats import TableType

IS_DUCKDB_1 = duckdb.__version__.startswith("1.")
WRITERS = {
    "pandas": TableType.PANDAS,
    "polars": TableType.POLARS,
    "pyarrow": TableType.ARROW,
    "duckdb": TableType.DUCKDB,
}


def read(part, reader=None):
    return formats.read(part.source, part.content, reader)


def columns(table):
    """A list of each column's name and values."""
    if isinstance(table, pl.LazyFrame):
        table = table.collect()
    if isinstance(table, duckdb.DuckDBPyRelation):
        table = table.to_arrow_table()
    if isinstance(table, pd.DataFrame):
        return [(name, plain(_pandas_cells(column))) for name, column in table.items()]
    if isinstance(table, pl.DataFrame):
        return [(column.name, plain(_polars_cells(column))) for column in table]
    return [(name, plain(_arrow_cells(column))) for name, column in zip(table.column_names, table.columns, strict=True)]


def _pandas_cells(column):
    if isinstance(column.dtype, pd.ArrowDtype):
        return _arrow_cells(pa.array(column))
    if column.dtype == object:
        return column.tolist()
    return [None if is_missing else cell for cell, is_missing in zip(column.array, column.array.isna(), strict=True)]


def _polars_cells(column):
    return (
        column.to_list() if "128" in str(column.dtype) or column.dtype == pl.Object else _arrow_cells(column.to_arrow())
    )


def _arrow_cells(column):
    if pa.types.is_time(column.type):  # Python's times have no nanoseconds
        nanoseconds = column.cast(pa.time64("ns")).cast(pa.int64()).to_pylist()
        return [None if value is None else ("time", value) for value in nanoseconds]
    return column.to_pylist(maps_as_pydicts="strict")


def plain(value):
    """A value that equals another library's form of the same value, and nothing else."""
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, pa.MonthDayNano):
        return ("months", *value) if value.months else ("duration", value.days * 86_400 * 10**9 + value.nanoseconds)
    if isinstance(value, list | np.ndarray) or (type(value) is tuple and value[:1] != ("time",)):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, dt.timedelta):
        return "duration", _nanoseconds(value)
    if isinstance(value, dt.datetime):
        stamp = pd.Timestamp(value)
        return "zoned" if value.tzinfo else "naive", int(stamp.asm8.view("int64")) * _NANOSECONDS[stamp.unit]
    if isinstance(value, dt.time):
        return "time", (((value.hour * 60 + value.minute) * 60 + value.second) * 10**6 + value.microsecond) * 1000
    if isinstance(value, bool | np.bool_):
        return "bool", bool(value)
    if isinstance(value, float | np.floating):
        return "float", repr(float(value))
    if isinstance(value, pd.Interval):
        return {"left": plain(value.left), "right": plain(value.right)}
    return str(value) if isinstance(value, uuid.UUID | pd.Period) else value


_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def _nanoseconds(duration):
    if isinstance(duration, pd.Timedelta):
        return int(duration.asm8.view("int64")) * _NANOSECONDS[duration.unit]
    return duration // dt.timedelta(microseconds=1) * 1000


def assert_identical(actual, expected):
    """Equal in values, types, names, order and index, by the measure of the library itself."""
    assert type(actual) is type(expected)
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(
            actual, expected, check_exact=True, check_index_type="equiv", check_column_type=True
        )
        assert type(actual.index) is type(expected.index)
        assert actual.attrs == expected.attrs
        for (_, ours), (_, theirs) in zip(actual.items(), expected.items(), strict=True):
            assert theirs.dtype != object or [_classes(cell) for cell in ours] == [_classes(cell) for cell in theirs]
    elif isinstance(expected, duckdb.DuckDBPyRelation):
        assert (actual.columns, list(map(str, actual.types))) == (expected.columns, list(map(str, expected.types)))
        as_text = ", ".join(f"#{position + 1}::VARCHAR" for position in range(len(expected.columns)))
        assert actual.project(as_text).fetchall() == expected.project(as_text).fetchall()
    elif isinstance(expected, pa.Table):
        assert actual.schema.equals(expected.schema)
        assert (actual.schema.metadata, len(actual)) == (expected.schema.metadata, len(expected))
        assert actual.equals(expected) or columns(actual) == columns(expected)  # NaN is not equal to itself
    else:
        actual, expected = actual.lazy().collect(), expected.lazy().collect()
        assert (actual.schema, actual.height) == (expected.schema, expected.height)
        assert columns(actual) == columns(expected)


def _classes(cell):
    items = cell.values() if isinstance(cell, dict) else cell if isinstance(cell, list | tuple) else ()
    return type(cell), getattr(cell, "dtype", None), [_classes(item) for item in items]
