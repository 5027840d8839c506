"""A request of an older run reaches S3 after a newer run has written."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import polars as pl
import pytest

from airflow_provider_barca import BarcaError, barca_task, sink
from airflow_provider_barca.storage import locks
from airflow_provider_barca.storage.s3 import bucket
from airflow_provider_barca.storage.schemes import open_object_store
from tests.fault_proxy import Hold, lose_reply
from tests.sinks.conftest import Exports

VALUES = {name: random.Random(name).randbytes(9 << 20) for name in ("first", "older", "newer")}


@pytest.fixture
def url(proxied_url, monkeypatch):
    """Its client gives up on a request after one try of two seconds."""
    monkeypatch.setattr(bucket, "ATTEMPTS", 1)
    return proxied_url(config_kwargs={"read_timeout": 2, "retries": {"max_attempts": 0}})


def exporting(local, path, make, **options):
    """Runs a Dag whose step exports `make(value)`. Each run is newer than the one before."""
    with local.dag() as dag:
        barca_task(task_id="step")(sink(path, **options)(lambda dag_run: make(dag_run.conf["value"])))()
    return lambda value: local.run(dag, conf={"value": value})


def table(numbers):
    return pl.DataFrame({"n": numbers})


def exported(url):
    objects = open_object_store(url)
    return {key: key.endswith(".parquet") and pl.read_parquet(objects.get(key)).item() for key in objects.keys("")}


def is_conditional(request):
    return bool({"if-match", "if-none-match"} & request.headers.keys())


@pytest.mark.parametrize("exists", [True, False], ids=["over a file", "no file yet"])
@pytest.mark.parametrize("make", [str.encode, VALUES.get], ids=["small", "in parts"])
def test_a_late_put_leaves_the_newer_file(local, url, s3_proxy, make, exists):
    run = exporting(local, f"{url}/latest.bin", make)
    if exists:
        run("first").succeeded()
    s3_proxy.fail(hold := Hold(), when=lambda request: request.method in ("PUT", "POST") and _lands(request))
    assert "it timed out" in run("older").error
    run("newer").succeeded()

    assert hold.release() == 412
    assert open_object_store(url).get("latest.bin") == make("newer")


def _lands(request):
    """The one request that makes the object appear."""
    return "partNumber" not in request.path and not request.path.endswith("?uploads")


def test_a_late_put_leaves_a_newer_hive_dataset(local, url, s3_proxy):
    run = exporting(local, f"{url}/", table)
    run([1]).succeeded()
    s3_proxy.fail(hold := Hold(), when=lambda request: request.method == "PUT")
    assert "it timed out" in run([2]).error
    run([3]).succeeded()

    assert hold.release() == 412
    assert exported(url) == {"_SUCCESS": False, "part-0.parquet": 3}
    assert all(is_conditional(request) for request in s3_proxy.requests if request.method == "PUT")


def test_a_late_delete_leaves_a_newer_file(local, url, s3_proxy):
    run = exporting(local, f"{url}/", table, rows_per_file=1)
    run([1, 2]).succeeded()
    deletes = iter([False, True])  # The marker goes first.
    s3_proxy.fail(hold := Hold(), when=lambda request: request.method == "POST" and next(deletes))
    assert "it timed out" in run([3]).error
    run([4, 5]).succeeded()

    hold.release()
    assert exported(url) == {"_SUCCESS": False, "part-0.parquet": 4, "part-1.parquet": 5}


def test_a_step_whose_replies_are_lost_succeeds(local, proxied_url, s3_proxy):
    run = exporting(local, f"{(url := proxied_url())}/", table)
    for number in (1, 2):
        for name in ("part-0.parquet", "_SUCCESS"):
            s3_proxy.fail(lose_reply, when=lambda r, name=name: r.method == "PUT" and r.path.endswith(name))
        run([number]).succeeded()
        assert exported(url) == {"_SUCCESS": False, "part-0.parquet": number}
    assert s3_proxy.faults_made == 4


def test_a_step_fails_if_another_program_writes_meanwhile(local, url, s3_proxy, s3_server):
    def write_first(exchange):
        _, bucket_name, key = exchange.path.split("/", 2)
        s3_server.client().put_object(Bucket=bucket_name, Key=key, Body=b"theirs")
        exchange.reply(*exchange.forward())

    run = exporting(local, f"{url}/latest.bin", str.encode)
    s3_proxy.fail(write_first, when=lambda request: request.method == "PUT")
    assert f"Another writer changed {open_object_store(url).locate('latest.bin')}" in run("ours").error
    assert open_object_store(url).get("latest.bin") == b"theirs"
    run("ours").succeeded()
    assert open_object_store(url).get("latest.bin") == b"ours"


@contextmanager
def overtaken(exports, s3_proxy, name):
    """A writer of day 2 hangs in its PUT of `name`, and loses its turn. The block runs before that PUT lands."""
    s3_proxy.fail(hold := Hold(), when=lambda request: request.method == "PUT" and request.path.endswith(name))
    with ThreadPoolExecutor(1) as pool:
        older = pool.submit(exports.write, [2], "a.json", day=2)
        assert hold.has_come.wait(30)
        leases = [key for key in exports.store.objects.keys("sinks/") if "/turn/" in key]
        exports.store.objects.delete(leases)  # As the next writer does, once they have lapsed.
        try:
            yield
        finally:
            hold.release()
        with pytest.raises(BarcaError, match=f"Another writer changed .*{name}"):
            older.result()


def test_a_writer_that_lost_its_turn_fails_and_the_newer_file_stays(proxied_url, s3_proxy, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3000)  # So none is renewed.
    exports = Exports(proxied_url(), store := proxied_url())
    with overtaken(exports, s3_proxy, "a.json"):
        Exports(exports.url, store).write([4], "a.json", day=4)
    assert exports.objects.get("a.json") == b"[4]"


def test_nor_does_its_record_replace_the_newer_one(proxied_url, s3_proxy, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3000)
    exports = Exports(proxied_url(), store := proxied_url())
    with overtaken(exports, s3_proxy, "written.json"):
        Exports(exports.url, store).write([4], "a.json", day=4)
    exports.write([3], "a.json", day=3)
    assert exports.objects.get("a.json") == b"[4]"
