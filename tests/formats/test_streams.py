"""An iterator of tables is stored as one."""

import io
import os
import subprocess
import sys

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from airflow_provider_barca import BarcaError, formats
from airflow_provider_barca.formats import TableType
from tests.formats.catalogue import CASES
from tests.formats.compare import WRITERS, assert_identical, columns, read
from tests.stores import label, open_store

MAKERS = {
    TableType.PANDAS: lambda n: pd.DataFrame({"n": [n]}),
    TableType.POLARS: lambda n: pl.DataFrame({"n": [n]}),
    TableType.POLARS_LAZY: lambda n: pl.LazyFrame({"n": [n]}),
    TableType.ARROW: lambda n: pa.record_batch({"n": [n]}),
    TableType.DUCKDB: lambda n: duckdb.sql(f"select {n} as n"),
}
PEAK = """
import re, sys, numpy as np, pandas as pd
from pathlib import Path
from airflow_provider_barca import formats
count, rows = map(int, sys.argv[2:])
frames = (pd.DataFrame(np.random.default_rng(n).random((rows, 4))) for n in range(count))
assert formats.write(frames, Path(sys.argv[1])).rows == count * rows
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


@pytest.fixture
def artifacts(tmp_path):
    return open_store(str(tmp_path))


def save(artifacts, *frames, **options):
    return artifacts.save((frame for frame in frames), label(), **options)


def stored_files(artifacts):
    return [name for _, _, names in os.walk(artifacts.objects.locate("")) for name in names]


@pytest.mark.parametrize("first", TableType)
def test_frames_of_any_library_come_back_as_one_table_of_the_first(store_url, first):
    artifacts = open_store(store_url)
    artifact = save(artifacts, MAKERS[first](0), *(make(n) for n, make in enumerate(MAKERS.values(), 1)))
    assert (artifact.format, artifact.table_type, artifact.rows, artifact.length) == ("parquet", first, 6, None)
    assert formats.table_type(table := artifacts.load(artifact)) is first
    assert columns(table) == columns(pl.DataFrame({"n": range(6)}))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.writer}: {case.name}")
def test_every_type_is_as_exact_as_in_tables_that_are_read_as_one(store, case):
    if case.is_pickled:
        with pytest.raises(BarcaError, match="'x'"):
            store(iter([case.make()]))
        return
    assert_identical(read(store(iter([case.make()]))), case.make())
    united = formats.read_parts([store(case.make())] * 3, WRITERS[case.writer])
    assert_identical(read(store(case.make() for _ in range(3))), united)


def test_columns_are_united_by_name_and_widened(artifacts):
    frames = [
        pl.DataFrame({"a": pl.Series([1], dtype=pl.Int8), "b": [None]}),
        pl.DataFrame({"b": ["x"], "a": [300]}),
        pl.DataFrame(),
        pl.DataFrame({"a": [0.5], "c": [True]}),
    ]
    expected = pl.DataFrame({"a": [1.0, 300.0, 0.5], "b": [None, "x", None], "c": [None, None, True]})
    assert_identical(artifacts.load(save(artifacts, *frames)), expected)


def test_the_chunks_of_a_csv_file_come_back_as_the_whole(artifacts):
    text = "key,n,word\n" + "".join(f"k{n},{n if n != 250 else ''},w{n % 3}\n" for n in range(300))
    for options in ({}, {"index_col": "key"}):
        artifact = artifacts.save(pd.read_csv(io.StringIO(text), chunksize=2, **options), label())
        assert_identical(artifacts.load(artifact), pd.read_csv(io.StringIO(text), **options))


def test_periods_and_categories_that_differ_by_frame_keep_their_values(artifacts):
    months = pd.DataFrame({"month": pd.period_range("2024-01", periods=4, freq="M")})
    assert_identical(artifacts.load(save(artifacts, *(months[n : n + 1] for n in range(4)))), months)
    words = pl.DataFrame({"word": [f"w{n}" for n in range(200)]}, schema={"word": pl.Categorical})
    assert_identical(artifacts.load(save(artifacts, *words.iter_slices(1))), words)


def test_a_frame_is_taken_before_the_next_is_made(artifacts):
    def frames():
        with duckdb.connect() as connection:
            for n in range(3):
                connection.execute(f"create or replace table t as select {n} as n")
                yield connection.table("t")

    assert artifacts.load(artifacts.save(frames(), label())).fetchall() == [(0,), (1,), (2,)]


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([{"a": [1]}, {"a": [2]}, {"a": ["x"]}], "Frame 3 .* column 'a' is int64 in one and string in another"),
        ([{"a": [1]}, {"a": [2**53 + 1]}, {"a": [0.5]}], "Frame 2 .* column 'a' does not fit float64"),
        ([{"a": [1]}, {"a": [1j]}], "Frame 2 .* column 'a'"),
        ([], "yielded nothing.* an empty table"),
    ],
)
def test_what_is_no_one_table_is_refused(artifacts, frames, message):
    with pytest.raises(BarcaError, match=message):
        save(artifacts, *map(pd.DataFrame, frames))
    assert stored_files(artifacts) == []


def test_an_item_that_is_no_table_is_refused_and_ends_the_generator(artifacts):
    ended = []

    def items():
        try:
            yield from (pl.DataFrame({"a": [1]}), {"a": 2}, pl.DataFrame({"a": [3]}))
        finally:
            ended.append(True)

    with pytest.raises(BarcaError, match=r"Item 2 .* dict, not a table.* a list"):
        artifacts.save(generator := items(), label())
    assert (ended, list(generator), stored_files(artifacts)) == ([True], [], [])


def test_an_error_in_the_generator_is_raised_as_it_is_and_stores_nothing(artifacts):
    with pytest.raises(ZeroDivisionError):
        artifacts.save((pl.DataFrame({"a": [1 / n]}) for n in (2, 1, 0)), label())
    assert stored_files(artifacts) == []


@pytest.mark.parametrize("serializer", ["csv", "arrow"])
def test_other_table_formats(artifacts, serializer):
    artifact = save(artifacts, *map(MAKERS[TableType.POLARS], (1, 2)), serializer=serializer)
    assert (artifact.format, artifacts.load(artifact)["n"].to_list()) == (serializer, [1, 2])


def test_an_open_file_is_no_stream_of_tables(artifacts):
    assert artifacts.load(artifacts.save(io.BytesIO(b"a\n"), label())).read() == b"a\n"


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_memory_does_not_grow_with_the_frames(tmp_path):
    def peak_kb(count):
        command = [sys.executable, "-c", PEAK, tmp_path / "table", str(count), "50000"]
        return int(subprocess.check_output(command))

    few, many = peak_kb(60), peak_kb(240)  # The second has 288 MB more.
    (tmp_path / "table").unlink()
    assert many - few < 60_000
