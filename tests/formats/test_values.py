"""The value picks the format, and what cannot be stored is refused with its remedy."""

import collections
import enum
import errno
import json
import sqlite3
import subprocess
import sys
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from airflow_provider_barca import formats
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import File, TableType
from airflow_provider_barca.formats.json import MAX_DEPTH
from tests.formats.compare import WRITERS, read


class Colour(enum.StrEnum):
    RED = "red"


class Count(int):
    pass


class Orders(pd.DataFrame):
    pass


def nest(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    "value",
    [None, True, -0.0, 1e22, 10**400, "\0é", ["\ud800", "é"], {"a": [float("nan"), float("-inf")]}, nest(MAX_DEPTH)],
    ids=lambda value: ascii(value)[:20],
)
def test_json_values_come_back_the_same(store, value):
    part = store(value)
    assert part.content.format == "json"
    assert repr(read(part, TableType.POLARS)) == repr(value) == repr(json.loads(bytes(part.source.read())))


def test_numpy_numbers_count_as_pythons(store):
    part = store([np.int64(2**53 + 1), np.float32(0.5), np.bool_(True), np.float64("inf"), np.uint64(2**64 - 1)])
    assert (part.content.format, repr(read(part))) == ("json", repr([2**53 + 1, 0.5, True, float("inf"), 2**64 - 1]))


ALTERED_BY_JSON = [
    (1, 2),
    {1: "a"},
    {Colour.RED: 1},
    [{"a": Decimal(1)}],
    Colour.RED,
    [Count(1)],
    collections.OrderedDict(a=1),
    {"a": b"x"},
    bytearray(b"x"),
    np.timedelta64(1, "s"),
    np.longdouble(1),
    "\ud83d" + "\ude00",
    nest(MAX_DEPTH + 1),
]


@pytest.mark.parametrize("value", ALTERED_BY_JSON, ids=lambda value: ascii(value)[:20])
def test_what_json_would_alter_is_pickled_or_refused(store, value):
    part = store(value)
    assert (part.content.format, type(read(part)), repr(read(part))) == ("pickle", type(value), repr(value))
    with pytest.raises(BarcaError, match="json cannot hold it exactly"):
        store(value, serializer="json")
    with pytest.raises(BarcaError, match=r"\[barca\] allow_pickle"):
        store(value, allow_pickle=False)


def test_an_integer_past_pythons_limit_of_digits_survives(store):
    assert read(store([10**5000])) == [10**5000]


def test_cycles_survive(store):
    cycle = []
    cycle += [cycle, cycle]
    back = read(store(cycle))
    assert back[0] is back
    assert store(pd.DataFrame({"x": [cycle]})).content.format == "pickle"


def test_bytes_and_files_are_kept_as_they_are(store, tmp_path):
    assert read(store(b"")) == b""
    (tmp_path / "a.pdf").write_bytes(b"%PDF")
    part = store(File(tmp_path / "a.pdf"))
    assert (part.content.format, read(part).name, read(part).read_bytes()) == ("file", "a.pdf", b"%PDF")
    with pytest.raises(BarcaError, match=r"gone\.pdf"):
        store(File(tmp_path / "gone.pdf"))


@pytest.mark.parametrize("make", [lambda: pl.LazyFrame({"a": [1]}), lambda: duckdb.sql("SELECT 1"), lambda: File("a")])
def test_a_nested_lazy_value_points_to_outputs(store, make):
    with pytest.raises(BarcaError, match="outputs="):
        store({"good": [make()]})


@pytest.mark.parametrize("make", [lambda: sqlite3.connect(":memory:"), lambda: (n for n in [1]), lambda: [lambda: 1]])
def test_a_live_object_says_to_return_data(store, make):
    with pytest.raises(BarcaError, match="Return data"):
        store(make())


def test_serializers(store, caplog):
    with pytest.raises(BarcaError, match="parquet, json, pickle, csv, arrow"):
        store(1, serializer="avro")
    for serializer in ("csv", "arrow"):
        with pytest.raises(BarcaError, match="a dict is not a table"):
            store({}, serializer=serializer)
    assert store({"a": 1}, serializer="parquet").content.format == "pickle"
    assert "a dict is not a table" in caplog.text


@pytest.mark.parametrize("reader", TableType)
def test_a_pickled_table_goes_only_to_its_own_library(store, reader):
    part = store(formats.from_arrow(pa.table({"a": [1]}), reader), serializer="pickle")
    assert formats.table_type(read(part)) is reader
    with pytest.raises(BarcaError, match="stored as a pickle"):
        read(part, TableType.ARROW if reader is TableType.PANDAS else TableType.PANDAS)


def test_a_subclass_stays_one(store, caplog):
    assert type(read(store(Orders({"a": [1]})))) is Orders
    assert "Orders is a subclass" in caplog.text


def test_an_error_in_a_lazy_query_is_the_users_own(store):
    late = duckdb.sql("SELECT CASE WHEN range < 300000 THEN '1' ELSE 'x' || range END::INTEGER FROM range(400000)")
    with pytest.raises(duckdb.ConversionException, match="Could not convert"):
        store(late)
    with pytest.raises(pl.exceptions.InvalidOperationError):
        store(pl.LazyFrame({"a": ["x"]}).cast(pl.Int8))


@pytest.mark.parametrize("value", [f"{10**38}::HUGEINT", f"[{10**38}::UHUGEINT]", f"'{10**50}'::BIGNUM", "1::VARIANT"])
def test_what_a_relation_cannot_store_is_named(store, value):
    with pytest.raises(BarcaError, match="olumn 'total'"):
        store(duckdb.sql(f"SELECT {value} AS total"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("serializer", formats.SERIALIZERS)
@pytest.mark.parametrize("reader", TableType)
def test_a_full_disk_is_an_os_error(tmp_path, reader, serializer, caplog):
    (tmp_path / "full").symlink_to("/dev/full")
    table = pa.table({"a": range(1000)})
    with pytest.raises(OSError) as raised:
        formats.write(
            [1] if serializer == "json" else formats.from_arrow(table, reader), tmp_path / "full", serializer=serializer
        )
    assert (raised.value.errno, caplog.text) == (errno.ENOSPC, "")


def test_content_holds_no_values(store):
    frame = pd.DataFrame({"a": pd.Categorical(["secret"], ordered=True), "b": "secret"}, index=["secret"])
    for reader in WRITERS.values():
        content = store(read(store(frame), reader)).content
        assert (content.rows, content.schema) == (1, (("a", "category"), ("b", "string")))
        assert len(json.dumps(content.details)) < 100


STEPS = {
    "": ("{'a': [1.5]}", ""),
    "pandas": ("pandas.DataFrame({'a': ['x']})", "numpy pandas pyarrow"),
    "polars": ("polars.LazyFrame({'a': ['x']})", "polars"),
    "pyarrow.csv": ("pyarrow.csv.read_csv(io.BytesIO(b'a,b\\n' + b'1,x\\n' * 9999))", "numpy pyarrow"),
    "duckdb": ("duckdb.sql(\"SELECT sum(1), 'a'::ENUM('a'), INTERVAL 1 DAY, uuid()\")", "duckdb numpy pyarrow"),
}


@pytest.mark.parametrize("library", STEPS)
def test_a_step_imports_only_what_it_needs(tmp_path, library):
    value, needed = STEPS[library]
    script = f"""
import io, pathlib, sys, {library or "os"}
from airflow_provider_barca import formats
path = pathlib.Path(sys.argv[1])
content = formats.write({value}, path)
formats.read(formats.source.LocalSource(path), content)
print(*sorted({{"airflow", "duckdb", "numpy", "pandas", "polars", "pyarrow"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a"], text=True).strip() == needed


def test_annotations_are_told_apart():
    classes = [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.Table, duckdb.DuckDBPyRelation, dict, list[int], None]
    assert list(map(formats.reader_for, classes)) == [*TableType, None, None, None]
