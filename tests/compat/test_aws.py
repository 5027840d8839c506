"""Each setting of an Airflow connection, as it shows in the requests that S3 receives."""

import hashlib
import io
import json
import os
import ssl
import subprocess
import sys
from datetime import timedelta
from urllib.parse import quote

import botocore.credentials
import duckdb
import polars as pl
import pytest

from airflow_provider_barca.compat.aws import read_access
from airflow_provider_barca.errors import StoreRefusedError
from airflow_provider_barca.storage.schemes import open_object_store
from tests.fault_proxy import error, running_proxy
from tests.s3_server import ACCESS_KEY, SECRET_KEY, S3Server, make_certificate

ROLE = "arn:aws:iam::123456789012:role/barca"


@pytest.fixture(autouse=True)
def no_credentials_on_the_host(monkeypatch, tmp_path, s3_proxy):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_proxy.endpoint)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))


def set_env(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def readers(objects):
    """Three ways to read one small table, all set up now and run later."""
    buffer = io.BytesIO()
    pl.DataFrame({"a": [7]}).write_parquet(buffer)
    objects.put("t", buffer.getvalue())
    source, connection = objects.source("t"), duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("set enable_external_file_cache = false")
    scan = pl.scan_parquet(source.location, **source.polars_options())
    relation = connection.read_parquet(source.duckdb_path(connection))
    return {
        "eager": lambda: pl.read_parquet(objects.get("t")).item(),
        "polars": lambda: scan.collect().item(),
        "duckdb": lambda: relation.fetchall()[0][0],
    }


def read_every_way(objects):
    assert [read() for read in readers(objects).values()] == [7, 7, 7]


def tokens(proxy):
    return {request.headers.get("x-amz-security-token") for request in proxy.requests}


def test_the_connection_outranks_the_environment(proxied_url, s3_proxy, s3_server, monkeypatch):
    host = {"AWS_ACCESS_KEY_ID": "host", "AWS_SECRET_ACCESS_KEY": "host-secret", "AWS_SESSION_TOKEN": "host-token"}
    with running_proxy(s3_server.endpoint) as elsewhere:
        set_env(monkeypatch, {**host, "AWS_REGION": "us-west-2", "AWS_ENDPOINT_URL_S3": elsewhere.endpoint})
        read_every_way(open_object_store(proxied_url(region_name="eu-west-1")))

    assert elsewhere.requests == []
    assert tokens(s3_proxy) == {None}
    for request in s3_proxy.requests:
        assert f"Credential={ACCESS_KEY}/" in request.headers["authorization"]
        assert "/eu-west-1/s3/" in request.headers["authorization"]


@pytest.mark.parametrize("form", ["json", "uri"])
def test_a_connection_in_the_environment_loads_none_of_airflows_models(s3_server, form):
    uri = f"aws://{ACCESS_KEY}:a%2Fsecret@/?region_name=eu-west-1&endpoint_url={quote(s3_server.endpoint, safe='')}"
    fields = s3_server.connection(region_name="eu-west-1") | {"password": "a/secret"}
    script = """
import sys
from airflow_provider_barca.compat.aws import read_access
access = read_access("light")
print(access.region, access.endpoint, access.credentials().secret_key, "airflow.models.dagrun" in sys.modules)
"""
    env = os.environ | {"AIRFLOW_CONN_LIGHT": uri if form == "uri" else json.dumps(fields)}
    output = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert output.splitlines()[-1] == f"eu-west-1 {s3_server.endpoint} a/secret False"


def test_a_secrets_backend_outranks_the_environment(s3_server, tmp_path):
    (tmp_path / "all.json").write_text(json.dumps({"both": s3_server.connection(region_name="eu-west-1")}))
    backend = {
        "AIRFLOW__SECRETS__BACKEND": "airflow.secrets.local_filesystem.LocalFilesystemBackend",
        "AIRFLOW__SECRETS__BACKEND_KWARGS": json.dumps({"connections_file_path": str(tmp_path / "all.json")}),
    }
    script = "from airflow_provider_barca.compat.aws import read_access; print(read_access('both').region)"
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | s3_server.env("both") | backend)
    assert output.split()[-1] == b"eu-west-1"


def test_two_connections_to_one_bucket_keep_their_own_credentials(proxied_url, s3_proxy):
    for token in ("first-token", "second-token"):
        s3_proxy.requests.clear()
        read_every_way(open_object_store(proxied_url(aws_session_token=token)))
        assert tokens(s3_proxy) == {token}


@pytest.mark.parametrize("reader", ["eager", "polars", "duckdb"])
def test_an_expired_token_is_read_again_from_the_connection(proxied_url, s3_proxy, monkeypatch, reader):
    url = proxied_url(aws_session_token="old-token")
    read = readers(open_object_store(url))[reader]
    assert read() == 7

    set_env(monkeypatch, S3Server(s3_proxy.endpoint).env(url.rpartition("/")[2], aws_session_token="new-token"))
    s3_proxy.fail(error(400, "ExpiredToken"), when=lambda request: "old-token" in request.headers.values(), times=99)

    assert read() == 7
    assert s3_proxy.requests[-1].headers["x-amz-security-token"] == "new-token"


def test_a_role_is_assumed_and_renewed_before_it_ends(proxied_url, s3_proxy, s3_server, monkeypatch):
    from airflow.sdk._shared.secrets_masker import redact

    monkeypatch.setattr("airflow_provider_barca.storage.s3.access.LEASE", timedelta(0))
    url = proxied_url(role_arn=ROLE, service_config={"sts": {"endpoint_url": s3_server.endpoint}})
    objects = open_object_store(url)
    read_every_way(objects)
    (first,) = tokens(s3_proxy)
    assert first
    assert redact(f"<Token>{first}</Token>") == "<Token>***</Token>"

    # botocore renews credentials when they have less than this left.
    monkeypatch.setattr(botocore.credentials.RefreshableCredentials, "_advisory_refresh_timeout", 3600)
    objects.get("t")
    assert s3_proxy.requests[-1].headers["x-amz-security-token"] not in (first, None)


def test_a_role_that_cannot_be_assumed_is_named(proxied_url, s3_proxy):
    url = proxied_url(role_arn=ROLE, service_config={"sts": {"endpoint_url": s3_proxy.endpoint}})
    s3_proxy.fail(error(403, "AccessDenied"))

    with pytest.raises(StoreRefusedError, match=r"Cannot get AWS credentials.*AssumeRole.*role_arn"):
        open_object_store(url).get("a")


def test_an_unknown_connection_does_not_fall_back_on_the_host(s3_proxy, s3_bucket, monkeypatch):
    set_env(monkeypatch, {"AWS_ACCESS_KEY_ID": "host", "AWS_SECRET_ACCESS_KEY": "host-secret"})

    with pytest.raises(StoreRefusedError, match=r"no Airflow connection 'unknown'.*\[barca\] store"):
        open_object_store(f"s3://unknown@{s3_bucket}").get("a")
    assert s3_proxy.requests == []


def test_with_no_connection_named_aws_default_comes_before_the_host(s3_server, s3_proxy, monkeypatch):
    objects = open_object_store(f"s3://{s3_server.make_bucket()}")
    with pytest.raises(StoreRefusedError, match="Unable to locate credentials"):
        objects.put("a", b"")

    set_env(monkeypatch, {"AWS_ACCESS_KEY_ID": "host", "AWS_SECRET_ACCESS_KEY": "host-secret"})
    objects.put("a", b"")
    assert "Credential=host/" in s3_proxy.requests[-1].headers["authorization"]

    set_env(monkeypatch, S3Server(s3_proxy.endpoint).env("aws_default"))
    open_object_store(f"s3://{s3_server.make_bucket()}").put("a", b"")
    assert f"Credential={ACCESS_KEY}/" in s3_proxy.requests[-1].headers["authorization"]


def test_encryption_applies_to_every_kind_of_write(proxied_url, s3_server, s3_bucket):
    encryption = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "alias/barca", "BucketKeyEnabled": True}
    url = proxied_url(service_config={"s3": encryption})
    objects = open_object_store(url)
    objects.put("put", b"1")
    objects.create("created", b"1")
    with objects.scratch() as path:
        path.write_bytes(bytes(9 << 20))
        objects.upload(path, "uploaded")

    client = s3_server.client()
    for key in ("put", "created", "uploaded"):
        stored = client.head_object(Bucket=s3_bucket, Key=f"{url.rpartition('/')[2]}/{key}")
        assert (stored["ServerSideEncryption"], stored["SSEKMSKeyId"]) == ("aws:kms", "alias/barca")


def test_unsigned_requests_carry_no_credentials(proxied_url, s3_proxy):
    objects = open_object_store(proxied_url(config_kwargs={"signature_version": "unsigned"}))

    assert list(objects.keys("")) == []
    assert "authorization" not in s3_proxy.requests[0].headers


def test_virtual_addressing_puts_the_bucket_in_the_host(monkeypatch):
    server = S3Server("http://localhost:9000/")
    set_env(monkeypatch, server.env("virtual", config_kwargs={"s3": {"addressing_style": "virtual"}}))

    access = read_access("virtual")

    assert access.client("data").config["endpoint"] == "http://data.localhost:9000"
    assert SECRET_KEY not in repr([access, access.credentials(), access.polars_storage_options("data")])


@pytest.fixture
def certificate_and_tls(tmp_path):
    certificate, key = make_certificate(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return str(certificate), tls


@pytest.mark.parametrize("channel", ["checked TLS", "unchecked TLS", "plain"])
def test_a_body_is_signed_unless_tls_guards_it(proxied_url, s3_server, certificate_and_tls, channel):
    certificate, tls = certificate_and_tls
    with running_proxy(s3_server.endpoint, None if channel == "plain" else tls) as proxy:
        url = proxied_url(endpoint_url=proxy.endpoint, verify=channel != "unchecked TLS" and certificate)
        open_object_store(url).put("a", b"body")
        assert open_object_store(url).get("a") == b"body"

    wanted = "UNSIGNED-PAYLOAD" if channel == "checked TLS" else hashlib.sha256(b"body").hexdigest()
    assert proxy.requests[0].headers["x-amz-content-sha256"] == wanted


def test_certificates_are_checked_as_verify_says(proxied_url, s3_server, certificate_and_tls):
    certificate, tls = certificate_and_tls
    with running_proxy(s3_server.endpoint, tls) as proxy:
        settings = {"endpoint_url": proxy.endpoint, "config_kwargs": {"retries": {"max_attempts": 0}}}
        with pytest.raises(StoreRefusedError, match=r"not trusted. Set verify"):
            open_object_store(proxied_url(**settings)).put("a", b"")
        assert open_object_store(proxied_url(**settings, verify=certificate)).create("a", b"")
        read_every_way(open_object_store(proxied_url(**settings, verify=False)))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"endpoint_url": "127.0.0.1"}, "endpoint_url .* must have the form"),
        ({"verify": "/absent.pem"}, "no CA bundle at /absent.pem"),
        ({"region_name": None, "profile_name": "absent"}, "profile.*absent"),
        ({"config_kwargs": {"timeout": 1}}, "not valid.*timeout"),
        ({"service_config": {"s3": {"ServerSideEncryption": "rot13"}}}, "ServerSideEncryption .* must be AES256"),
    ],
)
def test_a_bad_setting_is_named(proxied_url, extra, message):
    with pytest.raises(StoreRefusedError, match=message):
        open_object_store(proxied_url(**extra)).get("a")
