import datetime as dt
import os

import pytest
from airflow.sdk.exceptions import AirflowSensorTimeout

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.sensors import BarcaFileSensor, BarcaPartitionSensor
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.batch import Batch
from tests.s3_server import CONN_ID
from tests.sensors.driving import drive, make


def put(url, *keys):
    for key in keys:
        open_object_store(url).put(key, key.encode())


def test_files_that_come_later_are_returned_in_order(store_url, mode):
    sensor = make(BarcaFileSensor, mode, path=store_url + "/{store}/{{ ds }}.csv", min_files=2, settle=0.05)
    found = drive(sensor, lambda: put(store_url, "south/1.csv", "north/1.csv", "north/2.csv"), ds="1")
    assert isinstance(found, Batch)
    assert [(each.partition, each.file().read_text()) for each in found] == [
        ({"store": "north"}, "north/1.csv"),
        ({"store": "south"}, "south/1.csv"),
    ]
    found[0].check_unchanged()


def test_partitions_that_come_later_are_returned(store_url, mode):
    sensor = make(BarcaPartitionSensor, mode, path=store_url, partition={"ds": "{{ ds }}", "n": [1, 2]}, settle=0.05)
    put(store_url, "ds=x/n=1/a.csv", "ds=x/n=1/_SUCCESS", "ds=x/n=2/a.csv")
    found = drive(sensor, lambda: put(store_url, "ds=x/n=2/_SUCCESS"), ds="x")
    assert [each.partition for each in found] == [{"ds": "x", "n": 1}, {"ds": "x", "n": 2}]


def test_a_date_is_a_partition_value(tmp_path):
    put(str(tmp_path), "ds=2025-01-31/a.csv")
    sensor = make(BarcaPartitionSensor, path=tmp_path, partition={"ds": dt.date(2025, 1, 31)}, marker=None, settle=0)
    assert [each.partition for each in drive(sensor)] == [{"ds": "2025-01-31"}]


def test_a_timeout_says_what_was_there_instead(store_url, mode):
    put(store_url, "sales.CSV", "archive/old.csv")
    with pytest.raises(AirflowSensorTimeout, match=r"for .*/\*.csv: no file matches. .* holds archive/, sales.CSV.$"):
        drive(make(BarcaFileSensor, mode, path=f"{store_url}/*.csv", timeout=0.1))


def test_a_missing_bucket_fails_at_once(s3_url, mode):
    with pytest.raises(BarcaError, match="no-such-bucket"):
        drive(make(BarcaFileSensor, mode, path=f"s3://{CONN_ID}@no-such-bucket/a.csv", soft_fail=True))


@pytest.mark.parametrize("name", ["t[0]", "*", "{a}", "?0", "{{ 0 }}"])
def test_a_rendered_value_is_text_in_the_path(tmp_path, name):
    put(str(tmp_path), f"{name}/{name}.csv", "t0/t0.csv", f"{name}/t0.csv")
    found = drive(make(BarcaFileSensor, path=f"{tmp_path}/{{{{ name }}}}/{{{{ name }}}}.*", settle=0), name=name)
    assert [each.path for each in found] == [f"{tmp_path}/{name}/{name}.csv"]


def test_a_rendered_value_cannot_climb(tmp_path):
    with pytest.raises(BarcaError, match="out of its folder"):
        drive(make(BarcaFileSensor, path=f"{tmp_path}/in/{{{{ name }}}}"), name="../secret")


def test_a_name_that_is_not_text_can_be_logged(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9\n.csv")).touch()
    with pytest.raises(AirflowSensorTimeout) as timeout:
        drive(make(BarcaFileSensor, path=f"{tmp_path}/*.csv", min_files=2, timeout=0.1))
    assert b"'caf\\udce9\\n.csv'" in str(timeout.value).encode()


def test_read_options_travel_with_the_files(tmp_path):
    put(str(tmp_path), "a.csv")
    (found,) = drive(make(BarcaFileSensor, path=tmp_path / "a.csv", settle=0, read_options={"encoding": "cp1252"}))
    assert found.read_options == {"encoding": "cp1252"}


@pytest.mark.parametrize("wrong", [{"min_files": 0}, {"settle": -1}, {"settle": "2"}, {"read_options": {"colour": 1}}])
def test_a_wrong_argument_is_refused_when_the_dag_is_parsed(wrong):
    with pytest.raises(BarcaError, match=next(iter(wrong))):
        make(BarcaFileSensor, path="/in/*", **wrong)


@pytest.mark.parametrize("partition", ["ds=1", {}, {"ds": []}, {"a": range(1000), "b": range(1000)}])
def test_a_partition_that_cannot_be_awaited_is_refused(tmp_path, partition):
    with pytest.raises(BarcaError, match="partition="):
        drive(make(BarcaPartitionSensor, path=tmp_path, partition=partition))


def test_a_value_in_a_partition_sensors_path_is_text_and_stays_in_its_folder(tmp_path):
    put(str(tmp_path), "in/t[0]/ds=1/a.csv", "secret/ds=1/a.csv")
    options = {"path": f"{tmp_path}/in/{{{{ name }}}}", "partition": {"ds": 1}, "marker": None, "settle": 0}
    assert drive(make(BarcaPartitionSensor, **options), name="t[0]")[0].path.endswith("in/t[0]/ds=1/a.csv")
    with pytest.raises(BarcaError, match="out of its folder"):
        drive(make(BarcaPartitionSensor, **options), name="../secret")
