import os

import httpx
import pytest

from tests.s3_server import ACCESS_KEY, SECRET_KEY


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """What `~` means in an example."""
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def deliver(home):
    def write(name, text):
        (path := home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (0, 0))

    return write


@pytest.fixture
def lake(s3_server, monkeypatch):
    """A client for the examples' bucket, `lake`. Their connection `aws` leads there, and so does having none."""
    defaults = {"ENDPOINT_URL": s3_server.endpoint, "ACCESS_KEY_ID": ACCESS_KEY, "SECRET_ACCESS_KEY": SECRET_KEY}
    for name, value in (s3_server.env("aws") | {f"AWS_{name}": value for name, value in defaults.items()}).items():
        monkeypatch.setenv(name, value)
    (client := s3_server.client()).create_bucket(Bucket="lake")
    return client


@pytest.fixture
def publisher(cluster, lake, home, monkeypatch):
    """Lets an example publish the Dataset `rates`, and gives the rows and partition of the last event posted."""
    (file := home / "docs_rates.py").write_text(
        "from airflow.sdk import DAG\n"
        "from airflow_provider_barca import BarcaDataset\n"
        "dag = DAG('docs_rates', schedule=[BarcaDataset('rates')], is_paused_upon_creation=True)\n"
    )
    cluster.add_dags(file, "docs_rates")
    (asset,) = cluster.wait(lambda: cluster.api("GET", "/assets", params={"uri": "rates"})["assets"], "the Asset")
    login = {"username": "admin", "password": cluster.password}
    token = httpx.post(f"{cluster.url}/auth/token", json=login, trust_env=False).json()["access_token"]
    monkeypatch.setenv("BARCA_API_TOKEN", token)
    monkeypatch.setenv("BARCA_API_URL", cluster.url)

    def last_event():
        events = cluster.api("GET", "/assets/events", params={"asset_id": asset["id"]})["asset_events"]
        extra = max(events, key=lambda event: event["id"])["extra"]
        return extra["rows"], extra["partition"]

    return last_event
