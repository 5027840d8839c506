from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_provider_barca import BarcaError
from airflow_provider_barca.sensors import BarcaDatasetSensor
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.identity import check_shared, store_id
from airflow_provider_barca.triggers.dataset import BarcaDatasetTrigger
from tests.fault_proxy import error
from tests.sensors.driving import fire, make
from tests.stores import open_catalog, record


def test_a_store_gets_one_id_and_another_store_is_refused(store, tmp_path):
    other = open_object_store(str(tmp_path / "other"))
    with ThreadPoolExecutor(8) as pool:
        (ours,) = set(pool.map(store_id, [store.objects] * 8))
    check_shared(store.objects, ours, "It")
    for _ in ("before the other has an id", "after"):
        with pytest.raises(BarcaError, match=r"It uses another store .* set \[barca\] store to the same"):
            check_shared(other, ours, "It")
        store_id(other)


def test_a_reader_that_may_not_write_does_not_fail(s3_proxy, proxied_url):
    named, unnamed = open_object_store(proxied_url()), open_object_store(proxied_url())
    ours = store_id(named)
    s3_proxy.fail(error(403, "AccessDenied"), when=lambda request: request.method == "PUT", times=100)
    assert (store_id(named), store_id(unnamed)) == (ours, "")
    check_shared(named, ours, "It")
    check_shared(unnamed, "", "It")


def test_a_sensors_trigger_fails_on_another_store_and_resumes_without_an_id(local, monkeypatch, tmp_path):
    sensor = make(BarcaDatasetSensor, dataset="sales", partition={"ds": "1"})
    trigger = sensor.make_trigger(deadline=2e9, poke_interval=0.02)
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", str(tmp_path / "the triggerer's"))
    assert "share the store" in fire(trigger)["error"]

    record(open_catalog("sales"), 1, partition={"ds": "1"})
    released = {name: value for name, value in trigger.serialize()[1].items() if name != "store_id"}
    assert "hint" in fire(BarcaDatasetTrigger(**released))
