import datetime as dt
import json
import pickle
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from airflow_provider_barca import BarcaError

ROWS = pl.DataFrame({"code": ["007", "", None], "n": [2**53 + 1, None, 0]})
AWKWARD = pa.table(
    {
        "text": ['a,"b"\nc', None],
        "big": pa.array([2**64 - 1, 0], pa.uint64()),
        "money": pa.array([Decimal("12345678901234567890.10"), None], pa.decimal128(30, 2)),
        "ratio": [0.1 + 0.2, 1e-300],
        "at": pa.array([1, None], pa.timestamp("ns", "+05:30")),
        "took": pa.array([-1500, None], pa.duration("us")),
        "day": [dt.date(2024, 2, 29), None],
    }
)


def test_a_parquet_sink_is_the_artifacts_bytes(exports):
    artifact = exports.stored(ROWS)
    for name in ("rows.parquet", "no-extension"):
        exports.export(artifact, name)
        assert exports.objects.get(name) == exports.store.load_bytes(artifact)
    assert exports.listed() == ["no-extension", "rows.parquet"]


@pytest.mark.parametrize("stored_as", ["parquet", "csv", "arrow"])
def test_a_table_in_each_format(folder, stored_as):
    readers = {
        "parquet": pl.read_parquet,
        "arrow": pl.read_ipc,
        "csv": lambda path: pl.read_csv(path, schema=ROWS.schema),
        "json": pl.read_json,
        "jsonl": pl.read_ndjson,
        "pkl": pd.read_pickle,
    }
    for extension, read in readers.items():
        folder.write(ROWS, f"rows.{extension}", stored_as=stored_as)
        assert read(f"{folder.url}/rows.{extension}").equals(ROWS), extension


@pytest.mark.parametrize("stored_as", ["parquet", "csv"])
def test_text_formats_keep_every_digit(folder, stored_as):
    folder.write(AWKWARD, "rows.txt", serializer="csv", stored_as=stored_as)
    assert folder.objects.get("rows.txt").decode().split("\n", 1)[1] == (
        '"a,""b""\nc",18446744073709551615,12345678901234567890.10,0.30000000000000004,'
        '1970-01-01 00:00:00.000000001Z,"-PT0.001500S",2024-02-29\n,0,,1e-300,,,\n'
    )
    folder.write(AWKWARD.append_column("nested", [[{"days": [dt.date(2024, 1, 1)]}, None]]), "rows.json")
    assert json.loads(folder.objects.get("rows.json"), parse_float=Decimal)[0] == {
        "text": 'a,"b"\nc',
        "big": 2**64 - 1,
        "money": Decimal("12345678901234567890.10"),
        "ratio": Decimal("0.30000000000000004"),
        "at": "1970-01-01 00:00:00.000000001Z",
        "took": "-PT0.001500S",
        "day": "2024-02-29",
        "nested": {"days": ["2024-01-01"]},
    }


def test_what_only_one_library_has_is_exported_as_others_see_it(folder):
    frame = pd.DataFrame({"x": [0.5, None, 1.5], "c": pd.Categorical([1, 2, 1])})
    folder.write(frame.iloc[[2, 1]], "filtered.jsonl")
    assert folder.objects.get("filtered.jsonl") == b'{"x":1.5,"c":1}\n{"x":null,"c":2}\n'
    folder.write(frame.rename_axis("id").head(1), "named.json")
    assert json.loads(folder.objects.get("named.json")) == [{"id": 0, "x": 0.5, "c": 1}]
    uuid = "123e4567-e89b-12d3-a456-426614174000"
    folder.write(duckdb.sql(f"select sum(9007199254740993) s, uuid '{uuid}' u, interval 90 second i"), "duck.json")
    assert json.loads(folder.objects.get("duck.json")) == [{"s": 2**53 + 1, "u": uuid, "i": "PT90.000000S"}]


def test_other_values(exports):
    for value, name in [(b"%PDF", "doc.csv"), ([{"a": 1}, None], "list.jsonl"), ({"a": 1}, "dict.pkl")]:
        exports.write(value, name)
    assert exports.objects.get("doc.csv") == b"%PDF"
    assert exports.objects.get("list.jsonl") == b'{"a": 1}\nnull\n'
    assert pickle.loads(exports.objects.get("dict.pkl")) == {"a": 1}


@pytest.mark.parametrize(
    ("value", "name", "message"),
    [
        (pl.DataFrame({"x": [[float("nan")]]}), "a.json", "column 'x' holds NaN"),
        (pl.DataFrame({"x": [[1]]}), "a.csv", "column 'x' holds list"),
        (pl.DataFrame({"x": [1, None]}), "a.csv", "'x' is the only one.*blank line"),
        (pd.DataFrame({"x": ["a", None]}), "a.csv", "'x' is the only one.*blank line"),
        (pl.DataFrame({"x": [None]}), "a.csv", "'x' is the only one.*blank line"),
        (pa.table([[1], [2]], ["x", "x"]), "a.jsonl", "two columns are named 'x'"),
        (pd.DataFrame({"x": [1, "a", (2,)]}), "a.parquet", "stored as a pickle"),
        ((1, 2), "a.json", "tuple"),
        ((1, 2), "a.jsonl", "tuple"),
        (ROWS, "a.xlsx", "does not write .xlsx"),
    ],
)
def test_what_a_format_would_alter_is_refused_and_the_old_file_stays(folder, value, name, message):
    folder.write(b"old", name)
    with pytest.raises(BarcaError, match=message):
        folder.write(value, name)
    assert (folder.listed(), folder.objects.get(name)) == ([name], b"old")


def test_the_same_content_is_not_written_again_but_counts_as_newer(exports):
    exports.write([1], "a.json", day=1)
    before = exports.versions()
    exports.write([1], "a.json", day=3)
    exports.write([2], "a.json", day=2)
    assert exports.versions() == before


def test_a_folder_in_the_way(folder):
    folder.write(ROWS, "a/b.csv")
    with pytest.raises(BarcaError, match="is a folder"):
        folder.write(ROWS, "a")
    with pytest.raises(BarcaError, match="Check that folder"):
        folder.write(ROWS, "a/b.csv/c.csv")


def test_a_name_that_promises_compression_is_refused_whatever_the_serializer(folder):
    with pytest.raises(BarcaError, match=r"does not write \.gz"):
        folder.write(ROWS, "a.csv.gz", serializer="csv")
