"""moto's S3 server on loopback, and the fixtures that run a test over both kinds of store."""

import json
import logging
import subprocess
import sys
import threading
import urllib.request
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.fault_proxy import running_proxy

CONN_ID = "test_s3"
ACCESS_KEY = "dummy-access-key"
SECRET_KEY = "dummy-secret-key"


@dataclass(frozen=True)
class S3Server:
    endpoint: str

    def make_bucket(self):
        name = f"bucket-{uuid.uuid4().hex[:12]}"
        urllib.request.urlopen(urllib.request.Request(f"{self.endpoint}/{name}", method="PUT")).close()
        return name

    def client(self):
        """boto3, to set up and inspect a bucket independently of the code under test."""
        import boto3

        return boto3.Session(ACCESS_KEY, SECRET_KEY, region_name="us-east-1").client("s3", endpoint_url=self.endpoint)

    def connection(self, **extra):
        """The fields of an Airflow connection to this server."""
        extra = {"endpoint_url": self.endpoint, "region_name": "us-east-1", **extra}
        return {"conn_type": "aws", "login": ACCESS_KEY, "password": SECRET_KEY, "extra": extra}

    def env(self, conn_id=CONN_ID, **extra):
        """The environment variables that define that connection."""
        connection = json.dumps(self.connection(**extra))
        return {f"AIRFLOW_CONN_{conn_id.upper()}": connection, "AWS_EC2_METADATA_DISABLED": "true"}


def make_certificate(folder):
    """The paths of a certificate for 127.0.0.1 that signs itself, and of its key."""
    certificate, key = Path(folder, "server.pem"), Path(folder, "server.key")
    request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    request += f" -addext basicConstraints=critical,CA:FALSE -out {certificate} -keyout {key}"
    subprocess.run(request.split(), check=True, capture_output=True)
    return certificate, key


@contextmanager
def running_s3_server():
    command, root = [sys.executable, "-m", "tests.s3_server"], Path(__file__).parents[1]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield S3Server(f"http://127.0.0.1:{int(process.stdout.readline())}")
        finally:
            process.kill()


@pytest.fixture(scope="session")
def s3_server():
    with running_s3_server() as server:
        yield server


@pytest.fixture(scope="session")
def s3_bucket(s3_server):
    return s3_server.make_bucket()


@pytest.fixture
def s3_url(s3_server, s3_bucket, monkeypatch):
    """The URL of an empty prefix, with its connection in the environment."""
    for name, value in s3_server.env().items():
        monkeypatch.setenv(name, value)
    return f"s3://{CONN_ID}@{s3_bucket}/{uuid.uuid4().hex[:12]}"


@pytest.fixture
def s3_proxy(s3_server):
    with running_proxy(s3_server.endpoint) as proxy:
        yield proxy


@pytest.fixture
def proxied_url(s3_proxy, s3_bucket, monkeypatch):
    """Makes the URL of an empty prefix behind `s3_proxy`, on a new connection that has the given extras."""

    def make(**extra):
        conn_id = f"proxied_{uuid.uuid4().hex[:12]}"
        for name, value in S3Server(s3_proxy.endpoint).env(conn_id, **extra).items():
            monkeypatch.setenv(name, value)
        return f"s3://{conn_id}@{s3_bucket}/{conn_id}"

    return make


@pytest.fixture(params=["local", "s3"])
def store_url(request, tmp_path):
    """The URL of an empty store, once for each kind."""
    return request.getfixturevalue("s3_url") if request.param == "s3" else str(tmp_path / "store")


def _serve():
    from moto.moto_server.werkzeug_app import DomainDispatcherApplication, MotoRequestHandler, create_backend_app
    from werkzeug.serving import make_server

    moto = DomainDispatcherApplication(create_backend_app)
    lock = threading.Lock()

    def one_at_a_time(environ, start_response):
        # Each request to S3 is atomic, a conditional write above all. moto's threads alone do not ensure that.
        with lock:
            return moto(environ, start_response)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, one_at_a_time, threaded=True, request_handler=MotoRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.port, flush=True)
    sys.stdin.read()  # Ends when the tests do, even if they are killed.


if __name__ == "__main__":
    _serve()
