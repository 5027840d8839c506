"""From a location as users write it, a folder or `s3://conn_id@bucket/prefix`, to its `ObjectStore`."""

from __future__ import annotations

import os
import re
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from airflow_provider_barca.errors import StoreRefusedError
from airflow_provider_barca.storage.local import LocalObjectStore

if TYPE_CHECKING:
    from airflow_provider_barca.storage.object_store import ObjectStore
    from airflow_provider_barca.storage.s3.access import Access
    from airflow_provider_barca.storage.s3.bucket import Bucket

_SCHEME = re.compile(r"([A-Za-z][\w+.-]*)://")
# Not `urlsplit`: in a prefix, `?`, `#` and `%` are ordinary characters.
_S3_URL = re.compile(r"s3://(?:(?P<conn_id>[^:@/]*)@)?(?P<bucket>[\w.-]+)(?:/(?P<prefix>.*))?", re.DOTALL)


def open_object_store(url: str, *, private: bool = True) -> ObjectStore:
    """
    The objects under a local folder or an S3 prefix. No I/O is done, and no connection read, until they are used.

    `private` closes local files to all but the owner and group. On S3, the bucket's policy decides.
    """
    scheme = _SCHEME.match(url)
    if not scheme:
        return LocalObjectStore(os.path.expanduser(url), private=private)
    # These messages leave the URL out, because it may hold a secret.
    if scheme[1] != "s3":
        raise StoreRefusedError(
            f"barca cannot use a {scheme[0]} URL. Give the path of a folder, or s3://conn_id@bucket/prefix."
        )
    parts = _S3_URL.fullmatch(url)
    if not parts:
        raise StoreRefusedError(
            "An S3 location must have the form s3://conn_id@bucket/prefix, or s3://bucket/prefix. "
            "Keys, a host and a port do not go in it: put them in an Airflow connection, and name that."
        )
    if not (find_spec("obstore") and find_spec("airflow.providers.amazon")):
        raise StoreRefusedError(
            f"{url} needs barca's S3 support, which is not installed. Install airflow-provider-barca[s3]."
        )
    from airflow_provider_barca.storage.s3.objects import S3ObjectStore

    return S3ObjectStore(_bucket(parts["conn_id"] or None, parts["bucket"]), parts["prefix"] or "")


@cache
def _bucket(conn_id: str | None, name: str) -> Bucket:
    from airflow_provider_barca.storage.s3.bucket import Bucket

    return Bucket(name, partial(_read_access, conn_id))


def _read_access(conn_id: str | None) -> Access:
    from airflow_provider_barca.compat.aws import read_access

    return read_access(conn_id)
