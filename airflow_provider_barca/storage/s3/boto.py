"""botocore's client, for the requests that obstore cannot make."""

from __future__ import annotations

import base64
import hashlib
from functools import lru_cache
from typing import Any

import botocore.session
from botocore import UNSIGNED, exceptions
from botocore.config import Config
from obstore.exceptions import GenericError

from airflow_provider_barca.storage.s3.access import Access, Credentials


def client_for(access: Access) -> Any:
    """Ask again for each request: a long upload outlasts temporary credentials."""
    return _client(access, access.credentials() if access.credentials else None)


def request(access: Access, operation: str, **arguments: Any) -> Any:
    """Faults are worded as obstore's, so that `Bucket.call` retries and explains them alike."""
    try:
        return getattr(client_for(access), operation)(**arguments)
    except exceptions.ClientError as error:
        raise fault(error.response["Error"], error.response["ResponseMetadata"]["HTTPStatusCode"]) from None
    except (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError):
        raise GenericError("TimedOut") from None
    except exceptions.BotoCoreError as error:
        raise GenericError("InvalidCertificate" if "CERTIFICATE_VERIFY_FAILED" in str(error) else "") from None


def fault(error: dict[str, str], status: int) -> GenericError:
    return GenericError(f"status code: {status} <Code>{error.get('Code')}</Code><Message>{error.get('Message')}</")


@lru_cache(maxsize=8)
def _client(access: Access, keys: Credentials | None) -> Any:
    config = Config(
        signature_version="s3v4" if keys else UNSIGNED,
        s3={"addressing_style": "virtual" if access.virtual_hosted else "path"},
        proxies=dict.fromkeys(("http", "https"), access.proxy) if access.proxy else None,
        connect_timeout=access.connect_timeout,
        read_timeout=access.read_timeout,
        retries={"mode": "standard", "max_attempts": access.retries},
        max_pool_connections=64,
        request_checksum_calculation="when_required",
    )
    client = botocore.session.Session().create_client(
        "s3",
        access.region,
        endpoint_url=access.endpoint,
        verify=access.verify,
        aws_access_key_id=keys and keys.access_key,
        aws_secret_access_key=keys and keys.secret_key,
        aws_session_token=keys and keys.token,
        config=config,
    )
    client.meta.events.register("before-sign.s3.DeleteObjects", _add_md5)
    return client


def _add_md5(request: Any, **_: Any) -> None:
    """Servers other than AWS may know no other checksum for this request."""
    del request.headers["Content-MD5"]
    request.headers["Content-MD5"] = base64.b64encode(
        hashlib.md5(request.body, usedforsecurity=False).digest()
    ).decode()
