"""Every public option, given a value of the wrong type, gets a BarcaError that names it."""

import datetime as dt
import inspect
from pathlib import PosixPath
from typing import Annotated, Any, NewType

import pytest
from airflow.sdk import DAG, task

from airflow_provider_barca import (
    BarcaDataset,
    BarcaError,
    Cache,
    FileDrop,
    barca_sensor,
    barca_task,
    get,
    publish,
    sink,
    when_complete,
)
from airflow_provider_barca.compat.rest_api import RestApi
from airflow_provider_barca.ingest.options import ReadOptions
from airflow_provider_barca.sensors import BarcaDatasetSensor, BarcaFileSensor, BarcaPartitionSensor, BarcaTableSensor
from tests.stores import open_catalog, record

VALUES = [0, 2, 1.5, True, b"x", "x", ["x"], [2], [["x"]], {"x"}, {"x": 1}, PosixPath("x"), dt.timedelta(1), object()]
TEXT, FLAG, PATH, TIME, DICT = (str,), (bool,), (str, PosixPath), (int, float, dt.timedelta), (dict,)
NAMES = (str, ["x"])
STEP = {"dataset": TEXT, "serializer": TEXT, "outputs": NAMES, "partition_on": NAMES, "emit": TEXT}
STEP |= {"multiple_outputs": FLAG, "cache": FLAG}
WAIT = {"poke_interval": TIME, "timeout": TIME, "soft_fail": FLAG, "deferrable": FLAG, "mode": TEXT}
FILES = {"path": PATH, "marker": TEXT, "settle": TIME, "read_options": DICT}


def step(decorator):
    return lambda **options: decorator(**options)(lambda: 1)()


def overridden(**options):
    return barca_task(lambda: 1).override(**options)()


def sensor(kind):
    return lambda **options: kind(task_id="wait", **options).describe()


def load(**options):
    return open_catalog("d").newest().load(**options)


# For each: what to call, its required arguments, and the types or values that each option may have.
PUBLIC = {
    "barca_task": (step(barca_task), {"task_id": "t"}, STEP),
    "override": (overridden, {"task_id": "t"}, STEP),
    "barca_sensor": (step(barca_sensor), {"task_id": "t"}, STEP | WAIT),
    "sink": (
        sink,
        {"path": "out/"},
        {"path": PATH, "partition_by": NAMES, "rows_per_file": (int,)}
        | dict.fromkeys(["serializer", "replace", "formulas"], TEXT),
    ),
    "Cache": (Cache, {}, {"ttl": TIME, "env": (*NAMES, set), "version": tuple(map(type, VALUES))}),
    "BarcaDataset": (BarcaDataset, {}, {"name": TEXT}),
    "last": (BarcaDataset("d").last, {}, {"dimension": TEXT}),
    "FileDrop": (
        FileDrop,
        {"path": "/in/*.csv", "name": "n"},
        FILES | {"name": TEXT, "poke_interval": TIME, "existing": TEXT},
    ),
    "when_complete": (
        lambda **options: when_complete("d", **options),
        {"per": "ds", "name": "n"},
        {"per": NAMES, "name": TEXT, "expect": DICT, "timeout": TIME, "existing": TEXT},
    ),
    "get": (
        get,
        {"name": "d"},
        {"name": TEXT, "as_type": (), "partition": DICT, "run_id": TEXT, "store": PATH},
    ),
    "load": (load, {}, {"as_type": ()}),
    "publish": (
        publish,
        {"value_or_path": [1], "name": "d"},
        {"name": TEXT, "partition": DICT, "read_options": DICT, "store": PATH}
        | dict.fromkeys(["serializer", "api_url", "token", "username", "password"], TEXT),
    ),
    "file sensor": (sensor(BarcaFileSensor), {"path": "/in/*"}, WAIT | FILES | {"min_files": (int,)}),
    "partition sensor": (
        sensor(BarcaPartitionSensor),
        {"path": "/in", "partition": {"ds": "d"}},
        WAIT | FILES | {"partition": DICT},
    ),
    "table sensor": (
        sensor(BarcaTableSensor),
        {"conn_id": "c", "table": "t"},
        WAIT | {"conn_id": TEXT, "table": TEXT, "partition": DICT},
    ),
    "dataset sensor": (
        sensor(BarcaDatasetSensor),
        {"dataset": "d", "partition": {"ds": "d"}},
        WAIT | {"dataset": TEXT, "partition": DICT, "newer_than": (str, dt.timedelta), "producer": TEXT},
    ),
}


@pytest.fixture(autouse=True)
def own_store_and_no_api(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", str(tmp_path / "store"))
    monkeypatch.setattr(RestApi, "post_event", lambda *_: pytest.fail("A bad option got as far as the API."))
    record(open_catalog("d"), 1)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_value_of_the_wrong_type_is_refused_by_name(name):
    call, required, options = PUBLIC[name]
    missed = []
    for option, allowed in options.items():
        for value in (each for each in VALUES if type(each) not in allowed and each not in allowed):
            try:
                with DAG("options", schedule=None):
                    outcome = call(**required | {option: value})
            except Exception as error:
                outcome = error
            if not (isinstance(outcome, BarcaError) and option in str(outcome)):
                missed.append(f"{option}={value!r} gave {outcome!r}")
    assert not missed, "\n".join(missed)


@pytest.mark.parametrize("function", [sink, Cache, FileDrop, get, publish])
def test_no_option_is_left_out_above(function):
    _, required, options = PUBLIC[function.__name__]
    assert inspect.signature(function).parameters.keys() == required.keys() | options.keys()


@pytest.mark.parametrize("entry", ReadOptions.__struct_fields__)
def test_an_entry_of_read_options_is_refused_by_name(entry):
    for value in [{"x"}, frozenset("x"), b"x", [b"x"], {"x": {"text"}}, 1.5, object()]:
        with pytest.raises(BarcaError, match=f"read_options.*{entry}"):
            FileDrop("/in/*.csv", name="n", read_options={entry: value})


@pytest.mark.parametrize("as_type", [None, int, Any, int | None, Annotated[int, "note"], NewType("Count", int)])
def test_any_annotation_will_do_as_a_type(as_type):
    assert get(BarcaDataset("d"), as_type) == load(as_type=as_type) == 1


def test_a_secret_of_the_wrong_type_is_not_shown():
    with pytest.raises(BarcaError, match="password=") as refusal:
        publish([1], "d", username="me", password=b"dummy-password")
    assert "dummy-password" not in str(refusal.value)


def test_what_a_task_gives_a_sensor_is_checked_when_it_comes(local):
    @task
    def table_name():
        return 7

    with local.dag() as dag:
        BarcaTableSensor(task_id="wait", conn_id="unused", table=table_name())

    assert "table= takes a table's name, not a value of type int" in local.run(dag).error
