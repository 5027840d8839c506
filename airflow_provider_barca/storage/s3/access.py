"""How to reach S3, and the same facts in the words of obstore and of polars."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from obstore.store import S3Store

from airflow_provider_barca.errors import StoreRefusedError

LEASE = timedelta(minutes=6)
"""How long a client may keep credentials before it asks again. botocore renews them ten minutes before they end."""

ENCRYPTION_OPTIONS = {
    "ServerSideEncryption": "server_side_encryption",
    "SSEKMSKeyId": "sse_kms_key_id",
    "BucketKeyEnabled": "sse_bucket_key_enabled",
}
"""boto3's names for them, and obstore's."""


@dataclass(frozen=True, repr=False)
class Credentials:
    access_key: str
    secret_key: str
    token: str | None = None


@dataclass(frozen=True, repr=False, kw_only=True)
class Access:
    origin: str
    """Where these settings are made, for messages: "the Airflow connection 'aws_default'"."""
    credentials: Callable[[], Credentials] | None
    """Gives credentials that last for `LEASE` at least. None sends requests unsigned."""
    region: str
    endpoint: str | None = None
    virtual_hosted: bool = False
    verify: bool | str = True
    """Whether to check the server's certificate, or the path of a CA bundle to check it with."""
    proxy: str | None = None
    encryption: Mapping[str, str] = field(default_factory=dict, hash=False)
    """obstore's options for server-side encryption."""
    connect_timeout: float = 10
    read_timeout: float = 60
    retries: int = 5

    def __post_init__(self) -> None:
        if self.endpoint and not re.fullmatch(r"https?://[\w.:\[\]-]+(/\S*)?", self.endpoint):
            raise StoreRefusedError(f"The endpoint_url of {self.origin} must have the form https://host:port.")
        if self.encryption.get("server_side_encryption", "AES256") not in ("AES256", "aws:kms", "aws:kms:dsse"):
            raise StoreRefusedError(f"ServerSideEncryption in {self.origin} must be AES256, aws:kms or aws:kms:dsse.")
        if isinstance(self.verify, str) and not Path(self.verify).is_file():
            raise StoreRefusedError(
                f"There is no CA bundle at {self.verify}. Correct verify in {self.origin}, or AWS_CA_BUNDLE."
            )

    def client(self, bucket: str) -> S3Store:
        http: Any = self._http_options()
        if isinstance(self.verify, str):
            http["root_certificate"] = Path(self.verify).read_bytes()
        # TLS guards a body already, so botocore does not hash it for the signature either.
        is_guarded = not self._is_plain_http and self.verify is not False
        config: Any = {**self._s3_options(bucket), **self.encryption, "unsigned_payload": _flag(is_guarded)}
        return S3Store(
            bucket,
            config=config,
            client_options=http,
            retry_config={"max_retries": self.retries},
            credential_provider=self._obstore_credentials,
        )

    def polars_storage_options(self, bucket: str) -> dict[str, Any]:
        return {**self._s3_options(bucket), **self._http_options(), "max_retries": self.retries}

    @property
    def _is_plain_http(self) -> bool:
        return (self.endpoint or "").startswith("http://")

    def _s3_options(self, bucket: str) -> dict[str, str]:
        options = {
            "region": self.region,
            "virtual_hosted_style_request": _flag(self.virtual_hosted),
            "skip_signature": _flag(self.credentials is None),
        }
        if self.endpoint:
            url = urlsplit(self.endpoint.rstrip("/"))
            endpoint = url._replace(netloc=f"{bucket}.{url.netloc}") if self.virtual_hosted else url
            # Under both names, or AWS_ENDPOINT_URL_S3 in the environment would outrank the connection.
            options["endpoint"] = options["aws_endpoint_url_s3"] = endpoint.geturl()
        return options

    def _http_options(self) -> dict[str, str]:
        return {
            "allow_http": _flag(self._is_plain_http),
            "allow_invalid_certificates": _flag(self.verify is False),
            "connect_timeout": f"{self.connect_timeout * 1000:.0f}ms",
            "read_timeout": f"{self.read_timeout * 1000:.0f}ms",
            "timeout": "1h",  # A transfer may be slow. Only silence is a fault.
            **({"proxy_url": self.proxy} if self.proxy else {}),
        }

    def _obstore_credentials(self) -> Any:
        keys = self.credentials() if self.credentials else Credentials("", "")
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + LEASE,
        }


def _flag(value: bool) -> str:
    return "true" if value else "false"
