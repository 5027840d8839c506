import subprocess
import sys

import pytest

from airflow_provider_barca.errors import StoreRefusedError
from airflow_provider_barca.storage.schemes import open_object_store


def test_a_path_is_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))

    for url in (f"{tmp_path}/a:b", "a:b", "~/a:b/"):
        assert open_object_store(url).locate("key") == f"{tmp_path}/a:b/key"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("url", "location"),
    [
        ("s3://bucket", "s3://bucket/key"),
        ("s3://unknown@bucket/", "s3://bucket/key"),
        ("s3://unknown@my.bucket/a/b/", "s3://my.bucket/a/b/key"),
        ("s3://bucket/me@home/10:30?a#b%20", "s3://bucket/me@home/10:30?a#b%20/key"),
    ],
)
def test_locating_needs_no_connection(url, location):
    assert open_object_store(url).locate("key") == location


@pytest.mark.parametrize(
    "url",
    ["s3://key:hush@bucket/a", "s3://key:hush/hush@bucket", "s3://key:/hush@bucket", "gs://hush@bucket", "s3:///hush"],
)
def test_other_urls_are_refused_without_repeating_them(url):
    with pytest.raises(StoreRefusedError, match="s3://conn_id@bucket/prefix") as caught:
        open_object_store(url)
    assert "hush" not in str(caught.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)

    with pytest.raises(StoreRefusedError, match=r"Install airflow-provider-barca\[s3\]"):
        open_object_store("s3://bucket")


def test_prefixes_of_one_bucket_share_a_client(proxied_url, monkeypatch):
    url = proxied_url()
    open_object_store(f"{url}/a").put("key", b"1")
    monkeypatch.delenv(f"AIRFLOW_CONN_{url.rpartition('/')[2].upper()}")

    assert open_object_store(url).get("a/key") == b"1"


def test_libraries_are_imported_only_when_needed(s3_url):
    script = """
import sys
from airflow_provider_barca.storage.schemes import open_object_store
def report():
    print("imported:", *(name for name in ("obstore", "botocore", "boto3", "polars", "duckdb") if name in sys.modules))
open_object_store("folder"); report()
objects = open_object_store(sys.argv[1]); report()
objects.put("a", b""); report()
"""
    output = subprocess.run([sys.executable, "-c", script, s3_url], capture_output=True, text=True, check=True).stdout

    reports = [line.split()[1:] for line in output.splitlines() if line.startswith("imported:")]
    assert reports == [[], ["obstore"], ["obstore", "botocore"]]
