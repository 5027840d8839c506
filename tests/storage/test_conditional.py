"""Writes and deletes that depend on an object's version."""

import random
import tracemalloc

import pytest

from airflow_provider_barca.errors import StoreRefusedError
from airflow_provider_barca.storage.object_store import ConflictError
from airflow_provider_barca.storage.s3 import conditional
from airflow_provider_barca.storage.schemes import open_object_store
from tests.fault_proxy import error, lose_reply, reset_in_request

LARGE = random.Random(0).randbytes(9 << 20)
each_size = pytest.mark.parametrize("data", [b"small", LARGE], ids=["small", "large"])


@pytest.fixture
def s3(proxied_url):
    return open_object_store(proxied_url(aws_session_token="dummy-session-token"))


@pytest.fixture(params=["local", "s3"])
def objects(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else open_object_store(str(tmp_path / "objects"))


@pytest.fixture
def file(tmp_path, data):
    (path := tmp_path / "file").write_bytes(data)
    return path


def is_conditional(request):
    return bool({"if-match", "if-none-match"} & request.headers.keys())


@each_size
def test_a_write_needs_the_version_that_is_there(objects, file, data, s3_server, s3_bucket):
    first = objects.put_if("a", b"first", None)
    second = objects.put_if("a", b"second one", first)
    for key, version in [("a", None), ("a", first), ("gone", first)]:
        with pytest.raises(ConflictError, match=f"Another writer changed {objects.locate(key)}"):
            objects.put_if(key, file, version)
    assert (objects.get("a"), objects.stat("gone")) == (b"second one", None)

    assert objects.put_if("a", file, second) == objects.stat("a").version
    assert objects.get("a") == file.read_bytes() == data
    if not objects.is_local:
        assert objects.leftovers("", before=float("inf")) == []


def test_a_delete_needs_it_too_unless_the_object_has_gone(objects):
    versions = {key: objects.put_if(key, b"old", None) for key in ("a", "b & c", "gone")}
    objects.put("a", b"newer")
    objects.delete(["gone"])
    with pytest.raises(ConflictError, match=objects.locate("a")):
        objects.delete_if({"a": versions.pop("a")})
    objects.delete_if(versions)
    assert list(objects.keys("")) == ["a"]


@each_size
@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize(
    "fault",
    [lose_reply, reset_in_request, error(409, "ConditionalRequestConflict"), error(400, "ExpiredToken")],
    ids=["lost reply", "reset", "409", "expired token"],
)
def test_a_retry_is_no_conflict(s3, s3_proxy, file, data, exists, fault):
    version = s3.put_if("a", b"old", None) if exists else None
    s3_proxy.fail(fault, when=is_conditional)
    assert s3.put_if("a", file, version) == s3.stat("a").version
    assert (s3.get("a"), s3_proxy.faults_made) == (data, 1)


def test_nor_is_that_of_a_delete(s3, s3_proxy):
    version = s3.put_if("a", b"old", None)
    s3_proxy.fail(lose_reply)
    s3.delete_if({"a": version})
    assert (s3.stat("a"), s3_proxy.faults_made) == (None, 1)


@each_size
def test_a_refusal_says_what_to_allow_and_quotes_no_token(s3, s3_proxy, file):
    s3_proxy.fail(error(403, "AccessDenied"), times=2)
    for change in (lambda: s3.put_if("a", file, None), lambda: s3.delete_if({"a": "1"})):
        with pytest.raises(StoreRefusedError, match="s3:PutObject, s3:DeleteObject") as raised:
            change()
        assert "dummy" not in str(raised.value)


@each_size
def test_the_connections_encryption_applies(proxied_url, s3_proxy, file):
    options = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "my-key", "BucketKeyEnabled": True}
    open_object_store(proxied_url(service_config={"s3": options})).put_if("a", file, None)
    headers = s3_proxy.requests[0].headers
    sent = [headers[f"x-amz-server-side-encryption{name}"] for name in ("", "-aws-kms-key-id", "-bucket-key-enabled")]
    assert sent == ["aws:kms", "my-key", "true"]


def test_only_a_few_parts_are_in_memory(s3_url, tmp_path, monkeypatch):
    monkeypatch.setattr(conditional, "PARTS_AT_ONCE", 2)
    objects, path = open_object_store(s3_url), tmp_path / "file"
    path.write_bytes(LARGE)
    version = objects.put_if("a", path, None)
    with path.open("r+b") as file:
        file.truncate(80 << 20)
    tracemalloc.start()
    try:
        objects.put_if("a", path, version)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert objects.stat("a").size == 80 << 20
    assert peak < 40 << 20
    objects.delete(["a"])
