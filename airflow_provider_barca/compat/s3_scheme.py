"""`s3://conn_id@bucket/prefix`: S3's object store, joined to an Airflow connection."""

from __future__ import annotations

import re
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from airflow_provider_barca.errors import StoreRefusedError
from airflow_provider_barca.storage.object_store import ObjectStore, Scheme

if TYPE_CHECKING:
    from airflow_provider_barca.storage.s3.access import Access
    from airflow_provider_barca.storage.s3.bucket import Bucket

# Not `urlsplit`: in a prefix, `?`, `#` and `%` are ordinary characters.
_URL = re.compile(r"s3://(?:(?P<conn_id>[^:@/]*)@)?(?P<bucket>[\w.-]+)(?:/(?P<prefix>.*))?", re.DOTALL)


class S3Scheme(Scheme):
    form = "s3://conn_id@bucket/prefix"

    def open(self, url: str, *, private: bool) -> ObjectStore:
        parts = _URL.fullmatch(url)
        if not parts:  # The message leaves the URL out, because it may hold a secret.
            raise StoreRefusedError(
                f"An S3 location must have the form {self.form}, or s3://bucket/prefix. "
                "Keys, a host and a port do not go in it: put them in an Airflow connection, and name that."
            )
        if not (find_spec("obstore") and find_spec("airflow.providers.amazon")):
            raise StoreRefusedError(
                f"{url} needs barca's S3 support, which is not installed. Install airflow-provider-barca[s3]."
            )
        from airflow_provider_barca.storage.s3.objects import S3ObjectStore

        return S3ObjectStore(_bucket(parts["conn_id"] or None, parts["bucket"]), parts["prefix"] or "")

    def preload(self) -> None:
        import_module("airflow_provider_barca.compat.aws")
        import_module("airflow_provider_barca.storage.s3.objects")


@cache
def _bucket(conn_id: str | None, name: str) -> Bucket:
    from airflow_provider_barca.storage.s3.bucket import Bucket

    return Bucket(name, partial(_read_access, conn_id))


def _read_access(conn_id: str | None) -> Access:
    from airflow_provider_barca.compat.aws import read_access

    return read_access(conn_id)
