"""Files of many row groups, which are encoded apart and joined."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from airflow_provider_barca import formats
from airflow_provider_barca.formats import TableType
from airflow_provider_barca.formats.faults import InexactError
from tests.formats.compare import WRITERS, assert_identical, read

ROWS = 300_000


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    few = pa.array(random.integers(0, 50, ROWS), mask=random.random(ROWS) < 0.1)
    many = pa.array(random.integers(-(2**63) + 1, 2**63 - 1, ROWS))
    return pa.table(
        {
            "id": np.arange(ROWS),
            "few": few,
            "many": many,
            "real": random.random(ROWS),
            "word": few.cast(pa.string()),
            "text": many.cast(pa.string()),
            "at": pa.array(np.arange(ROWS), pa.timestamp("s", "Europe/Paris")),
        }
    )


def test_any_reader_opens_the_file_and_can_skip_row_groups(store, table):
    table = table.drop_columns("at").append_column(
        "list", pa.ListArray.from_arrays(np.arange(ROWS + 1), table["many"].chunk(0))
    )
    path = store(table).source.location
    metadata = pq.read_metadata(path)
    assert [metadata.row_group(i).column(0).statistics.min for i in range(2)] == [0, ROWS // 2]
    assert pq.read_table(path).equals(table)
    assert pl.read_parquet(path).equals(pl.DataFrame(table))
    assert duckdb.read_parquet(path).to_arrow_table().equals(table)


@pytest.mark.parametrize("writer", TableType)
def test_the_same_values_give_the_same_bytes(store, table, writer):
    recut = pa.Table.from_batches(table.to_batches(max_chunksize=7001))
    first, second = (store(formats.from_arrow(source, writer)) for source in (table, recut))
    assert first.content.rows == ROWS
    assert first.source.read() == second.source.read()


def test_text_in_order_has_statistics(store):
    path = store(pa.table({"day": [f"2024-{row // 1000:03}" for row in range(ROWS)]})).source.location
    assert pq.read_metadata(path).row_group(1).column(0).statistics.min == "2024-150"


@pytest.mark.parametrize("count", [3, 100_000])
def test_categories_span_row_groups(store, count):
    labels = [f"c{number}" for number in range(count, 0, -1)]
    codes = np.sort(np.random.default_rng(0).integers(-1, count - 1, ROWS))
    frame = pd.DataFrame({"x": pd.Categorical.from_codes(codes, labels, ordered=True)})
    part = store(frame)
    assert_identical(read(part), frame)
    assert read(part, TableType.POLARS)["x"].to_physical().cast(pl.Int64).fill_null(-1).to_list() == codes.tolist()


@pytest.mark.parametrize("writer", WRITERS.values())
def test_floats_that_repeat_stay_small(store, writer, tmp_path):
    random = np.random.default_rng(0)
    table = pa.table({name: random.integers(0, 20, ROWS) / 7 for name in "abcd"})
    table.to_pandas().to_parquet(tmp_path / "plain")
    assert len(store(formats.from_arrow(table, writer)).source.read()) < 1.2 * (tmp_path / "plain").stat().st_size


def test_a_filter_on_a_dimension_opens_no_other_file(store):
    parts = [store(pl.DataFrame({"x": [n]}), {"n": n}) for n in range(3)]
    with open(parts[2].source.location, "wb"):
        assert formats.read_parts(parts, TableType.POLARS_LAZY).filter(n=1).collect().rows() == [(1, 1)]


NUMBERS = [
    *map(pa.type_for_alias, ["int8", "uint8", "int16", "uint16", "int32", "int64", "float32", "float64"]),
    pa.date32(),
    pa.timestamp("ns"),
    pa.decimal128(9, 2),
    pa.decimal128(18, 0),
]


def numbers_of(kind, random, rows):
    """Of any range, order, number of distinct values and share of nulls, so that each encoding is chosen."""
    limit = 10**kind.precision - 1 if pa.types.is_decimal(kind) else 2 ** (min(kind.bit_width, 63) - 1) - 2
    span = min(2 ** int(random.integers(0, 62)), limit)
    pool = random.integers(0, span + 1, int(random.choice([1, 2, 40, 700, rows * 9])))
    values = random.choice(pool, rows) + (0 if str(kind)[0] == "u" else random.choice([0, -limit, limit - span]))
    values = random.choice([values, np.sort(values), np.sort(values)[::-1]])
    mask = random.random(rows) < random.choice([0, 0, 0.01, 0.9, 1])
    if pa.types.is_floating(kind):
        values = (values % (span + 1) - span // 2) / random.choice([1, 1, 2, 100])
        values[random.integers(0, rows, random.choice([0, 0, 3]))] = random.choice([-0.0, np.nan, np.inf, -np.inf])
    if pa.types.is_decimal(kind):
        return pa.array(values, mask=mask).cast(pa.decimal128(19)).view(kind)
    return pa.array(values, mask=mask).cast(f"int{kind.bit_width}" if pa.types.is_temporal(kind) else kind, safe=False)


@pytest.mark.parametrize("seed", range(12))
def test_numbers_are_the_same_bit_for_bit_in_three_readers(store, seed):
    random = np.random.default_rng(seed)
    rows, start = int(random.integers(4100, 9000)), int(random.integers(0, 20))
    columns = [numbers_of(kind, random, start + rows).view(kind)[start:] for kind in NUMBERS * 5]
    schema = [pa.field(f"c{i}", each.type, bool(each.null_count or i % 2)) for i, each in enumerate(columns)]
    table = pa.table(columns, schema=pa.schema(schema))
    path = store(table).source.location

    for found in (pq.read_table(path), pl.read_parquet(path).to_arrow(), duckdb.read_parquet(path).to_arrow_table()):
        for name in table.column_names:
            floats = pa.types.is_floating(table[name].type)
            got, wanted = (each[name].combine_chunks() for each in (found, table))
            kind = f"int{wanted.type.bit_width}" if floats else wanted.type
            assert got.view(kind).equals(wanted.view(kind)), name
    group = pq.read_metadata(path).row_group(0)
    for position, column in enumerate(columns):
        known = group.column(position).statistics
        assert known.null_count == column.null_count
        if pa.types.is_integer(column.type) and known.has_min_max:
            assert {"min": known.min, "max": known.max} == pc.min_max(column).as_py()


@pytest.mark.parametrize("rows", [10, ROWS])
@pytest.mark.parametrize("writer", [TableType.ARROW, TableType.POLARS, TableType.DUCKDB])
def test_statistics_hide_no_nan_from_a_filter(store, writer, rows):
    part = store(formats.from_arrow(pa.table({"x": np.append(np.arange(rows - 1.0), np.nan)}), writer))
    assert read(part, TableType.DUCKDB).filter("x > 1e9").count("*").fetchall() == [(1,)]
    assert read(part, TableType.POLARS_LAZY).filter(pl.col("x") > 1e9).collect().height == 1


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()], ids=str)
@pytest.mark.parametrize("words", [[""], ["", None, "é\0", "z" * 300], [None], [f"w{n}" for n in range(700)]], ids=len)
def test_text_that_repeats_is_the_same_in_three_readers(store, kind, words):
    texts = pa.array(words, pa.string()).take(np.random.default_rng(0).integers(0, len(words), 140_003))
    table = pa.table({"text": texts.cast(kind), "inside": pa.StructArray.from_arrays([texts.cast(kind)], ["text"])})
    part = store(table.slice(3))
    assert part.content.format == "parquet"
    assert read(part).equals(table.slice(3))
    assert pl.read_parquet(part.source.location)["text"].to_list() == texts[3:].to_pylist()
    for word in words[:2]:
        found = read(part, TableType.DUCKDB).filter(duckdb.ColumnExpression("text") == duckdb.ConstantExpression(word))
        assert len(found) == (0 if word is None else texts[3:].to_pylist().count(word))


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_codes_of_one_length_are_the_same_in_three_readers(store, kind, seed):
    random = np.random.default_rng(seed)

    def codes(*lengths):
        words = ["".join(random.choice(list("AZ\0\x7f"), length)) for length in lengths * 20]
        return pa.array(words, kind).take(pa.array(random.integers(0, len(words), 70_009), mask=nulls))

    nulls = random.random(70_009) < seed % 2 / 10
    columns = {f"of_{length}": codes(length) for length in range(1, 10)}
    columns["two_on_average"] = pa.array(["a", "bcd"] * 35_004 + ["ef"], kind)
    columns["one_letter"] = pa.array(["é", "ab", "ÿ"], kind).take(random.integers(0, 3, 70_009))
    table = pa.table(columns).slice(seed * 2)
    part = store(table)

    assert read(part).equals(table)
    assert pl.read_parquet(part.source.location).equals(pl.DataFrame(table))
    assert duckdb.read_parquet(part.source.location).to_arrow_table().cast(table.schema).equals(table)


@pytest.mark.parametrize("bits", range(1, 33))
def test_steps_of_each_width_are_packed_exactly(store, bits):
    table = pa.table({"x": np.random.default_rng(bits).integers(0, 2**bits, 5003).cumsum()})
    path = store(table).source.location
    assert pq.read_table(path).equals(table)
    assert pl.read_parquet(path).to_arrow().equals(table)


def test_repeating_text_is_read_whole_when_one_array_cannot_hold_it(store, table, monkeypatch):
    def overflow(column, field):
        raise InexactError("Take operation overflowed binary array capacity")

    part = store(table)
    monkeypatch.setattr("airflow_provider_barca.formats.parquet.reader.convert_column", overflow)
    assert read(part).equals(table)


def test_short_phrases_take_snappy_and_are_the_same_in_three_readers(store):
    words = np.random.default_rng(0).choice([f"{word}ly" for word in ("careful", "quick", "final", "slow")], (9000, 6))
    table = pa.table({"phrase": [f"{' '.join(some)} {row}" for row, some in enumerate(words)]})
    path = store(table).source.location
    assert pq.read_metadata(path).row_group(0).column(0).compression == "SNAPPY"
    assert pq.read_table(path).equals(table)
    assert pl.read_parquet(path).equals(pl.DataFrame(table))
    assert duckdb.read_parquet(path).to_arrow_table().equals(table)


def test_many_repeating_floats_stay_small_among_other_polars_columns(store):
    prices = np.random.default_rng(0).integers(0, 20, 4_300_000) / 7
    frame = pl.DataFrame({"price": prices}).with_columns(a=1, b=2, c=3)
    part = store(frame)
    assert len(part.source.read()) < len(frame)
    assert read(part).equals(frame)
