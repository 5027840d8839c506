import uuid

import pytest

from airflow_provider_barca import FileDrop
from airflow_provider_barca.storage.schemes import open_object_store
from tests.watchers.fixtures import no_pauses, start  # noqa: F401


class Inbox:
    def __init__(self, url):
        self.url, self.objects = url, open_object_store(url)
        self.name = f"drop_{uuid.uuid4().hex[:8]}"

    def put(self, key, text):
        self.objects.put(key, text.encode())

    def drop(self, pattern="*.csv", **options):
        return FileDrop(f"{self.url}/{pattern}", **{"name": self.name, "poke_interval": 0.02, "settle": 0, **options})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", str(tmp_path / "store"))
    (tmp_path / "in").mkdir()
    return Inbox(str(tmp_path / "in"))


@pytest.fixture(params=["local", "s3"])
def inbox(request, folder, monkeypatch):
    """A folder with a local store, then a prefix with a store on S3."""
    if request.param == "local":
        return folder
    url = request.getfixturevalue("s3_url")
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", f"{url}/store")
    return Inbox(f"{url}/in")
