"""`BarcaPartitionSensor` on what a sink wrote."""

import datetime as dt
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from airflow_provider_barca import barca_task, sink
from airflow_provider_barca.sensors import BarcaPartitionSensor
from airflow_provider_barca.store.reading import read_as
from tests.local_airflow import day

KEYS = {
    "text": pl.Series(["007", "7", "true", "", "a/b 5% é"]),
    "null": pl.Series(["7", None]),
    "all null": pl.Series([None], dtype=pl.Int64),
    "integer": pl.Series([7, -1, 2**53 + 1]),
    "small integer": pl.Series([7, None], dtype=pl.UInt8),
    "boolean": pl.Series([True, False]),
    "date": pl.Series([dt.date(2024, 2, 29), None]),
    "timestamp": pl.Series([dt.datetime(2024, 1, 1, 2, 3, 4, 5)]).dt.replace_time_zone("Asia/Kolkata"),
    "decimal": pl.Series([Decimal("1.50")]),
    "float": pl.Series([0.1 + 0.2, float("nan"), -1e300]),
}


@pytest.fixture
def found(folder, local):
    def find(partition, path=""):
        return BarcaPartitionSensor(task_id="wait", path=folder.url + path, partition=partition, settle=0).check({})

    return find


@pytest.mark.parametrize("kind", KEYS)
def test_keys_keep_their_values_and_types(folder, found, kind):
    frame = pl.DataFrame({"n": range(len(KEYS[kind])), "shop": 7, "k": KEYS[kind]}).cast({"shop": pl.Int64})
    folder.write(frame.drop("shop"), on={"shop": 7}, by="k")
    assert_frame_equal(read_as(found({"shop": "7"}), pl.DataFrame).sort("n"), frame)


@pytest.mark.parametrize("serializer", ["parquet", "csv", "json"])
@pytest.mark.parametrize("reader", [pd.DataFrame, pl.LazyFrame, pa.Table, duckdb.DuckDBPyRelation])
def test_in_every_format_and_reader(folder, found, serializer, reader):
    rows = [{"n": 1, "d": dt.date(2024, 1, 1), "k": "007"}, {"n": 2, "d": dt.date(2024, 1, 1), "k": None}]
    folder.write(pl.DataFrame(rows), by="dk", serializer=serializer)
    read = read_as(found({"d": "2024-01-01"}), reader)
    assert pl.DataFrame(pa.table(read.collect() if reader is pl.LazyFrame else read)).sort("n").to_dicts() == rows


def test_a_sensor_whose_path_is_inside_the_dataset(folder, found):
    folder.write(pl.DataFrame({"n": [1], "k": [True]}), on={"ds": "x"}, by="k")
    assert read_as(found({"k": "true"}, "/ds=x"), pl.DataFrame).rows() == [(1, True)]


def test_from_a_step_through_a_sensor_to_a_step(anywhere, store_url):
    seen = []
    with anywhere.dag() as dag:

        @barca_task(partition_on="ds")
        @sink(f"{store_url}-out/", partition_by="k")
        def write():
            return pl.DataFrame({"n": [1, 2], "k": [7, None], "ds": dt.date(2024, 1, 2)})

        @barca_task
        def read(rows: pl.DataFrame):
            seen.extend(rows.sort("n").rows())

        options = {"partition": {"ds": "{{ ds }}"}, "settle": 0, "timeout": 5}
        read((write() >> BarcaPartitionSensor(task_id="wait", path=f"{store_url}-out", **options)).output)
    anywhere.run(dag, logical_date=day(2)).succeeded()
    assert seen == [(1, dt.date(2024, 1, 2), 7), (2, dt.date(2024, 1, 2), None)]


def test_rows_keep_their_order_past_ten_files(folder, found):
    folder.write(pl.DataFrame({"n": range(12)}), on={"shop": 7}, rows_per_file=1)
    assert read_as(found({"shop": 7}), pl.DataFrame)["n"].to_list() == list(range(12))
