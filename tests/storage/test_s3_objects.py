"""What is particular to S3: paging, parts, folder markers, and how much is asked of the server."""

import io
import multiprocessing
import os
import pickle
import random
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

import duckdb
import polars as pl
import pytest

from airflow_provider_barca.errors import MissingObjectError, StoreRefusedError, StoreUnavailableError
from airflow_provider_barca.storage.s3.objects import part_size
from airflow_provider_barca.storage.schemes import open_object_store
from tests.fault_proxy import error
from tests.s3_server import SECRET_KEY


@pytest.fixture
def objects(proxied_url):
    return open_object_store(proxied_url(config_kwargs={"retries": {"max_attempts": 0}}))


def put_raw(s3_server, objects, *keys):
    client = s3_server.client()
    bucket, _, prefix = objects.locate("").removeprefix("s3://").partition("/")
    for key in keys:
        client.put_object(Bucket=bucket, Key=prefix + key)


def test_a_long_listing_is_paged_only_as_far_as_it_is_read(objects, s3_proxy):
    keys = [f"{number:04}" for number in range(1005)]
    for key in keys:
        objects.put(key, b"")

    s3_proxy.requests.clear()
    assert list(islice(objects.keys(""), 3)) == keys[:3]
    assert len(s3_proxy.requests) == 1

    s3_proxy.fail(error(503, "SlowDown"), when=lambda request: "continuation-token" in request.path)
    assert list(objects.keys("")) == keys
    assert s3_proxy.faults_made == 1

    s3_proxy.requests.clear()
    objects.delete(keys)
    assert len(s3_proxy.requests) == 2
    assert list(objects.keys("")) == []


def test_each_small_operation_is_one_request(objects, s3_proxy):
    operations = [
        lambda: objects.put("a", b"1"),
        lambda: objects.create("b", b"1"),
        lambda: objects.get("a"),
        lambda: objects.stat("a"),
        lambda: objects.stat("absent"),
        lambda: objects.source("a").read(),
        lambda: list(objects.scan("")),
        lambda: list(objects.keys("")),
        lambda: objects.folders(""),
    ]
    for count, operation in enumerate(operations, start=1):
        operation()
        assert len(s3_proxy.requests) == count


def test_folders_made_in_a_console_are_not_files(objects, s3_server, s3_proxy):
    put_raw(s3_server, objects, "", "empty/", "full/", "full/_SUCCESS")

    assert [info.key for info in objects.scan("")] == ["full/_SUCCESS"]
    assert [info.key for info in objects.scan("full/", recursive=False)] == ["full/_SUCCESS"]
    assert list(objects.keys("full/")) == ["full/_SUCCESS"]
    assert objects.folders("") == ["empty", "full"]

    s3_proxy.requests.clear()
    list(objects.scan(""))
    assert len(s3_proxy.requests) == 1


def test_a_listed_key_that_cannot_be_addressed_is_named(objects, s3_server):
    put_raw(s3_server, objects, "a//b")

    with pytest.raises(StoreRefusedError, match=r'a//b". Rename'):
        list(objects.scan(""))


@pytest.mark.parametrize("key", ["", "a/", "/a", "a//b", "../a", "a/./b", "a\nb", "\udcff"])
def test_a_key_that_would_name_another_object_is_refused(objects, s3_proxy, key):
    with pytest.raises(StoreRefusedError, match="Choose a key"):
        objects.put(key, b"")
    assert s3_proxy.requests == []


@pytest.mark.parametrize("size", [1, 80 << 30, (80 << 30) + 1, 5 << 40])
def test_parts_are_within_the_limits_of_s3(size):
    assert 5 << 20 <= part_size(size) <= 5 << 30
    assert part_size(size) * 10_000 >= size


def test_a_source_fetches_once_and_a_stream_only_what_is_read(objects, s3_proxy):
    data = random.Random(0).randbytes(2 << 20)
    objects.put("a", data)
    source = objects.source("a", len(data))

    with source.open() as stream:
        stream.seek(-100, os.SEEK_END)
        assert stream.read() == data[-100:]
    assert s3_proxy.bytes_fetched == 100

    assert source.read() == source.read() == source.open().read() == data
    assert s3_proxy.bytes_fetched == 100 + len(data)


def test_many_small_reads_take_few_requests(objects, s3_proxy):
    data = random.Random(0).randbytes(2 << 20)
    objects.put("a", data)

    with objects.source("a").open() as stream:
        assert b"".join(iter(lambda: stream.read(1000), b"")) == data
    assert len(s3_proxy.requests) < 15
    assert s3_proxy.bytes_fetched <= len(data) + 1


@pytest.mark.parametrize("replacement", [b"b" * 50_000, b"short"])
def test_a_reader_never_mixes_two_versions(objects, replacement):
    objects.put("a", b"a" * 50_000)
    with objects.source("a").open() as stream:
        stream.read(10)
        objects.put("a", replacement)
        with pytest.raises(StoreUnavailableError, match="replaced"):
            stream.read()


@pytest.mark.parametrize("expected_size", [3, 20 << 20])
def test_read_gives_what_is_there_whatever_size_was_expected(objects, expected_size):
    objects.put("a", b"truncated")

    assert objects.source("a", expected_size).read() == b"truncated"


@pytest.mark.parametrize("expected_size", [9 << 20, (9 << 20) + 1, 30 << 20])
def test_a_large_read_gives_what_is_there_whatever_size_was_expected(objects, expected_size):
    objects.put("a", content := os.urandom((9 << 20) + 1))

    assert objects.source("a", expected_size).read() == content


def test_a_missing_source_is_an_error(objects):
    with pytest.raises(MissingObjectError):
        objects.source("absent").read()
    with pytest.raises(MissingObjectError):
        objects.source("absent", 10).open().read()


def test_duckdb_joins_across_connections_and_sees_a_replaced_object(objects, s3_server, s3_url):
    other = open_object_store(f"{s3_url.partition('@')[0]}@{s3_server.make_bucket()}")
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})

    def written(target, value):
        buffer = io.BytesIO()
        pl.DataFrame({"value": [value]}).write_parquet(buffer)
        target.put("t", buffer.getvalue())
        return target.source("t").duckdb_path(connection)

    assert connection.read_parquet([written(objects, 1), written(other, 2)]).fetchall() == [(1,), (2,)]
    assert connection.read_parquet(written(objects, 3)).fetchall() == [(3,)]


def test_duckdb_reads_right_on_many_threads(objects):
    table = pl.DataFrame({"a": range(200_000), "b": range(0, 400_000, 2)})
    buffer = io.BytesIO()
    table.write_parquet(buffer, row_group_size=4000)
    objects.put("t.parquet", buffer.getvalue())
    objects.put("t.csv", table.write_csv().encode())
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 8})

    for key, read in (("t.parquet", connection.read_parquet), ("t.csv", connection.read_csv)):
        assert read(objects.source(key).duckdb_path(connection)).pl().equals(table)


def test_a_pickled_source_holds_no_secret_and_still_reads(objects):
    objects.put("a", b"1")
    source = objects.source("a")
    source.read()
    pickled = pickle.dumps(source)

    assert SECRET_KEY.encode() not in pickled
    assert pickle.loads(pickled).read() == b"1"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_is_told_what_to_do_instead_of_hanging(objects):
    objects.put("a", b"1")

    # Not `Pool`, which ends its workers with SIGTERM: once Airflow has run a task here, forks ignore that.
    forking = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, forking) as pool, pytest.raises(StoreRefusedError, match="spawn"):
        pool.submit(objects.get, "a").result(timeout=60)
