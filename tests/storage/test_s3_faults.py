"""Transient errors give the right result. Permanent ones fail at once, and say what to change."""

import io
import os
import random
import signal
import subprocess
import sys
import threading
import traceback

import duckdb
import polars as pl
import pytest

from airflow_provider_barca.errors import StoreRefusedError, StoreUnavailableError
from airflow_provider_barca.storage.schemes import open_object_store
from tests.fault_proxy import error, lose_reply, reset_in_reply, reset_in_request, stall
from tests.s3_server import ACCESS_KEY, SECRET_KEY

TOKEN = "dummy-session-token"
TWO_PARTS = random.Random(0).randbytes(9 << 20)

PASSING = {
    "slow down": error(503, "SlowDown"),
    "internal error": error(500, "InternalError"),
    "request timeout": error(400, "RequestTimeout"),
    "expired token": error(400, "ExpiredToken"),
    "reset in request": reset_in_request,
    "reset in reply": reset_in_reply,
    "lost reply": lose_reply,
}

OPERATIONS = {
    "get": lambda objects: objects.get("a"),
    "put": lambda objects: objects.put("a", b""),
    "create": lambda objects: objects.create("a", b""),
    "stat": lambda objects: objects.stat("a"),
    "keys": lambda objects: list(objects.keys("")),
    "folders": lambda objects: objects.folders(""),
    "delete": lambda objects: objects.delete(["a"]),
    "read": lambda objects: objects.source("a").read(),
}


@pytest.fixture
def objects(proxied_url):
    return open_object_store(proxied_url(aws_session_token=TOKEN))


def upload(objects, data):
    with objects.scratch() as path:
        path.write_bytes(data)
        objects.upload(path, "big")


def is_last_part(request):
    return "partNumber=2" in request.path


def open_uploads(s3_server, objects):
    bucket, _, prefix = objects.locate("").removeprefix("s3://").partition("/")
    return s3_server.client().list_multipart_uploads(Bucket=bucket, Prefix=prefix).get("Uploads", [])


@pytest.mark.parametrize("fault", PASSING.values(), ids=PASSING)
def test_small_requests_outlast_a_transient_error(objects, s3_proxy, fault):
    def despite_fault(operation, *arguments):
        s3_proxy.fail(fault)
        return operation(*arguments)

    despite_fault(objects.put, "a", b"content")
    assert despite_fault(objects.create, "b", b"mine") is True
    assert despite_fault(objects.create, "b", b"mine") is False
    assert despite_fault(objects.get, "a") == b"content"
    assert despite_fault(objects.stat, "a").size == 7
    despite_fault(objects.delete, ["a"])
    assert despite_fault(list, objects.keys("")) == ["b"]
    assert s3_proxy.faults_made == 7


@pytest.mark.parametrize("fault", PASSING.values(), ids=PASSING)
def test_large_transfers_outlast_a_transient_error(objects, s3_proxy, fault):
    s3_proxy.fail(fault, when=is_last_part)
    upload(objects, TWO_PARTS)
    s3_proxy.fail(fault, when=lambda request: request.headers["range"].startswith(f"bytes={8 << 20}-"))

    assert objects.source("big").read() == TWO_PARTS
    assert s3_proxy.faults_made == 2


@pytest.mark.parametrize("fault", ["slow down", "expired token", "reset in reply"])
def test_lazy_scans_outlast_a_transient_error(objects, s3_proxy, fault):
    buffer = io.BytesIO()
    pl.DataFrame({"a": range(1000)}).write_parquet(buffer)
    objects.put("t", buffer.getvalue())
    source, connection = objects.source("t"), duckdb.connect(config={"autoinstall_known_extensions": False})
    scan = pl.scan_parquet(source.location, **source.polars_options())
    relation = connection.read_parquet(source.duckdb_path(connection))

    s3_proxy.fail(PASSING[fault])
    assert scan.sum().collect().item() == 499_500
    s3_proxy.fail(PASSING[fault])
    assert relation.sum("a").fetchall() == [(499_500,)]
    assert s3_proxy.faults_made == 2


def test_a_silent_server_is_asked_again(proxied_url, s3_proxy):
    objects = open_object_store(proxied_url(config_kwargs={"read_timeout": 1}))

    s3_proxy.fail(stall)
    assert objects.create("a", b"content")
    s3_proxy.fail(stall)
    assert objects.get("a") == b"content"
    assert s3_proxy.faults_made == 2


def test_a_conflict_between_creates_is_not_taken_for_a_loss(objects, s3_proxy):
    s3_proxy.fail(error(409, "ConditionalRequestConflict"))

    assert objects.create("a", b"mine")
    assert objects.get("a") == b"mine"


def test_an_upload_whose_last_reply_is_lost_is_still_whole(objects, s3_proxy):
    s3_proxy.fail(lose_reply, when=lambda request: request.method == "POST" and "uploadId" in request.path)
    upload(objects, TWO_PARTS)

    assert objects.source("big").read() == TWO_PARTS
    assert s3_proxy.faults_made == 1


@pytest.mark.parametrize(
    ("fault", "cause"), [(error(503, "SlowDown"), "SlowDown"), (reset_in_request, "the connection failed")]
)
def test_a_fault_that_lasts_is_reported_as_passing(proxied_url, s3_proxy, fault, cause):
    objects = open_object_store(proxied_url(config_kwargs={"retries": {"max_attempts": 0}}))
    s3_proxy.fail(fault, times=1000)

    for operation in OPERATIONS.values():
        with pytest.raises(StoreUnavailableError, match=cause):
            operation(objects)


@pytest.mark.parametrize(
    ("fault", "message", "requests"),
    [
        (error(404, "NoSuchBucket"), r"does not exist.*\[barca\] store", 1),
        (error(403, "AccessDenied"), "denied.*connection 'proxied_.*s3:ListBucket", 1),
        (error(301, "PermanentRedirect"), "not in the region us-east-1. Set region_name", 1),
        (error(400, "AuthorizationHeaderMalformed", "<Region>eu-west-1</Region>"), "region_name to eu-west-1", 1),
        (error(501, "NotImplemented"), "refused.*NotImplemented", 1),
        (error(403, "SignatureDoesNotMatch"), "rejected the credentials", 2),
        (error(400, "ExpiredToken"), "ExpiredToken.*renew them in the Airflow connection", 2),
    ],
)
def test_a_permanent_fault_names_its_cause_and_no_secret(proxied_url, s3_proxy, fault, message, requests):
    retries = {"retries": {"max_attempts": 0}} if "NotImplemented" in message else {}  # obstore retries every 5xx.
    objects = open_object_store(proxied_url(aws_session_token=TOKEN, config_kwargs=retries))
    s3_proxy.fail(fault, times=1000)

    for operation in OPERATIONS.values():
        s3_proxy.requests.clear()
        with pytest.raises(StoreRefusedError, match=message) as caught:
            operation(objects)
        assert len(s3_proxy.requests) == requests
        report = "".join(traceback.TracebackException.from_exception(caught.value, capture_locals=True).format())
        assert [secret for secret in (ACCESS_KEY, SECRET_KEY, TOKEN) if secret in report] == []


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_a_missing_bucket_is_not_taken_for_a_missing_object(s3_url, operation):
    with pytest.raises(StoreRefusedError, match=r"bucket of s3://absent/.* does not exist"):
        operation(open_object_store(f"{s3_url.partition('@')[0]}@absent/prefix"))


def test_a_failed_upload_is_aborted_and_spares_the_old_object(objects, s3_proxy, s3_server):
    objects.put("big", b"old")
    s3_proxy.fail(error(403, "AccessDenied"), when=is_last_part)

    with pytest.raises(StoreRefusedError):
        upload(objects, TWO_PARTS)
    assert objects.get("big") == b"old"
    assert open_uploads(s3_server, objects) == []


def test_a_killed_upload_leaves_nothing_visible(proxied_url, s3_proxy, s3_server, tmp_path):
    url, reached = proxied_url(), threading.Event()
    s3_proxy.fail(lambda exchange: (reached.set(), stall(exchange)), when=is_last_part)
    (tmp_path / "big").write_bytes(TWO_PARTS)
    script = (
        "import pathlib, sys; from airflow_provider_barca.storage.schemes import open_object_store\n"
        "open_object_store(sys.argv[1]).upload(pathlib.Path(sys.argv[2]), 'big')"
    )

    with subprocess.Popen([sys.executable, "-c", script, url, tmp_path / "big"]) as writer:
        was_uploading = reached.wait(60)
        writer.kill()

    assert was_uploading
    assert list(open_object_store(url).keys("")) == []
    assert len(open_uploads(s3_server, open_object_store(url))) == 1  # For the lifecycle rule to remove.


def test_a_task_timeout_stops_and_aborts_an_upload(objects, s3_proxy, s3_server):
    class Timeout(BaseException):
        pass

    def on_signal(*_):
        raise Timeout

    def interrupt(exchange):
        os.kill(os.getpid(), signal.SIGUSR1)
        exchange.reply(*exchange.forward())

    s3_proxy.fail(interrupt, when=lambda request: "partNumber" in request.path)
    previous = signal.signal(signal.SIGUSR1, on_signal)
    try:
        with pytest.raises(Timeout):
            upload(objects, bytes(96 << 20))
    finally:
        signal.signal(signal.SIGUSR1, previous)

    assert objects.stat("big") is None
    assert open_uploads(s3_server, objects) == []
