import gzip
import io
import stat
import subprocess
import sys
import tempfile
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import File, TableType
from airflow_provider_barca.ingest import check_read_options, discard_temporary_files, is_table_file, read_delivered
from airflow_provider_barca.storage.schemes import open_object_store

every_reader = pytest.mark.parametrize("reader", TableType)


def columns(table):
    return pa.table(
        table.collect() if hasattr(table, "collect_schema") and not hasattr(table, "height") else table
    ).to_pydict()


def parquet(**values):
    pq.write_table(pa.table(values), buffer := io.BytesIO())
    return buffer.getvalue()


@every_reader
def test_all_readers_agree(deliver, reader):
    file = deliver("n;zip;day;none\nNA;007;31.01.2024;\n2;;;\n", "A.CSV")
    assert columns(read_delivered([file], reader, dimensions=[{"store": "north", "n": 9}])) == {
        "n": [None, 2],
        "zip": ["007", None],
        "day": [date(2024, 1, 31), None],
        "none": [None, None],
        "store": ["north", "north"],
    }


@every_reader
def test_files_of_every_format_are_united(deliver, reader):
    files = [
        deliver("zip,x,y\n007,1,NA\n", "a.csv"),
        deliver("y\tzip\tx\n5\t12\t1,5\n", "b.tsv"),
        deliver('{"x": 2}', "c.jsonl"),
        deliver(gzip.compress(parquet(x=[3])), "d.parquet.gz"),
        deliver("zip,x\n", "e.csv"),
    ]
    assert columns(read_delivered(files, reader, dimensions=[{"part": part} for part in range(5)])) == {
        "zip": ["007", "12", None, None],
        "x": [1.0, 1.5, 2.0, 3.0],
        "y": [None, 5, None, None],
        "part": [0, 1, 2, 3],
    }


@every_reader
@pytest.mark.parametrize(("name", "content"), [("a.csv", "x\n1\n2,2\n"), ("a.parquet", "junk"), ("a.parquet", "")])
def test_a_broken_file_is_named_at_once(deliver, reader, name, content):
    with pytest.raises(BarcaError, match=name):
        read_delivered([deliver(content, name)], reader)


def test_a_conflict_of_types_names_the_column(deliver):
    with pytest.raises(BarcaError, match="'x'"):
        read_delivered([deliver("x\n1\n", "a.csv"), deliver("x\nb\n", "b.csv")], TableType.ARROW)


@pytest.mark.parametrize("reader", [TableType.POLARS_LAZY, TableType.DUCKDB])
@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", "x\n1\n"), ("a.parquet", parquet(x=[1]))], ids=["csv", "parquet"]
)
def test_spools_are_private_outlast_the_file_and_go(deliver, tmp_path, monkeypatch, reader, name, content):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    table = read_delivered([deliver(content, name)], reader)
    deliver("", name)
    assert columns(table) == {"x": [1]}
    (folder,) = tmp_path.glob("barca-delivered-*")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    discard_temporary_files()
    assert not folder.exists()


def test_another_extension_needs_a_format(read):
    assert all(map(is_table_file, ["a.CSV", "a.b.Tsv.GZ", "a.ndjson", "a.parquet"]))
    assert not any(map(is_table_file, ["a.txt", "a.gz", "a.pkl", "csv"]))
    with pytest.raises(BarcaError, match='"format": "csv"'):
        read("x\n1\n", "a.txt")
    assert read("x\n1\n", "a.txt", format="csv") == {"x": [1]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dayfirst": True}, "Did you mean 'day_first'"),
        ({"day_first": "yes"}, "day_first"),
        ({"skip_rows": -1}, "skip_rows"),
        ({"encoding": "klingon"}, "is unknown"),
        ({"delimiter": ";;"}, "one character"),
        ({"columns": ["a", "a"]}, "name of its own"),
        ({"types": {"a": "str"}}, "types"),
        ("csv", "not valid"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(BarcaError, match=message):
        check_read_options(options)


def test_checking_options_imports_no_table_library():
    code = (
        "import sys; from airflow_provider_barca.ingest import check_read_options; check_read_options({});"
        "print({'pandas', 'polars', 'pyarrow', 'duckdb', 'numpy', 'airflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@every_reader
def test_files_on_s3(s3_url, reader):
    objects, files = open_object_store(s3_url), []
    for name, content in {
        "a.csv.gz": gzip.compress(b"x\n1\n"),
        "b.json": b'[{"x": 2}]',
        "c.parquet": parquet(x=[3]),
    }.items():
        objects.put(name, content)
        files.append(File.from_source(objects.source(name), size_bytes=len(content), version="1"))
    assert columns(read_delivered(files, reader)) == {"x": [1, 2, 3]}
