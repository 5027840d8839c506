"""Existing Dags notice nothing."""

import datetime as dt
import decimal
import json
import math
import uuid
from dataclasses import asdict

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from airflow.providers.common.io.xcom import backend as common_io
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import task
from airflow.sdk.bases.xcom import BaseXCom, XComCoordinate
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from airflow_provider_barca import BarcaError, barca_task, get
from airflow_provider_barca.store.delivery import Delivery
from airflow_provider_barca.xcom.backend import BarcaXComBackend

COORDINATE = XComCoordinate("dag", "run", "task", uuid.uuid4())


@pytest.fixture(autouse=True)
def own_store(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", str(tmp_path / "store"))


def push(value, backend=BarcaXComBackend):
    """The row, as strict as Postgres is."""
    text = json.dumps(backend.store_value(COORDINATE, "key", value), allow_nan=False, ensure_ascii=False)
    assert "\\u0000" not in text.replace("\\\\", "")
    return json.loads(text.encode())


def pull(row):
    return BarcaXComBackend.load_value(row)


@pytest.mark.parametrize(
    "value",
    [
        1,
        -(2**63),
        [2**63 - 1],
        "id:" + "9" * 30,
        "text",
        None,
        {"a": [1.5]},
        (1, 2),
        {3},
        decimal.Decimal("1.10"),
        dt.date(2024, 1, 1),
        {1: 2},
    ],
)
def test_a_small_value_keeps_airflows_own_row(value, tmp_path):
    assert push(value) == push(value, BaseXCom)
    assert pull(push(value, BaseXCom)) == BaseXCom.load_value(push(value, BaseXCom))
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize("value", [{"a": math.nan}, [math.inf], "a\0b", "\ud800", 2**70, [(1, 2)] * 5000])
def test_what_a_row_cannot_hold_goes_to_the_store(value, store_url, monkeypatch):
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", store_url)
    row = push(value)
    assert list(row) == ["_barca_artifact"] and "value" not in row["_barca_artifact"]
    assert repr(pull(row)) == repr(value)


def test_a_value_that_airflow_cannot_encode_still_fails():
    with pytest.raises(TypeError, match="Cannot serialize object"):
        push(object())


def test_a_dict_that_looks_like_a_reference_stays_data():
    reference = push(pl.DataFrame({"a": [1]}))
    for value in (reference, [reference], {"_barca_plain": {"version": 1, "value": 2}}):
        assert pull(push(value)) == value
    assert pull({"_barca_artifact": "written before the switch"}) == {"_barca_artifact": "written before the switch"}


TAGS = st.sampled_from(["_barca_artifact", "_barca_file", "_barca_batch", "_barca_nested", "_barca_plain"])
FIELDS = st.sampled_from(["version", "value", "stored", "items", "file", "key"])
JSON = st.recursive(
    st.none() | st.booleans() | st.just(1) | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TAGS | FIELDS, inner, max_size=3),
)
RECORDS = st.dictionaries(FIELDS, JSON).map(lambda fields: {**fields, "version": 1})
QUICK = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


@QUICK
@given(JSON | st.dictionaries(TAGS, RECORDS, min_size=1, max_size=1))
def test_any_json_comes_back_the_same(value):
    assert repr(pull(push(value))) == repr(value)


def test_tables_stay_out_of_the_row_wherever_they_are():
    frame = pd.DataFrame({"a": ["a secret cell"]})
    row = push({"pair": (frame, pl.from_pandas(frame)), "arrow": [pa.table(frame)], "n": 1})
    value = pull(row)

    assert "a secret cell" not in str(row) and b"a secret cell".hex() not in str(row)
    assert [type(table) for table in (*value["pair"], *value["arrow"])] == [pd.DataFrame, pl.DataFrame, pa.Table]
    assert type(value["pair"]) is tuple and value["pair"][0].equals(frame) and value["n"] == 1


def test_the_common_io_backends_rows_still_read(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_PATH", f"file://{tmp_path}/old")
    monkeypatch.setenv("AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_THRESHOLD", "0")
    for option in (common_io._get_base_path, common_io._get_threshold):
        option.cache_clear()
    row = push({"old": [1, 2]}, common_io.XComObjectStorageBackend)

    assert pull(row) == {"old": [1, 2]}
    assert pull(push(row)) == row
    next(tmp_path.rglob("key.json")).unlink()
    with pytest.raises(BarcaError, match="common-io backend stored an XCom"):
        pull(row)


def test_a_remote_executor_needs_a_store_to_be_set(monkeypatch):
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", "")
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTOR", "LocalExecutor,CeleryExecutor")
    assert push("small") == "small"
    with pytest.raises(BarcaError, match=r"CeleryExecutor runs tasks on other hosts, so \[barca\] store must be set"):
        push(pl.DataFrame({"a": [1]}))


def test_plain_tasks_operators_and_templates_get_real_values(anywhere):
    seen = {}
    with anywhere.dag() as dag:

        @barca_task
        def relation():
            return duckdb.sql("select 'a secret' || ' cell' as a")

        @barca_task
        def frame():
            return pl.DataFrame({"a": ["a secret cell"]})

        @barca_task
        def small():
            return {"b": 1, "a": None}

        @task
        def plain(first, second, ti):
            seen.update(relation=first.fetchall(), frame=second, pulled=ti.xcom_pull("small"))

        templates = {"height": "{{ ti.xcom_pull('frame').height }}", "small": small()}
        plain(relation(), frame()) >> PythonOperator(
            task_id="classic",
            python_callable=lambda height, small: seen.update(height=height, small=small),
            op_kwargs=templates,
        )
        templates["small"] >> dag.get_task("plain")
    outcome = anywhere.run(dag).succeeded()

    assert seen.pop("frame").to_dicts() == [{"a": "a secret cell"}]
    small_value = {"b": 1, "a": None}
    assert seen == {"relation": [("a secret cell",)], "pulled": small_value, "height": "1", "small": small_value}
    assert outcome.row("small")["_barca_artifact"]["value"] == small_value
    assert "secret cell" not in outcome.database_text()


def test_a_steps_json_that_a_database_would_refuse_does_not_ride_in_the_row(local):
    with local.dag() as dag:
        barca_task(task_id="odd")(lambda: {"nan": math.nan, "nul": "\0", "huge": 10**30})()
    assert "value" not in local.run(dag).succeeded().row("odd")["_barca_artifact"]
    assert repr(get(f"{dag.dag_id}.odd")) == repr({"nan": math.nan, "nul": "\0", "huge": 10**30})


def test_a_step_under_another_backend_fails_at_once(local, monkeypatch):
    monkeypatch.setattr("airflow.sdk.execution_time.xcom.XCom", BaseXCom)
    with local.dag() as dag:
        barca_task(task_id="step", retries=3)(lambda: 1 / 0)()
    assert "xcom_backend = airflow_provider_barca.xcom.BarcaXComBackend" in local.run(dag).error


def test_the_row_of_a_delivery_has_each_of_its_fields():
    file = Delivery("/in", "a.csv", 3, "v1", {"ds": "d1"}, {"columns": ["a"], "types": {"a": "text"}}, False, "types")
    row = BarcaXComBackend.store_value(COORDINATE, "key", file)

    assert json.dumps(row) == json.dumps({"_barca_file": {"version": 2, "file": asdict(file)}})
