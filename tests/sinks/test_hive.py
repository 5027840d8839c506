import datetime as dt
import itertools
import os
import random
import signal
import stat
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.dataset import partitioning

from airflow_provider_barca import BarcaError
from airflow_provider_barca.formats import TableType, read_foreign
from airflow_provider_barca.listing.listing import Listing
from airflow_provider_barca.listing.partitions import PartitionWait
from airflow_provider_barca.sinks import splitting
from airflow_provider_barca.sinks.destination import Destination
from airflow_provider_barca.sinks.records import Written
from airflow_provider_barca.store import hive_folders
from tests.formats.catalogue import CASES
from tests.formats.compare import columns
from tests.sinks.conftest import Exports

MONDAY, TUESDAY = {"ds": "2024-01-01"}, {"ds": "2024-01-02"}


def table(**numbers):
    rows = [(key, number) for key, own in numbers.items() for number in own]
    return pl.DataFrame(rows, schema={"k": pl.String, "n": pl.Int64}, orient="row")


def contents(exports):
    """The numbers in each folder's files."""
    found = defaultdict(list)
    for key in exports.listed():
        if key.endswith(".parquet"):
            found[key.rpartition("/")[0]] += pl.read_parquet(exports.objects.get(key))["n"].to_list()
    return found


@pytest.mark.parametrize(
    "convert", [pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, duckdb.from_arrow]
)
def test_every_library_gives_one_layout_that_all_four_read(folder, convert):
    names = ["a/b", "50%", "né", "x=y z", "..", None]
    frame = pl.DataFrame({"k": names, "n": range(6), "ds": dt.date(2024, 1, 1)})
    folder.write(convert(frame), on=MONDAY, by="k")
    levels = ["..", "50%25", "__HIVE_DEFAULT_PARTITION__", "a%2Fb", "n%C3%A9", "x%3Dy%20z"]
    files = [f"k={level}/{name}" for level in levels for name in ("_SUCCESS", "part-0.parquet")]
    assert folder.listed() == [f"ds=2024-01-01/{name}" for name in ["_SUCCESS", *files]]
    assert os.listdir(folder.url) == ["ds=2024-01-01"]
    read = [
        pl.read_parquet(folder.url).to_arrow(),
        pa.table(duckdb.read_parquet(f"{folder.url}/**/*.parquet", hive_partitioning=True)),
        pq.read_table(folder.url, partitioning=partitioning(flavor="hive")),
        pa.table(pd.read_parquet(folder.url, partitioning=partitioning(flavor="hive"))),
    ]
    assert [each.sort_by("n")["k"].to_pylist() for each in read] == [names] * 4


def test_a_write_replaces_all_of_its_own_scope_and_nothing_else(exports):
    exports.write(table(a=[1, 2, 3], b=[4]), on=MONDAY, by="k", rows_per_file=1)
    exports.write(table(a=[5]), on=TUESDAY, by="k")
    exports.write(table(a=[6, 7]), on=MONDAY, by="k")
    assert contents(exports) == {"ds=2024-01-01/k=a": [6, 7], "ds=2024-01-02/k=a": [5]}
    exports.write(table(), on=MONDAY, by="k")
    assert [key for key in exports.listed() if "01-01" in key] == ["ds=2024-01-01/_SUCCESS"]
    assert not Path(exports.url, "ds=2024-01-01/k=a").exists()


@pytest.mark.parametrize(("serializer", "name"), [(None, "parquet"), ("csv", "csv"), ("json", "jsonl")])
def test_formats_and_an_empty_result(folder, serializer, name):
    read = {"parquet": pl.read_parquet, "csv": pl.read_csv, "jsonl": pl.read_ndjson}[name]
    folder.write(table(a=[1, 2, 3]), serializer=serializer, rows_per_file=2)
    assert [read(f"{folder.url}/part-{n}.{name}")["n"].to_list() for n in (0, 1)] == [[1, 2], [3]]
    folder.write(table(), serializer=serializer)
    assert folder.listed() == ["_SUCCESS", *([] if name == "jsonl" else [f"part-0.{name}"])]


def test_without_dimensions_partitions_are_removed_only_when_asked(exports):
    exports.write(table(a=[1]), by="k")
    exports.write(table(a=[2], b=[3]), by="k")
    before = exports.versions()
    for result in (table(c=[4]), table()):
        with pytest.raises(BarcaError, match=r'2 partitions that this result lacks.*replace="written"'):
            exports.write(result, by="k")
    assert exports.versions() == before
    exports.write(table(b=[5], c=[4]), by="k", replace="written")
    assert contents(exports) == {"k=a": [2], "k=b": [5], "k=c": [4]}
    exports.write(table(c=[6]), by="k", replace="all")
    assert exports.listed() == ["k=c/_SUCCESS", "k=c/part-0.parquet"]


def test_an_older_result_leaves_what_a_newer_one_wrote(folder):
    folder.write(table(a=[5]), on=MONDAY, by="k", day=5)
    folder.write(table(a=[3], b=[3]), on=MONDAY, by="k", day=3)
    folder.write(table(a=[3]), on=TUESDAY, by="k", day=3)
    assert contents(folder) == {"ds=2024-01-01/k=a": [5], "ds=2024-01-02/k=a": [3]}


def test_a_backfill_adds_the_partitions_that_no_newer_result_wrote(folder):
    options = {"by": "k", "replace": "written"}
    folder.write(table(a=[5]), day=5, **options)
    folder.write(table(a=[3], b=[3]), day=3, **options)
    assert contents(folder) == {"k=a": [5], "k=b": [3]}
    folder.write(table(a=[3], b=[3]), day=6, **options)
    folder.write(table(a=[3], b=[3]), day=8, **options)
    folder.write(table(b=[7]), day=7, **options)
    assert contents(folder) == {"k=a": [3], "k=b": [3]}


@pytest.mark.parametrize("key", ["notes.txt", "ds=2024-01-01/part-0.parquet", "ds=2023-01-01/part-0.parquet"])
def test_someone_elses_files_are_refused(exports, key):
    exports.objects.put(key, b"theirs")
    with pytest.raises(BarcaError, match=f"no sink of this store wrote, such as {key}"):
        exports.write(table(a=[1]), on=MONDAY)
    assert exports.listed() == [key]


def test_later_strangers_other_steps_and_other_layouts_are_refused(folder):
    folder.write(table(a=[1]), on=MONDAY)
    folder.objects.put("ds=2024-01-01/.DS_Store", b"")
    with pytest.raises(BarcaError, match=r"holds the files of dag\.step"):
        folder.write(table(a=[2]), on=MONDAY, dataset="dag.other")
    with pytest.raises(BarcaError, match="holds parquet by ds, and this write is parquet by ds, k"):
        folder.write(table(a=[2]), on=TUESDAY, by="k")
    folder.objects.put("ds=2024-01-01/mine.csv", b"1")
    with pytest.raises(BarcaError, match=r"mine\.csv"):
        folder.write(table(a=[2]), on=MONDAY)
    assert contents(folder) == {"ds=2024-01-01": [1]}


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (
            pl.DataFrame({"k": range(hive_folders.MAX_PARTITIONS + 1), "n": 0}),
            {"by": "k"},
            "more than 10,000 partitions",
        ),
        (table(a=[1]), {"by": ["kind"]}, "one column named 'kind'"),
        (table(a=[1]), {"by": "kn"}, "Every column"),
        (table(a=[1], b=[2]), {"on": {"k": "a"}}, "holds other values"),
        (table(a=[1]), {"on": {"n": "one"}}, "holds other values"),
        (table(**{"é" * 50: [1]}), {"by": "k"}, "over 255 bytes"),
        (table(**{hive_folders.NULL: [1]}), {"by": "k"}, "read back as null"),
        (pl.DataFrame({"_k": [1], "n": 0}), {"by": ["_k"]}, "Readers pass over"),
        (pl.DataFrame({"k": [[1]], "n": 0}), {"by": "k"}, "cannot name a folder"),
        ({"k": 1}, {}, "not a table"),
        (pl.DataFrame({"k": ["a", "b"], "n": ["1", "=1"]}), {"by": "k", "serializer": "csv"}, "="),
        (table(a=[1], b=[None]), {"by": "k", "serializer": "csv"}, "blank line"),
    ],
)
def test_a_refusal_comes_before_anything_is_written(folder, value, options, message):
    with pytest.raises(BarcaError, match=message):
        folder.write(value, **options)
    assert not os.path.exists(folder.url)


@pytest.mark.parametrize("seed", range(5))
def test_rows_reach_their_partitions_in_their_own_order(folder, seed, monkeypatch):
    monkeypatch.setattr(splitting, "WINDOW_BYTES", 1)
    monkeypatch.setattr("airflow_provider_barca.formats.parquet.reader.BATCH_ROWS", 37)
    rng, expected = random.Random(seed), defaultdict(list)
    rows = [(rng.choice(["007", "7", None]), rng.choice([True, False]), n, [str(n)] * (n % 3)) for n in range(300)]
    for code, flag, n, _ in rows:
        expected[f"code={code or hive_folders.NULL}/flag={str(flag).lower()}"].append(n)
    frame = pl.DataFrame(rows, ["code", "flag", "n", "tags"], orient="row").cast({"code": pl.Categorical})
    folder.write(frame, by=["code", "flag"], rows_per_file=rng.choice([None, 10, 50]))
    assert contents(folder) == expected
    assert pl.read_parquet(folder.url).sort("n")["tags"].equals(frame["tags"])


def test_a_dimension_may_be_a_column_of_another_type_or_no_column(exports):
    rows = table(a=[1]).with_columns(ds=dt.date(2024, 1, 1), store=pl.lit(7, pl.Int8))
    exports.write(rows, on=MONDAY | {"store": "07", "region": "north"})
    assert contents(exports) == {"ds=2024-01-01/store=07/region=north": [1]}


def test_the_record_of_written_partitions_forgets_those_that_were_removed(folder):
    folder.write(table(a=[1], b=[2]), by="k", replace="written")
    folder.objects.delete(["k=a/_SUCCESS", "k=a/part-0.parquet"])
    folder.write(table(c=[3]), by="k", replace="written")
    assert folder.ledger.read(os.path.realpath(folder.url), Written).writers.keys() == {"k=b/", "k=c/"}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("replace", [None, "written"])
def test_a_write_that_is_cut_short_marks_no_mixed_files_and_is_mended(folder, monkeypatch, replace):
    old, new = {"a": [1, 2, 3], "b": [4], "c": [5]}, {"a": [6, 7], "b": [8, 9], "d": [10]}
    states = [{f"ds=2024-01-01/k={k}": n for k, n in each.items()} for each in (old, old | new if replace else new)]
    options = {"on": MONDAY, "by": "k", "rows_per_file": 1}
    for allowed in itertools.count():
        folder.write(table(**old), **options)
        changes = itertools.count()

        def cut(change, allowed=allowed, changes=changes):
            def counted(*args):
                if next(changes) >= allowed:
                    raise Killed
                change(*args)

            return counted

        with monkeypatch.context() as patch:
            patch.setattr(Destination, "_put", cut(Destination._put))
            patch.setattr(Destination, "remove", cut(Destination.remove))
            try:
                folder.write(table(**new), replace=replace, **options)
                break
            except Killed:
                pass
        found = contents(folder)
        for marked in (key.removesuffix("/_SUCCESS") for key in folder.listed() if key.endswith("_SUCCESS")):
            under = [{name: n for name, n in state.items() if name.startswith(marked)} for state in (found, *states)]
            assert under[0] in under[1:], (allowed, marked)
        if not PartitionWait(folder.url, [("ds", ["2024-01-01"])], "_SUCCESS", 0).check(Listing(folder.url)):
            assert found in states
        folder.write(table(**new), replace=replace, **options)
        assert contents(folder) == states[1]
        assert "ds=2024-01-01/_SUCCESS" in folder.listed()
    assert allowed > 10


KILLED_WHILE_COPYING = """
import os, shutil, signal, sys
import polars as pl
from tests.sinks.conftest import Exports

def copy_half(source, target):
    with open(target, "wb", buffering=0) as file:
        file.write(b"PAR1")
        os.kill(os.getpid(), signal.SIGKILL)

shutil.copyfile = copy_half
Exports(*sys.argv[1:]).write(pl.DataFrame({"k": ["a"], "n": [2]}), on={"ds": "2024-01-01"}, by="k")
"""


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="Only Linux has files without names")
def test_a_killed_writer_leaves_a_dataset_that_reads(folder, tmp_path):
    folder.write(table(a=[1]), on=MONDAY, by="k")
    command = [sys.executable, "-c", KILLED_WHILE_COPYING, folder.url, tmp_path / "store"]
    killed = subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | {"TMPDIR": str(tmp_path)})
    assert killed.returncode == -signal.SIGKILL
    assert folder.listed() == ["ds=2024-01-01/k=a/part-0.parquet"]
    assert pl.read_parquet(folder.url)["n"].to_list() == [1]
    folder.write(table(a=[2]), on=MONDAY, by="k")
    assert (contents(folder), len(folder.listed())) == ({"ds=2024-01-01/k=a": [2]}, 3)


def test_files_follow_the_umask(folder):
    before = os.umask(0o027)
    try:
        folder.write(table(a=[1]), by="k")
    finally:
        os.umask(before)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in Path(folder.url).rglob("*")}
    assert modes == {"k=a": 0o750, "_SUCCESS": 0o640, "part-0.parquet": 0o640}


def test_every_type_reaches_its_partitions_unchanged(folder):
    for number, case in enumerate(CASES):
        if case.writer != "pyarrow" or case.is_pickled or "interval" in case.name:  # That becomes a struct.
            continue
        expected = case.make()
        with_key = expected.append_column("key", pa.array(range(len(expected))))
        folder.write(with_key, f"{number}/", by=["key"])
        sources = [folder.objects.source(f"{number}/key={key}/part-0.parquet") for key in range(len(expected))]
        assert columns(read_foreign(sources, TableType.ARROW)) == columns(expected), f"{case.writer} {case.name}"


def test_keys_on_s3_are_encoded_once(s3_url, s3_server, s3_bucket, tmp_path):
    Exports(s3_url, str(tmp_path)).write(table(**{"a/é 5%": [1]}), by="k")
    prefix = s3_url.rpartition("/")[2]
    found = s3_server.client().list_objects_v2(Bucket=s3_bucket, Prefix=prefix)["Contents"]
    assert found[-1]["Key"] == f"{prefix}/k=a%2F%C3%A9%205%25/part-0.parquet"
