"""Many tables as one, files that others wrote, and files that are not local."""

import datetime as dt
import io
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_barca import formats
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import Part, TableType, read_foreign, read_parts
from airflow_provider_barca.formats.source import LocalSource
from tests.formats.catalogue import BIG, CASES, ID
from tests.formats.compare import WRITERS, assert_identical, columns, plain, read

pytestmark = pytest.mark.parametrize("reader", TableType)


def assert_holds(table, reader, **expected):
    assert formats.table_type(table) is reader
    assert columns(table.reset_index() if getattr(getattr(table, "index", 0), "name", None) else table) == [
        (name, plain(values)) for name, values in expected.items()
    ]


@pytest.mark.parametrize("serializer", ["parquet", "arrow", "csv"])
@pytest.mark.parametrize("writer", WRITERS.values())
def test_dimensions_become_columns(store, writer, serializer, reader):
    table = formats.from_arrow(pa.table({"x": [1], "shop": ["own"]}), writer)
    first = store(table, {"ds": "007", "n": BIG, "ok": True, "shop": "a"}, serializer=serializer)
    parts = [first, replace(first, dimensions={"ds": "it's", "n": 2, "ok": False, "shop": "b"})]
    united = read_parts(parts, reader)
    assert_holds(united, reader, x=[1, 1], shop=["own", "own"], ds=["007", "it's"], n=[BIG, 2], ok=[True, False])
    assert_holds(read_parts(parts[:1], reader), reader, x=[1], shop=["own"], ds=["007"], n=[BIG], ok=[True])


def test_columns_are_united_by_name(store, reader):
    parts = [
        store(pl.DataFrame({"x": [1], "on": [dt.date(2024, 1, 1)]}), {"ds": "a"}),
        store(pd.DataFrame({"extra": ["e"], "x": [1.5]}, index=[7])),
        store(duckdb.sql("SELECT 2::TINYINT AS x, 'own' AS ds"), {"ds": "c"}, serializer="csv"),
    ]
    expected = {"on": [dt.date(2024, 1, 1), None, None], "ds": ["a", None, "own"], "extra": [None, "e", None]}
    assert_holds(read_parts(parts, reader), reader, x=[1.0, 1.5, 2.0], **expected)


UNITED = [
    (pa.array([1], pa.uint8()), pa.array([-BIG])),
    (pa.array([None]), pa.array([["a"]])),
    (pa.array(["a"]).dictionary_encode(), pa.array(["b"]).dictionary_encode()),
    (pa.array(["a"]).dictionary_encode(), pa.array(["b"], pa.string_view())),
    (pa.array([Decimal("1.5")]), pa.array([BIG])),
    (pa.array([1], pa.timestamp("s", "Asia/Tokyo")), pa.array([1], pa.timestamp("us", "+05:30"))),
    (pa.array([1], pa.duration("s")), pa.array([1], pa.duration("us"))),
    (pa.array([[1]], pa.list_(pa.int8())), pa.array([[BIG, None]])),
    (pa.array([ID.bytes], pa.uuid()), pa.array(["text"])),
]


@pytest.mark.parametrize("arrays", UNITED, ids=lambda arrays: f"{arrays[0].type} and {arrays[1].type}")
def test_types_widen_where_no_value_changes(store, arrays, reader):
    united = read_parts([store(pa.table({"x": array})) for array in arrays], reader)
    assert_holds(united, reader, x=[array[0].as_py() for array in arrays])


def test_durations_keep_their_units_in_every_format(store, reader):
    units = {"csv": "s", "arrow": "ms", "parquet": "us"}
    parts = [store(pa.table({"x": pa.array([1], pa.duration(units[name]))}), serializer=name) for name in units]
    assert_holds(read_parts(parts, reader), reader, x=[dt.timedelta(microseconds=n) for n in (10**6, 10**3, 1)])


def test_structs_are_united_by_name(store, reader):
    parts = [store(pl.DataFrame({"x": [cell]})) for cell in ({"a": 1}, {"b": "t", "a": 2})]
    assert_holds(read_parts(parts, reader), reader, x=[{"a": 1, "b": None}, {"a": 2, "b": "t"}])


@pytest.mark.parametrize(
    "values",
    [(1, "1"), (BIG, 1.5), (True, 1), (dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, tzinfo=dt.UTC)), ([1], ["a"])],
)
def test_a_conflict_names_the_column(store, values, reader):
    with pytest.raises(BarcaError, match="column 'amount'"):
        read_parts([store(pa.table({"amount": [value]})) for value in values], reader)


@pytest.mark.parametrize("name", ["INTERVAL", "HUGEINT, as from `sum`", "category, ordered", "period", "Enum", "UUID"])
def test_restored_types_survive_uniting(store, name, reader):
    value = next(case for case in CASES if case.name == name).make()
    parts = [store(value, {"n": 1}), store(value, {"n": 2})]
    values = columns(value)[0][1]
    assert columns(read_parts(parts, reader))[0] == ("x", values * 2)
    assert columns(read_parts([*parts, store(pa.table({"y": [1]}))], reader))[0] == ("x", [*values * 2, None])


@pytest.mark.parametrize("frequency", ["Y-JUN", "Q-MAR", "M", "2M", "W-WED", "D", "h", "ns"])
def test_other_periods_in_each_table_are_still_periods(store, frequency, reader):
    periods = pd.period_range("2024-11-30", periods=4, freq=frequency, name="at")
    frame = pd.DataFrame({"x": periods[::-1].insert(1, pd.NaT)[:4]}, index=periods)
    united = read_parts([store(frame.iloc[:1]), store(frame.iloc[1:2]), store(frame.iloc[2:])], reader)
    assert_holds(united, reader, at=list(periods), x=list(frame["x"]))
    if reader is TableType.PANDAS:
        assert_identical(united, frame)


def _struct(*names):
    return pa.table({"x": pa.StructArray.from_arrays([[number] for number in range(len(names))], names)})


@pytest.mark.parametrize(
    "tables",
    [
        [pd.DataFrame({"x": pd.PeriodIndex(["2024"], freq=frequency)}) for frequency in ("Y-DEC", "Y-JUN")],
        [pd.DataFrame({"x": pd.interval_range(0, 1, closed=side)}) for side in ("left", "right")],
        [_struct("a"), _struct("a", "a")],
    ],
    ids=["periods", "intervals", "a field twice"],
)
def test_values_that_uniting_would_confuse_are_refused(store, tables, reader):
    if reader is not TableType.PANDAS and isinstance(tables[0], pd.DataFrame):
        tables = [tables[0].assign(more=1), tables[1]]  # Files of one schema are scanned together, as plain values.
    for order in (tables, tables[::-1]):
        with pytest.raises(BarcaError, match="column 'x'"):
            read_parts([store(table) for table in order], reader)


def test_sparse_integers_beside_a_column_of_nulls_keep_their_digits(store, reader):
    parts = [store(pd.DataFrame({"x": pd.arrays.SparseArray([BIG])})), store(pa.table({"x": [None]}))]
    assert_holds(read_parts(parts, reader), reader, x=[BIG, None])


def test_a_named_index_is_kept_and_an_unnamed_one_is_not(store, reader):
    frame = pd.DataFrame({"id": [5, 7, 6], "x": 1})
    assert_holds(read_parts([store(frame.set_index("id"))] * 2, reader), reader, id=[5, 7, 6] * 2, x=[1] * 6)
    filtered = store(frame.iloc[[2, 0, 1]], {"n": 1})
    assert_holds(read_parts([filtered] * 2, reader), reader, id=[6, 5, 7] * 2, x=[1] * 6, n=[1] * 6)


def test_a_column_named_like_duckdbs_own(store, reader):
    parts = [store(pl.DataFrame({"file_index": [1]}), {"n": n}) for n in (5, 6)]
    assert_holds(read_parts(parts, reader), reader, file_index=[1, 1], n=[5, 6])


def test_a_path_is_no_glob_and_no_hive_partition(tmp_path, reader):
    folder = tmp_path / "run=7"
    folder.mkdir()
    formats.write(pa.table({"run": [0]}), folder / "t0.parquet")
    content = formats.write(pa.table({"run": [1]}), folder / "t[0].parquet")
    source = LocalSource(folder / "t[0].parquet")
    assert_holds(formats.read(source, content, reader), reader, run=[1])
    assert_holds(read_foreign([source], reader), reader, run=[1])


class Remote(LocalSource):
    """A file that claims not to be local, and notes how it is reached."""

    is_local = False

    def __init__(self, path):
        super().__init__(path)
        self.calls = []

    def read(self):
        self.calls.append("read")
        return memoryview(Path(self.location).read_bytes())

    def open(self):
        self.calls.append("open")
        return io.BytesIO(Path(self.location).read_bytes())


def test_eager_readers_use_the_fetched_bytes_and_lazy_ones_open_one_footer(store, reader):
    stored = store(pd.DataFrame({"x": [1, 2, 3]}, index=[5, 1, 2]))
    parts = [Part(Remote(stored.source.location), stored.content, {"n": n}) for n in range(3)]
    assert_holds(read_parts(parts, reader), reader, x=[1, 2, 3] * 3, n=[0, 0, 0, 1, 1, 1, 2, 2, 2])
    assert [set(part.source.calls) for part in parts] == (
        [{"open"}, set(), set()] if reader.is_lazy else [{"read"}] * 3
    )


@pytest.mark.parametrize("serializer", ["parquet", "arrow", "csv"])
def test_a_stream_fetches_no_whole_file(store, serializer, reader):
    stored = store(formats.from_arrow(pa.table({"x": [1, 2]}), reader), serializer=serializer)
    source = Remote(stored.source.location)
    assert formats.to_batches(source, stored.content).read_all().to_pydict() == {"x": [1, 2]}
    assert "read" not in source.calls


@pytest.mark.parametrize("serializer", ["parquet", "arrow"])
def test_a_query_of_a_dimension_alone_sees_every_row(store, serializer, reader):
    part = store(duckdb.sql("SELECT INTERVAL 1 DAY AS x FROM range(2)"), {"n": 7}, serializer=serializer)
    table = read_parts([part, part], reader)
    assert_holds(
        table[["n"]] if reader is TableType.PANDAS else table.select(["n"] if reader is TableType.ARROW else "n"),
        reader,
        n=[7] * 4,
    )


def test_enums_that_differ_late_are_not_mistaken(store, reader):
    parts = [
        store(pl.DataFrame({"x": pl.Series([last], dtype=pl.Enum([*map(str, range(99)), last, "z"]))})) for last in "ab"
    ]
    assert_holds(read_parts(parts, reader), reader, x=["a", "b"])


def test_foreign_files_of_duckdb(tmp_path, reader):
    query = f"SELECT '{ID}'::UUID AS u, '[1]'::JSON AS j, [INTERVAL 36 HOURS] AS i, [{{'u': '{ID}'::UUID}}] AS n"
    duckdb.sql(query).write_parquet(str(tmp_path / "a"))
    table = read_foreign([LocalSource(tmp_path / "a")], reader, [{"ds": "d"}])
    assert_holds(table, reader, u=[ID], j=["[1]"], i=[[dt.timedelta(hours=36)]], n=[[{"u": ID}]], ds=["d"])


def test_foreign_files_of_pandas(tmp_path, reader):
    at = pd.Timestamp("2024-01-01T10:00+05:30")
    frame = pd.DataFrame({"n": pd.array([BIG]), "at": [at], "took": pd.to_timedelta(["90s"]).as_unit("s")}, index=["r"])
    frame.to_parquet(tmp_path / "a")
    table = read_foreign([LocalSource(tmp_path / "a")], reader)
    assert_holds(table, reader, n=[BIG], at=[at], took=[dt.timedelta(seconds=90)])
    if reader is TableType.PANDAS:
        assert_identical(table, frame)


def test_foreign_files_of_polars_and_spark(tmp_path, reader):
    pl.DataFrame({"x": pl.Series(["a"], dtype=pl.Enum(["b", "a"]))}).write_parquet(tmp_path / "a")
    far = dt.datetime(9999, 12, 31)
    pq.write_table(pa.table({"until": [far]}), tmp_path / "b", use_deprecated_int96_timestamps=True, store_schema=False)
    table = read_foreign([LocalSource(tmp_path / name) for name in "ab"], reader)
    assert_holds(table, reader, x=["a", None], until=[None, far])


def test_foreign_128_bit_integers_are_named(tmp_path, reader):
    pl.DataFrame({"a": [1], "total": pl.Series([1], dtype=pl.Int128)}).write_parquet(tmp_path / "a")
    with pytest.raises(BarcaError, match="'total'"):
        read_foreign([LocalSource(tmp_path / "a")], reader)


def test_a_record_that_was_copied_into_another_file_is_ignored(store, tmp_path, reader):
    copied = pq.read_metadata(store(duckdb.sql("SELECT uuid() AS x")).source.location).metadata[b"barca:schema"]
    pq.write_table(pa.table({"x": [1]}, metadata={"barca:schema": copied}), tmp_path / "a")
    assert_holds(read_foreign([LocalSource(tmp_path / "a")], reader), reader, x=[1])


def test_what_is_not_a_table_is_refused(store, reader):
    with pytest.raises(BarcaError, match="not a table"):
        read_parts([store([1])], reader)
    with pytest.raises(BarcaError, match="cannot be read as parquet"):
        read_foreign([store(b"not parquet at all").source], reader)


@pytest.mark.parametrize("serializer", ["parquet", "arrow", "csv"])
def test_a_table_can_be_queried_again(store, serializer, reader):
    table = read(store(duckdb.sql("SELECT range AS a, 'x' AS b FROM range(70000)"), serializer=serializer), reader)
    if reader is TableType.DUCKDB:
        assert table.query("t", "SELECT count(*) FROM t JOIN t AS u USING (a)").fetchall() == [(70_000,)]
    elif reader is TableType.POLARS_LAZY:
        assert table.filter(pl.col("a") > 7).select("b").head(2).collect().rows() == [("x",)] * 2
        assert table.select(pl.len()).collect().item() == 70_000
    assert columns(table)[0] == ("a", list(range(70_000)))
