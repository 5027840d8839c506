"""numpy arrays, Arrow streams and figures as results."""

import errno
import subprocess
import sys
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure

from airflow_provider_barca import BarcaError, formats
from airflow_provider_barca.formats import TableType
from tests.formats.compare import read

ARRAYS = [
    np.array([0.1, -0.0, np.nan, np.inf]),
    np.array([0x7FF8000000000123], "u8").view("f8"),
    np.arange(24, dtype=">i2").reshape(2, 3, 4),
    np.asfortranarray(np.arange(6).reshape(2, 3)),
    np.arange(10)[::-3],
    np.array(7),
    np.empty((0, 3), "f2"),
    np.array(["é", "a\0b"]),
    np.array([b"\xff"]),
    np.array([1j], "c8"),
    np.array(["2024-01-01", "NaT"], "M8[ns]"),
    np.array([(1, [2, 3], ("x",))], [("a", "i1"), ("b", "f4", 2), ("c", [("d", "U2")])]),
]
NOT_FOR_NPY = [
    np.array([1, "a"], object),
    np.array(["a"], np.dtypes.StringDType()),
    np.ma.array([1, 2], mask=[True, False]),
    np.rec.array([(1, 2)], names="a,b"),
    np.zeros(1, [("a", "O")]),
    np.zeros(1, np.dtype("i1,f8", align=True)),
    np.zeros(1, np.dtype("f8", metadata={"unit": "m"})),
    np.zeros(1, [("a", np.dtype("f8", metadata={"unit": "m"}))]),
    np.zeros(1, {"names": ["a", "b"], "formats": ["i4", "i2"], "offsets": [0, 0]}),
    np.zeros(1, [(f"column {number}", "i1") for number in range(1000)]),
]


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: f"{array.dtype.str}{array.shape}")
def test_an_array_is_an_ordinary_npy_file_with_the_same_bits(store, array):
    part = store(array, allow_pickle=False)
    assert part.content.format == "npy"
    for back in (read(part), np.load(part.source.location)):
        assert (type(back), back.dtype, back.shape) == (np.ndarray, array.dtype, array.shape)
        assert (back.tobytes(), np.isfortran(back), back.flags.writeable) == (
            array.tobytes(),
            np.isfortran(array),
            True,
        )


@pytest.mark.parametrize("array", NOT_FOR_NPY, ids=range(len(NOT_FOR_NPY)))
def test_what_npy_would_alter_is_pickled(store, array):
    part = store(array)
    assert (part.content.format, type(read(part)), repr(read(part))) == ("pickle", type(array), repr(array))
    with pytest.raises(BarcaError, match="npy cannot hold it exactly"):
        store(array, allow_pickle=False)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_an_array_on_a_full_disk(tmp_path):
    (tmp_path / "full").symlink_to("/dev/full")
    with pytest.raises(OSError) as raised:
        formats.write(np.zeros(100_000), tmp_path / "full")
    assert raised.value.errno == errno.ENOSPC


@pytest.mark.parametrize("format", ["parquet", "csv", "arrow", "npy", "json", "absent"])
def test_only_the_format_pickle_is_unpickled(store, format):
    """The store checks its trust in a pickle by that name."""
    part = store((1, 2))
    with pytest.raises((BarcaError, ValueError, msgspec.DecodeError)):
        formats.read(part.source, replace(part.content, format=format))


class Foreign:
    """A table of a library that barca does not know."""

    def __init__(self, data):
        self.data = data

    def __arrow_c_stream__(self, requested_schema=None):
        return self.data.__arrow_c_stream__(requested_schema)


PLAIN = pa.table({"n": [1, None, 2**60], "text": ["a", "", None], "list": [[0.5], [], None]})
ORDERED = pa.DictionaryArray.from_arrays(pa.array([2, 0, None], "int8"), ["low", "unused", "high"], ordered=True)
STREAMS = {
    "foreign": lambda table: Foreign(table.to_reader(2)),
    "reader": lambda table: table.to_reader(2),
    "batch": lambda table: pa.record_batch([column.combine_chunks() for column in table], schema=table.schema),
}


@pytest.mark.parametrize("serializer", [None, "arrow"])
@pytest.mark.parametrize("table", [PLAIN, PLAIN.append_column("level", ORDERED)], ids=["plain", "categories"])
@pytest.mark.parametrize("kind", STREAMS)
def test_an_arrow_stream_is_read_as_its_table_would_be(store, kind, table, serializer):
    part = store(STREAMS[kind](table), serializer=serializer, allow_pickle=False)
    assert (part.content.format, part.content.rows) == (serializer or "parquet", 3)
    assert read(part).equals(table)
    assert read(part, TableType.POLARS).equals(read(store(table), TableType.POLARS))
    assert read(part, TableType.PANDAS).equals(read(store(table), TableType.PANDAS))
    assert read(part, TableType.DUCKDB).fetchall() == read(store(table), TableType.DUCKDB).fetchall()


@pytest.mark.parametrize("table", [PLAIN, PLAIN.append_column("level", ORDERED)], ids=["plain", "categories"])
def test_a_stream_with_no_batch_keeps_its_columns(store, table):
    back = read(store(pa.RecordBatchReader.from_batches(table.schema, [])))
    assert (len(back), back.schema) == (0, table.schema)


def test_a_stream_is_not_gathered_in_memory(store):
    held, before = [], pa.total_allocated_bytes()

    def batches():
        for number in range(100):
            held.append(pa.total_allocated_bytes() - before)
            yield pa.record_batch({"n": pa.repeat(number, 1 << 20)})

    part = store(Foreign(pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches())))
    assert part.content.rows == 100 << 20 and max(held) < (800 << 20) / 3


def test_an_error_in_a_reader_is_the_users_own(store):
    with pytest.raises(ZeroDivisionError):
        store(pa.RecordBatchReader.from_batches(PLAIN.schema, (1 / 0 for _ in "a")))


def test_a_stream_that_parquet_cannot_hold_is_an_error_unless_it_is_in_memory(store):
    table = pa.table({"u": pa.UnionArray.from_sparse(pa.array([0], "int8"), [pa.array([1])])})
    with pytest.raises(BarcaError, match=r"Foreign cannot be stored as parquet.*'u'"):
        store(Foreign(table.to_reader()))
    assert read(store(batch := table.to_batches()[0])).equals(batch)


@pytest.mark.parametrize("values", [[1, 2], [{"a": 1}]], ids=["numbers", "structs"])
@pytest.mark.parametrize("make", [pd.Series, pl.Series, lambda values: pa.chunked_array([values])])
def test_a_column_is_no_table(store, make, values):
    part = store(column := make(values))
    assert (part.content.format, type(read(part))) == ("pickle", type(column)) and read(part).equals(column)


def test_what_else_has_the_method_and_is_pickled(store):
    assert type(read(store(Foreign(pa.chunked_array([[1]]))))) is Foreign
    assert type(read(store(Foreign(PLAIN), serializer="pickle"))) is Foreign
    assert read(store(Foreign)) is Foreign


def test_a_figure_with_a_lambda_says_what_to_do(store):
    (figure := Figure()).subplots().yaxis.set_major_formatter(lambda value, _: f"{value}%")
    with pytest.raises(BarcaError, match=r"figure cannot be pickled.*File\(path\)"):
        store(figure)


@pytest.mark.parametrize(
    ("library", "value", "looks"),
    [("numpy", "numpy.ones(2)", 0), ("polars", "polars.DataFrame({'a': [1]})", 0), ("os", "'a'", 0), ("os", "(1,)", 1)],
)
def test_no_other_library_is_imported_and_only_an_unusual_value_looks_for_packages(tmp_path, library, value, looks):
    script = f"""
import pathlib, sys, {library}
before = set(sys.modules)
from airflow_provider_barca import formats
path = pathlib.Path(sys.argv[1])
formats.read(formats.source.LocalSource(path), formats.write({value}, path))
formats.exporters("json", ".png")
new = {{"matplotlib", "numpy", "pandas", "pyarrow"}} & sys.modules.keys() - before
print(sorted(new), formats.result_types.installed.entry_points.cache_info().misses)
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a"], text=True) == f"[] {looks}\n"
