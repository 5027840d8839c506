import datetime as dt
import decimal
import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from airflow.cli.cli_parser import get_parser

from airflow_provider_barca import BarcaDataset, BarcaError, get
from airflow_provider_barca.watchers.ledger import Ledger
from demo.cluster import AIRFLOW
from tests.cli.running import in_a_pipe, in_a_terminal, printed, refusal, use_database
from tests.stores import open_store


def test_each_form_of_output(sales):
    assert printed("get", "clean", "-o", "path").split() == [sales[2].path, sales[1].path]
    found = in_a_pipe("get", "sales.clean", "--partition", "ds=2024-01-02")
    assert found == {"dataset": "sales.clean", "final_output": {"_barca_artifact": sales[1].reference()}}
    assert in_a_pipe("get", "clean", "--run-id", "run1", "-o", "value") == [
        {"store": "north", "amount": 100, "ds": "2024-01-01"}
    ]
    summary = in_a_terminal("get", "clean")
    assert "2 rows" in summary and "south" in summary and "With 1 more" in summary
    assert json.loads(in_a_terminal("get", "clean", "--json"))["dataset"] == "sales.clean"


def test_values_are_strict_json(put):
    columns = {"x": [float("nan")], "day": [dt.date(2024, 1, 2)], "price": [decimal.Decimal("1.10")], "raw": [b"\0"]}
    put("a.table", pl.DataFrame(columns))
    put("a.pickled", {1: 2})
    assert in_a_pipe("get", "table", "-o", "value") == [
        {"x": "NaN", "day": "2024-01-02", "price": "1.10", "raw": "AA=="}
    ]
    assert "pickle" in refusal("get", "pickled", "-o", "value")


@pytest.mark.parametrize("store_url", ["local"], indirect=True)
def test_json_loses_no_column_and_no_digit(put):
    put("a.times", pa.table({"at": pa.array([1], pa.time64("ns")), "all": pa.array([[1]], pa.list_(pa.time64("ns")))}))
    put("a.twins", pa.table([[1], [2]], ["x", "x"]))
    put("a.far", pa.table({"day": pa.array([3_000_000], pa.date32())}))
    assert in_a_pipe("get", "times", "-o", "value") == [{"at": "00:00:00.000000001", "all": ["00:00:00.000000001"]}]
    for command, *options in (["get", "-o", "value"], ["status", "--sample", "1"]):
        assert "Two columns are named 'x'" in refusal(command, "twins", *options)
        assert "Column 'day' has a date" in refusal(command, "far", *options)
    assert in_a_pipe("sql", "select day::text as day from far") == [{"day": "10183-09-21"}]


@pytest.mark.parametrize("arguments", [[BarcaDataset("a.b").all()], ["a.b", None, "ds=1"]])
def test_get_says_how_to_select(arguments):
    with pytest.raises(BarcaError, match="partition="):
        get(*arguments)


@pytest.mark.parametrize("command", ["files", "replay"])
def test_an_unreadable_database_gets_one_line(local, command, monkeypatch, tmp_path):
    Ledger(open_store().objects, "drop:in").save("start", {})
    use_database(monkeypatch, tmp_path / "empty.db")
    assert "database cannot be read" in refusal(command, "in")


def test_mistakes_get_one_line(sales, put):
    put("refunds.clean", [1])
    assert "Did you mean sales.clean?" in refusal("get", "sales.claen")
    assert "refunds.clean, sales.clean" in refusal("get", "clean")
    assert "ds=2024-01-31" in refusal("get", "sales.clean", "--partition", "ds")
    assert "no result of run 'run9'" in refusal("get", "sales.clean", "--run-id", "run9")


@pytest.mark.parametrize("name", ["get", "sql", "status", "history", "gc", "doctor"])
def test_help_has_an_example(name, capsys):
    with pytest.raises(SystemExit):
        get_parser().parse_args(["barca", name, "--help"])
    assert f"  airflow barca {name} " in capsys.readouterr().out


@pytest.mark.parametrize("store_url", ["s3"], indirect=True)
def test_logs_stay_out_of_standard_output(sales):
    def run(*command, **settings):
        done = subprocess.run([*command, "sql", "select count(*) n from clean"], **options, env=os.environ | settings)
        assert json.loads(done.stdout) == [{"n": 3}]
        return done.stderr

    options = {"capture_output": True, "text": True, "check": True}
    assert "amazon" in run(AIRFLOW, "barca", AIRFLOW__LOGGING__NAMESPACE_LEVELS="airflow.providers.amazon=DEBUG")
    # Airflow warns of an old option as it is imported, before it looks for any provider's commands.
    noisy = {"AIRFLOW__LOGGING__LOGGING_LEVEL": "DEBUG", "AIRFLOW__WEBSERVER__SECRET_KEY": "an old option"}
    assert "secret_key" in run(sys.executable, "-m", "airflow_provider_barca.cli", **noisy)


def test_a_run_id_cannot_steer_the_terminal(put):
    put("sales.count", 1, run_id="red\x1b[31m")
    assert "in run red\\x1b[31m" in in_a_terminal("get", "count")


def test_an_array_is_not_printed_as_its_abridged_text(put):
    put("weights", np.arange(5000))
    assert "stored as npy" in refusal("get", "weights", "-o", "value")
