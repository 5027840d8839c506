import uuid

import pytest

from tests.fault_proxy import running_proxy
from tests.s3_server import S3Server


@pytest.fixture
def proxied_s3(s3_server, monkeypatch):
    """The URL of an empty prefix, and the proxy that sees each request for it."""
    conn_id = f"proxied_{uuid.uuid4().hex}"
    with running_proxy(s3_server.endpoint) as proxy:
        for name, value in (
            S3Server(proxy.endpoint).env(conn_id, config_kwargs={"retries": {"max_attempts": 0}}).items()
        ):
            monkeypatch.setenv(name, value)
        yield f"s3://{conn_id}@{s3_server.make_bucket()}/in", proxy
