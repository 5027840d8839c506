"""The client of one bucket: made on first use, shared by all threads, and made again when its credentials fail."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from obstore.exceptions import BaseError

from airflow_provider_barca.errors import BarcaError, MissingObjectError, StoreRefusedError, StoreUnavailableError
from airflow_provider_barca.storage.s3.access import LEASE, Access
from airflow_provider_barca.storage.s3.faults import StaleCredentialsError, explain

if TYPE_CHECKING:
    from obstore.store import S3Store

R = TypeVar("R")

ATTEMPTS = 3
"""obstore retries single requests. These attempts cover what it leaves: a broken upload, a reply cut short."""

_first_process: int | None = None


class _Session(NamedTuple):
    access: Access
    client: S3Store


class Bucket:
    def __init__(self, name: str, read_access: Callable[[], Access]) -> None:
        self.name = name
        self._read_access = read_access
        self._session: _Session | None = None
        self._polars_key, self._polars_lease_end = "", 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process reads the credentials for itself.
        return Bucket, (self.name, self._read_access)

    @property
    def access(self) -> Access:
        return self._connect().access

    def locate(self, key: str) -> str:
        return f"s3://{self.name}/{key}"

    def call(self, key: str, request: Callable[[S3Store], R]) -> R:
        """Make a request about `key`, which must be safe to repeat. Its faults become barca's errors."""
        renewed = False
        for _ in range(ATTEMPTS):
            session = self._connect()
            if session.access.credentials:
                session.access.credentials()  # If they cannot be had, say why here: obstore would hide it.
            try:
                return request(session.client)
            except (BaseError, FileNotFoundError) as error:
                # Raised outside this block, so that no traceback can reach the reply and its secrets.
                fault = explain(error, self.locate(key), session.access)
            if isinstance(fault, MissingObjectError):
                break
            self._forget(session)  # Whoever mends the connection need not restart this process.
            if isinstance(fault, StaleCredentialsError) and not renewed:
                renewed = True
            elif not isinstance(fault, StoreUnavailableError):
                break
        raise fault

    def polars_options(self, key: str) -> dict[str, Any]:
        access = self._connect().access
        self._polars_key = key
        return {
            "storage_options": access.polars_storage_options(self.name),
            "credential_provider": self._polars_credentials if access.credentials else None,
        }

    def _polars_credentials(self) -> tuple[dict[str, str], int]:
        if time.time() < self._polars_lease_end:
            # polars asks early only when a request has failed. One of ours renews a stale token, or else fails with
            # a message that, unlike polars' own, does not quote it.
            try:
                self.call(self._polars_key, lambda client: client.get_range(self._polars_key, start=0, end=1))
            except StaleCredentialsError:
                raise
            except BarcaError:
                pass
        credentials = self._connect().access.credentials
        assert credentials
        keys = credentials()
        self._polars_lease_end = int(time.time() + LEASE.total_seconds())
        options = {"aws_access_key_id": keys.access_key, "aws_secret_access_key": keys.secret_key}
        if keys.token:
            options["aws_session_token"] = keys.token
        return options, self._polars_lease_end

    def _connect(self) -> _Session:
        _refuse_forked_process()
        with self._lock:
            if self._session is None:
                access = self._read_access()
                self._session = _Session(access, access.client(self.name))
            return self._session

    def _forget(self, session: _Session) -> None:
        with self._lock:
            if self._session is session:
                self._session = None


def _refuse_forked_process() -> None:
    # obstore starts its threads once, and a fork leaves them behind: any request would hang, on a new client too.
    global _first_process
    _first_process = _first_process or os.getpid()
    if _first_process != os.getpid():
        raise StoreRefusedError(
            "This process was forked from one that had already used S3, so it cannot use S3 itself. "
            'Use threads, or start processes with multiprocessing.get_context("spawn").'
        )
