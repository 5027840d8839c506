"""An Airflow AWS connection, read as the Amazon provider reads it, in the terms that the S3 store needs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from airflow.providers.amazon.aws.utils.connection_wrapper import AwsConnectionWrapper
from airflow.sdk import Connection, conf
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret
from botocore import UNSIGNED, exceptions
from botocore.config import Config

from airflow_provider_barca.compat.internals import has_supervisor
from airflow_provider_barca.errors import StoreRefusedError, StoreUnavailableError
from airflow_provider_barca.storage.s3.access import ENCRYPTION_OPTIONS, Access, Credentials

DEFAULT_CONN_ID = "aws_default"


def read_access(conn_id: str | None) -> Access:
    """Read a connection's S3 access. With no `conn_id`, use `aws_default` if it exists, or boto3's own search."""
    origin = f"the Airflow connection {conn_id or DEFAULT_CONN_ID!r}"
    connection = _find_connection(conn_id)
    try:
        settings = AwsConnectionWrapper(connection)
    except (TypeError, NotImplementedError, exceptions.BotoCoreError) as error:
        raise StoreRefusedError(f"The extra of {origin} is not valid: {error}. Correct it.") from None
    config: Any = settings.botocore_config or Config()
    with _credential_faults(origin):
        region, credentials = _identity(settings, origin)
    endpoint = (
        settings.get_service_endpoint_url("s3") or os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
    )
    style = (config.s3 or {}).get("addressing_style", "auto")
    given = settings.extra_config.get("config_kwargs") or {}
    limits = {name: given[name] for name in ("connect_timeout", "read_timeout") if given.get(name)}
    if "max_attempts" in (config.retries or {}):
        limits["retries"] = config.retries["max_attempts"]
    s3_settings = settings.get_service_config("s3")
    return Access(
        origin=origin,
        credentials=None if config.signature_version is UNSIGNED else credentials,
        region=region or config.region_name or "us-east-1",
        endpoint=endpoint,
        virtual_hosted=style == "virtual",
        verify=(os.getenv("AWS_CA_BUNDLE") or True) if settings.verify is None else settings.verify,
        proxy=(config.proxies or {}).get((endpoint or "https:").partition(":")[0]),
        encryption={ours: s3_settings[name] for name, ours in ENCRYPTION_OPTIONS.items() if name in s3_settings},
        **limits,
    )


def _find_connection(conn_id: str | None) -> Any:
    # Tasks and triggers ask their supervisor. A command or a notebook has none, and must read the database itself.
    find = Connection.get if has_supervisor() else _stored_connection
    try:
        return find(conn_id or DEFAULT_CONN_ID)
    except AirflowNotFoundException:
        if conn_id is None:
            return None
    # The Amazon provider would go on with the host's own credentials, which may be another account's.
    # The name is safe to show: `open_object_store` refuses a URL with `key:secret@`.
    raise StoreRefusedError(
        f"There is no Airflow connection {conn_id!r}. Add it with `airflow connections add {conn_id} --conn-type aws`, "
        "or correct the name before the @ in the S3 URL (for the store, that is `[barca] store`)."
    )


def _stored_connection(conn_id: str) -> Any:
    from airflow.models.connection import Connection as StoredConnection
    from airflow.secrets.environment_variables import EnvironmentVariablesBackend

    # Making a `StoredConnection` loads all of Airflow's models. Only a secrets backend outranks the environment.
    text = (EnvironmentVariablesBackend().get_conn_value(conn_id) or "").strip()
    if text and not conf.get("secrets", "backend", fallback=None):
        with suppress(Exception):  # What cannot be read is left to Airflow's own search.
            return Connection.from_json(text, conn_id) if text.startswith("{") else Connection.from_uri(text, conn_id)
    return StoredConnection.get_connection_from_secrets(conn_id)


def _identity(settings: AwsConnectionWrapper, origin: str) -> tuple[str | None, Callable[[], Credentials]]:
    key = settings.aws_access_key_id
    secret = settings.aws_secret_access_key
    needs_session = settings.role_arn or conf.get("aws", "session_factory", fallback=None)
    if key and secret and settings.region_name and not needs_session:
        # The connection says it all, which spares each task the import of boto3.
        fixed = _masked(key, secret, settings.aws_session_token)
        return settings.region_name, lambda: fixed

    from airflow.providers.amazon.aws.hooks.base_aws import SessionFactory

    session: Any = SessionFactory(conn=settings, config=settings.botocore_config).create_session()

    def credentials() -> Credentials:
        with _credential_faults(origin):
            found = session.get_credentials()
            if found is None:
                raise exceptions.NoCredentialsError
            keys = found.get_frozen_credentials()  # Renews those that are near their end.
        return _masked(keys.access_key, keys.secret_key, keys.token)

    return session.region_name, credentials


@lru_cache(maxsize=64)
def _masked(access_key: str, secret_key: str, token: str | None) -> Credentials:
    # Airflow masks what is written in a connection, but not what a role or the host gives.
    for secret in filter(None, (secret_key, token)):
        mask_secret(secret)
    return Credentials(access_key, secret_key, token)


@contextmanager
def _credential_faults(origin: str) -> Iterator[None]:
    try:
        yield
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        if _is_transient(error):
            raise StoreUnavailableError(
                f"Cannot get AWS credentials for {origin} now: {error}. Try again later."
            ) from None
        raise StoreRefusedError(
            f"Cannot get AWS credentials for {origin}: {error}. Check its keys, profile_name and role_arn."
        ) from None


def _is_transient(error: Exception) -> bool:
    if isinstance(error, exceptions.ClientError):
        is_throttled = error.response.get("Error", {}).get("Code") == "Throttling"
        return is_throttled or error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500
    transient = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.CredentialRetrievalError)
    return isinstance(error, transient)
