import datetime as dt
import uuid
from types import SimpleNamespace

import pytest

from airflow_provider_barca.sinks.export import export
from airflow_provider_barca.sinks.hive import HiveSink
from airflow_provider_barca.sinks.records import SinkRecords
from airflow_provider_barca.sinks.single import FileSink
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.artifact import Label, Producer
from airflow_provider_barca.store.rank import Rank
from tests.stores import open_store


class Exports:
    """Stores values and exports them under `url`, as steps of several runs would."""

    def __init__(self, url, store_url):
        self.url, self.store = url, open_store(store_url)
        self.objects = open_object_store(url)
        self.records = SinkRecords(self.store, SimpleNamespace(succeeded=lambda producer: True))

    def stored(self, value, on=None, day=None, dataset="dag.step", stored_as=None):
        run_after = dt.datetime(2024, 1, day, tzinfo=dt.UTC) if day else dt.datetime.now(dt.UTC)
        producer = Producer("dag", "step", uuid.uuid4().hex, run_after)
        label = Label(producer, dataset=dataset, partition=on or {}, rank=Rank(run_after, run_after, "trigger"))
        return self.store.save(value, label, serializer=stored_as)

    def export(self, artifact, path="", by=(), **options):
        url = f"{self.url}/{path}"
        sink = (HiveSink if url.endswith("/") else FileSink)(url, partition_by=tuple(by), **options)
        export(sink, sink.path, artifact, self.records)

    def write(self, value, path="", *, on=None, day=None, dataset="dag.step", stored_as=None, **options):
        self.export(self.stored(value, on, day, dataset, stored_as), path, **options)

    def listed(self):
        return list(self.objects.keys(""))

    def versions(self):
        return {info.key: info.version for info in self.objects.scan("")}


@pytest.fixture
def folder(tmp_path):
    return Exports(str(tmp_path / "out"), str(tmp_path / "store"))


@pytest.fixture
def exports(store_url):
    """Once with the store and the exports in folders, and once with both on S3."""
    return Exports(f"{store_url}-out", store_url)
