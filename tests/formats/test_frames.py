"""What a table has besides its values: its index, its names and its metadata."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from airflow_provider_barca import formats
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import TableType
from tests.formats.compare import WRITERS, assert_identical, columns, read

OTHERS = [reader for reader in TableType if reader is not TableType.PANDAS]


def orders():
    return pd.DataFrame({"id": [10, 20, 30], "shop": ["a", "b", "a"], "total": [1.5, 2.5, 3.5]})


def with_attrs(frame):
    frame.attrs = {"source": {"version": 2}}
    return frame.set_flags(allows_duplicate_labels=False)


ALL = ["id", "shop", "total"]
FRAMES = {
    "named index": (lambda: orders().set_index("id"), ALL),
    "index that is also a column": (lambda: orders().set_index("id", drop=False), ALL),
    "filtered": (lambda: orders().iloc[[2, 0, 1]], ALL),
    "sliced": (lambda: orders()[::-2], ALL),
    "named range": (lambda: orders().rename_axis("row"), ["row", *ALL]),
    "two levels": (lambda: orders().set_index(["shop", "id"]), ["shop", "id", "total"]),
    "one level unnamed": (lambda: orders().set_index("shop", append=True), ["shop", "id", "total"]),
    "one level only": (lambda: orders().set_axis(pd.MultiIndex.from_arrays([[1, 2, 3]])), ALL),
    "frequency": (lambda: orders().set_axis(pd.date_range("2024", periods=3, freq="BME", tz="Asia/Tokyo")), ALL),
    "periods": (lambda: orders().set_axis(pd.period_range("2024", periods=3, freq="Q", name="q")), ["q", *ALL]),
    "categorical index": (lambda: orders().set_axis(pd.CategoricalIndex(["b", "a", "b"])), ALL),
    "interval index": (lambda: orders().set_axis(pd.interval_range(0, 3)), ALL),
    "range of labels": (lambda: pd.DataFrame(np.eye(2)), ["0", "1"]),
    "mixed labels": (
        lambda: orders().set_axis([1, "b", pd.Timestamp("2024")], axis=1),
        ["1", "b", "2024-01-01 00:00:00"],
    ),
    "object labels": (lambda: orders().set_axis(pd.Index(ALL, dtype=object), axis=1), ALL),
    "period labels": (
        lambda: orders().set_axis(pd.period_range("2024", periods=3, freq="Y"), axis=1),
        ["2024", "2025", "2026"],
    ),
    "pivot": (lambda: orders().pivot(index="shop", columns="id", values="total"), ["shop", "10", "20", "30"]),
    "two levels of labels": (
        lambda: orders().groupby("shop").agg({"total": ["min", "max"]}).reset_index(),
        ["shop", "total_min", "total_max"],
    ),
    "attrs and flags": (lambda: with_attrs(orders()), ALL),
    "odd names": (lambda: orders().set_axis(["^a.*$", "*", 'it\'s "b"'], axis=1), ["^a.*$", "*", 'it\'s "b"']),
    "odd names, filtered": (
        lambda: orders().set_axis(["^a.*$", "*", "a.b"], axis=1).iloc[[2, 0, 1]],
        ["^a.*$", "*", "a.b"],
    ),
}


@pytest.mark.parametrize("serializer", ["parquet", "arrow"])
@pytest.mark.parametrize("name", FRAMES)
def test_pandas_gets_all_back_and_others_get_the_named_columns(store, name, serializer):
    make, names = FRAMES[name]
    part = store(make(), serializer=serializer, allow_pickle=False)
    assert_identical(read(part), make())
    assert [name for name, _ in part.content.schema] == names
    streamed = columns(formats.to_batches(part.source, part.content).read_all())
    assert [name for name, _ in streamed] == names
    assert [columns(read(part, reader)) for reader in OTHERS] == [streamed] * len(OTHERS)


def test_plain_pandas_finds_the_index(store):
    frame = orders().set_index(["shop", "id"])
    assert_identical(pd.read_parquet(store(frame).source.location), frame)


@pytest.mark.parametrize(
    "frame",
    [
        orders().set_axis(pd.bdate_range("2024", periods=3, freq="C", holidays=["2024-01-02"])),
        orders().set_axis(["a", 1, None]),
        orders().rename_axis([("a", "b")]),
        orders().set_axis(pd.MultiIndex([[1], ["a"]], [[0, -1, 0], [0, 0, 0]])),
    ],
)
def test_an_index_that_parquet_cannot_hold_is_pickled(store, frame, caplog):
    assert_identical(read(store(frame)), frame)
    assert "index" in caplog.text


@pytest.mark.parametrize("names", [["id", "ID"], ["a", "a"], ["", "b"]])
def test_awkward_names_are_kept_or_named(store, names):
    table = pa.Table.from_arrays([[1], ["x"]], names)
    for value in (table, formats.from_arrow(table, TableType.PANDAS)):
        part = store(value)
        for reader in TableType:
            if reader is TableType.DUCKDB or (names == ["a", "a"] and "polars" in reader.value):
                with pytest.raises(BarcaError, match=repr(names[0])):
                    read(part, reader)
            else:
                assert columns(read(part, reader)) == [(names[0], [1]), (names[1], ["x"])]


def test_a_relation_keeps_names_that_clash(store):
    relation = duckdb.sql("SELECT 1 AS id, 2 AS id, 3::HUGEINT AS ID")
    assert_identical(read(store(relation)), relation)


@pytest.mark.parametrize("serializer", ["parquet", "arrow"])
@pytest.mark.parametrize(
    "value", [pd.DataFrame(), orders()[[]], pl.DataFrame(height=3), pa.table({"a": [1]}).select([])]
)
def test_no_columns(store, value, serializer):
    part = store(value, serializer=serializer)
    assert_identical(read(part), value)
    assert {read(part, reader).shape for reader in (TableType.PANDAS, TableType.POLARS, TableType.ARROW)} == {
        value.shape
    }
    with pytest.raises(BarcaError, match="no columns"):
        read(part, TableType.DUCKDB)


@pytest.mark.parametrize("serializer", ["parquet", "arrow", "csv"])
def test_arrow_keeps_its_metadata(store, serializer):
    schema = pa.schema([pa.field("a", pa.int8(), nullable=False, metadata={"unit": "kg"})], {"by": b"\xff"})
    table = pa.table({"a": [1]}, schema)
    assert read(store(table, serializer=serializer)).equals(table, check_metadata=True)


@pytest.mark.parametrize("serializer", ["parquet", "arrow", "csv"])
def test_a_pandas_frame_is_writable(store, serializer):
    frame = orders().assign(at=pd.Timestamp("2024", tz="UTC"), n=pd.array([1, None, 3]), c=pd.Categorical(list("aba")))
    part = store(frame, serializer=serializer)
    back = read(part)
    for position in range(frame.shape[1]):
        back.iloc[0, position] = frame.iloc[1, position]
    assert back.iloc[0].equals(back.iloc[1].rename(0))
    assert_identical(read(part), frame)


def test_times_that_numpy_and_python_lack_reach_pandas(store):
    table = pa.table({"least": pa.array([-(2**63)], pa.timestamp("ns")), "far": pa.array([10**7], pa.date32())})
    assert pa.table(read(store(table), TableType.PANDAS)).equals(table)


def test_writing_to_a_frame_leaves_its_arrow_table_alone():
    table = pa.table({"a": [1, 2]})
    frame = formats.from_arrow(table, TableType.PANDAS)
    frame.iloc[0, 0] = 9
    assert table["a"].to_pylist() == [1, 2]


@pytest.mark.parametrize("writer", WRITERS.values())
def test_csv_keeps_text_as_written(store, writer):
    texts = ["NA", "007", "T", "", None, 'a,"b"\r\n', " x ", "y" * 5_000_000]
    part = store(formats.from_arrow(pa.table({"a\nb": texts}), writer), serializer="csv")
    assert [columns(read(part, reader)) for reader in TableType] == [[("a\nb", texts)]] * len(TableType)


def test_csv_has_a_header_and_no_index(store):
    part = store(orders().iloc[[2, 0]].set_index("id", append=True), serializer="csv")
    assert bytes(part.source.read()) == b'"id","shop","total"\n30,"a",3.5\n10,"a",1.5\n'
    assert_identical(read(part), orders().iloc[[2, 0]].reset_index(drop=True))
