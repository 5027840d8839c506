import duckdb
import pandas as pd
import polars as pl
import pyarrow.csv
import pytest

from airflow_provider_barca import BarcaError, sink

FORMULAS = ["=1+1", "+1+1", "-2+3", "-A1", "@SUM(A1)", "\t=1", "\r=1", "+1\n+1"]
TEXTS = ["a=b", "-", "-5.5", "+44 20 7946 0958", "'=1", "é"]


def read_by_each_library(path):
    tables = [pd.read_csv(path), pl.read_csv(path), duckdb.read_csv(path).pl()]
    return [list(table["x"]) for table in tables] + [pyarrow.csv.read_csv(path)["x"].to_pylist()]


@pytest.mark.parametrize("stored_as", ["parquet", "csv"])
@pytest.mark.parametrize("name", ["a.csv", "hive/"])
def test_a_formula_is_refused_until_the_sink_says_what_to_do(folder, name, stored_as):
    def write(table, **options):
        folder.write(table, name, serializer="csv", stored_as=stored_as, **options)

    for formula in FORMULAS:
        with pytest.raises(BarcaError, match=r"Column 'x' holds text.*formulas=.escape"):
            write(pl.DataFrame({"x": ["a", None, formula]}))
    with pytest.raises(BarcaError, match="Column 'x'"):
        write(pd.DataFrame({"x": pd.Categorical(["=1"])}))
    with pytest.raises(BarcaError, match="The header"):
        write(pl.DataFrame({"=1": [1]}))
    assert folder.listed() == []

    path = f"{folder.url}/{name}" + "part-0.csv" * name.endswith("/")
    for formulas, given, read in [
        (None, TEXTS, TEXTS),
        ("keep", TEXTS + FORMULAS, TEXTS + FORMULAS),
        ("escape", TEXTS + FORMULAS, TEXTS + [f"'{formula}" for formula in FORMULAS]),
    ]:
        write(pl.DataFrame({"x": given, "n": -1}), formulas=formulas)
        assert read_by_each_library(path) == [read] * 4


def test_a_header_is_escaped_and_other_formats_are_left_alone(folder):
    table = pl.DataFrame({"@x": ["=1", None], "n": [-1, 2]})
    folder.write(table, "a.csv", formulas="escape")
    folder.write(table, "a.jsonl", formulas="escape")
    assert folder.objects.get("a.csv") == b""""'@x","n"\n"'=1",-1\n,2\n"""
    assert pl.read_ndjson(f"{folder.url}/a.jsonl").equals(table)


def test_an_unknown_choice_fails_when_the_dag_is_parsed():
    with pytest.raises(BarcaError, match="'escape' or 'keep'"):
        sink("a.csv", formulas=True)
