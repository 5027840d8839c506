"""Generated values and tables, from each writer to each reader."""

import datetime as dt
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from airflow_provider_barca.formats import TableType, from_arrow
from tests.formats.compare import assert_identical, columns, read

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)

MOMENTS = st.datetimes(dt.datetime(1700, 1, 1), dt.datetime(2200, 1, 1))
SIMPLE = {
    pa.bool_(): st.booleans(),
    pa.int8(): st.integers(-128, 127),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float32(): st.floats(width=32),
    pa.float64(): st.floats(),
    pa.string(): st.text(),
    pa.binary(): st.binary(),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.timestamp("us"): MOMENTS,
    pa.timestamp("ns"): MOMENTS,
    pa.timestamp("us", "America/St_Johns"): MOMENTS.map(lambda moment: moment.replace(year=2024, day=1, tzinfo=dt.UTC)),
    pa.duration("us"): st.timedeltas(dt.timedelta(-(10**5)), dt.timedelta(10**5)),
    pa.decimal128(38, 3): st.integers(-(10**27), 10**27).map(lambda number: Decimal(number).scaleb(-3)),
}
NAMES = st.text("abé .'\"*", min_size=1, max_size=3)
TYPES = st.recursive(
    st.sampled_from(list(SIMPLE)),
    lambda inner: inner.map(pa.list_) | st.dictionaries(NAMES, inner, min_size=1, max_size=2).map(pa.struct),
    max_leaves=3,
)


def cells(kind):
    if pa.types.is_list(kind):
        return st.none() | st.lists(cells(kind.value_type), max_size=3)
    if pa.types.is_struct(kind):
        return st.none() | st.fixed_dictionaries({field.name: cells(field.type) for field in kind})
    return st.none() | SIMPLE[kind]


@st.composite
def tables(draw):
    rows, kinds = draw(st.integers(0, 5)), draw(st.dictionaries(NAMES, TYPES, min_size=1, max_size=3))
    table = pa.table({n: pa.array(draw(st.lists(cells(k), min_size=rows, max_size=rows)), k) for n, k in kinds.items()})
    return pa.concat_tables([table.slice(1), table.slice(0, 1)])


def as_objects(table):
    return pd.DataFrame({name: pd.Series(values, dtype=object) for name, values in table.to_pydict().items()})


WRITERS = {
    "pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": as_objects,
    "polars": pl.DataFrame,
    "polars lazy": lambda table: pl.DataFrame(table).lazy(),
    "pyarrow": lambda table: table,
    "duckdb": lambda table: from_arrow(table, TableType.DUCKDB),
}


@pytest.mark.parametrize("writer", WRITERS)
@seeded
@given(table=tables(), serializer=st.sampled_from(["parquet", "arrow"]))
def test_every_reader_gets_the_same_values(store, writer, table, serializer):
    value = WRITERS[writer](table)
    part = store(value, serializer=serializer)
    if writer.startswith("pandas"):  # its own comparison takes NaN in a list for a difference
        assert read(part).dtypes.equals(value.dtypes)
    else:
        assert_identical(read(part), value)
    assert [columns(read(part, reader)) for reader in TableType] == [columns(table)] * len(TableType)


@seeded
@given(
    table=tables().filter(lambda table: not any(pa.types.is_nested(k) or k == pa.binary() for k in table.schema.types))
)
def test_csv_gives_every_reader_the_same_values(store, table):
    part = store(table, serializer="csv")
    assert [columns(read(part, reader)) for reader in TableType] == [columns(table)] * len(TableType)


TEXTS = st.text(st.characters())
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | TEXTS


@settings(seeded, max_examples=200)
@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=10))
def test_json_like_values_come_back_the_same(store, value):
    assert ascii(read(store(value))) == ascii(value)


@settings(seeded, max_examples=100)
@given(
    st.lists(
        st.recursive(
            SCALARS | MOMENTS | st.dates() | st.binary(),
            lambda inner: (
                st.lists(inner, max_size=2) | st.tuples(inner) | st.dictionaries(st.sampled_from("ab"), inner)
            ),
            max_leaves=3,
        ),
        max_size=3,
    )
)
def test_any_object_column_comes_back_the_same(store, values):
    def canonical(cell):
        if isinstance(cell, dict):
            return {key: canonical(cell[key]) for key in sorted(cell)}
        return type(cell)(map(canonical, cell)) if isinstance(cell, list | tuple) else cell

    back = read(store(pd.DataFrame({"x": pd.Series(values, dtype=object)})))["x"].tolist()
    assert ascii(canonical(back)) == ascii(canonical(values))
