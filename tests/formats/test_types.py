"""Each type of each library, in each format, read by each reader."""

import re
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import TableType, table_type
from tests.formats.catalogue import CASES
from tests.formats.compare import IS_DUCKDB_1, WRITERS, assert_identical, columns, plain, read

DOCS = Path(__file__).parents[2] / "docs" / "types.md"
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.writer}: {case.name}")


def assert_every_reader_is_exact(part, value, case):
    assert_identical(read(part), value)
    for reader in TableType:
        library = reader.value.split(".")[0]
        if library in case.refused_by:
            with pytest.raises((BarcaError, duckdb.Error), match="pickle" if case.is_pickled else "'x'"):
                columns(read(part, reader))
        elif library != case.writer or reader is TableType.POLARS_LAZY:
            table = read(part, reader)
            assert table_type(table) is reader
            assert columns(table) == (columns(value) if case.others_get is None else [("x", plain(case.others_get))])


@each_case
def test_default_format(store, case, caplog):
    value = case.make()
    part = store(value)
    assert part.content.format == ("pickle" if case.is_pickled else "parquet")
    assert ("'x'" in caplog.text) == case.is_pickled
    assert_every_reader_is_exact(part, value, case)


@each_case
def test_no_rows(store, case):
    value = case.make()
    empty = value.limit(0) if case.writer in ("duckdb", "polars") else value[:0]
    part = store(empty)
    assert_identical(read(part), empty)
    if not case.refused_by:
        assert [columns(read(part, reader)) for reader in TableType] == [[("x", [])]] * len(TableType)


@each_case
def test_arrow_format(store, case):
    if not case.is_pickled:
        value = case.make()
        assert_every_reader_is_exact(store(value, serializer="arrow"), value, case)


@each_case
def test_csv_is_exact_or_refused(store, case):
    value = case.make()
    try:
        part = store(value, serializer="csv")
    except BarcaError as error:
        assert "'x'" in str(error)
        is_beyond_csv = r"list|struct|map|binary|category|interval|tensor|union|time"
        assert case.is_pickled or re.search(is_beyond_csv, store(value).content.schema[0][1])
    else:
        assert_every_reader_is_exact(part, value, case)


@pytest.mark.parametrize("case", [case for case in CASES if case.writer == "polars"], ids=lambda case: case.name)
def test_lazy_frame(store, case):
    value = case.make().lazy()
    if case.name == "Int128 past 38 digits":
        with pytest.raises(BarcaError, match="column 'x' holds an integer of more than 38 digits"):
            store(value)
    else:
        assert_every_reader_is_exact(store(value), value, case)


def type_in(part, reader):
    try:
        table = read(part, reader)
        if reader is TableType.DUCKDB:
            table.to_arrow_table()
    except (BarcaError, duckdb.Error):
        return "error"
    if isinstance(table, pd.DataFrame):
        cell = f" ({type(table['x'][0]).__name__})" if table["x"].dtype == object else ""
        return f"{table['x'].dtype}{cell}"
    if isinstance(table, pl.DataFrame):
        return re.sub(r"\w+=|\(categories=.*\)", "", str(table.dtypes[0]))
    if reader is TableType.DUCKDB:
        return re.sub(r"(?<=ENUM)\(.*", "", str(table.types[0]))
    return re.sub(
        r"(item|element): |values=|, indices=\w+|, ordered=0|\[value_type.*\]", "", str(table.schema.types[0])
    )


def documented_table(store):
    lines = ["| Written by | As | pandas gets | polars gets | pyarrow gets | DuckDB gets |", "|---" * 6 + "|"]
    for writer in WRITERS:
        for case in CASES:
            if case.writer == writer and case.listed:
                part = store(case.make())
                cells = [type_in(part, reader) for reader in WRITERS.values()]
                cells = [cell if cell == "error" else f"`{cell}`" for cell in cells]
                lines.append(f"| {' | '.join([writer, case.name + ' (pickled)' * case.is_pickled, *cells])} |")
    return "\n".join(lines)


@pytest.mark.skipif(IS_DUCKDB_1, reason="the table shows DuckDB 2")
def test_docs_show_what_each_type_becomes(store):
    table = documented_table(store)
    assert table in DOCS.read_text(), f"docs/types.md should hold:\n{table}"
