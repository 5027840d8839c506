"""Changes that S3 makes only if the object still has the ETag that the caller saw, however late they arrive."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from obstore.exceptions import AlreadyExistsError, BaseError, GenericError, PreconditionError

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.storage.object_store import ConflictError
from airflow_provider_barca.storage.s3.access import ENCRYPTION_OPTIONS
from airflow_provider_barca.storage.s3.bucket import Bucket
from airflow_provider_barca.storage.s3.source import PARTS_AT_ONCE
from airflow_provider_barca.utils.threads import map_in_threads

if TYPE_CHECKING:
    from obstore.store import S3Store

_WRITER = "barca-writer"
_UNMET = re.compile("<Code>(PreconditionFailed|ConditionalRequestConflict|NoSuchKey)</Code>")


def put(bucket: Bucket, path: str, content: bytes | Path, etag: str | None, part_bytes: int) -> str:
    """The new ETag. With None as `etag`, there must be no object."""
    metadata = {_WRITER: os.urandom(16).hex()}

    def request(client: S3Store) -> str:
        try:
            if isinstance(content, Path) and content.stat().st_size > part_bytes:
                return _put_in_parts(bucket, path, content, etag, part_bytes, metadata)
            mode: Any = "create" if etag is None else {"e_tag": f'"{etag}"'}
            data = content.read_bytes() if isinstance(content, Path) else content
            return _bare(client.put(path, data, mode=mode, attributes=metadata)["e_tag"])
        except BaseError as error:
            if not (isinstance(error, AlreadyExistsError | PreconditionError) or _UNMET.search(str(error))):
                raise
        found = None
        with suppress(FileNotFoundError):
            head = client.get(path, options={"head": True})
            found = _bare(head.meta["e_tag"])
            if head.attributes.get(_WRITER) == metadata[_WRITER]:  # An earlier try landed, and its reply was lost.
                return found
        if found == etag:  # Nothing has changed. It was S3's 409, which only asks for another try.
            raise GenericError("<Code>ConditionalRequestConflict</Code>")
        raise ConflictError(bucket.locate(path))

    return bucket.call(path, request)


def delete(bucket: Bucket, etags: Mapping[str, str]) -> None:
    """One request, so at most 1,000 objects."""
    from airflow_provider_barca.storage.s3 import boto

    def request(_: S3Store) -> None:
        listed = {"Objects": [{"Key": path, "ETag": f'"{etag}"'} for path, etag in etags.items()], "Quiet": True}
        for error in boto.request(bucket.access, "delete_objects", Bucket=bucket.name, Delete=listed).get("Errors", ()):
            if error["Code"] == "PreconditionFailed":
                raise ConflictError(bucket.locate(error["Key"]))
            if error["Code"] != "NoSuchKey":
                raise boto.fault(error, 503 if error["Code"] == "SlowDown" else 400)

    bucket.call(next(iter(etags)), request)


def _put_in_parts(
    bucket: Bucket, path: str, file: Path, etag: str | None, length: int, metadata: dict[str, str]
) -> str:
    """obstore puts no condition on a multipart upload."""
    from airflow_provider_barca.storage.s3 import boto

    access = bucket.access
    size = file.stat().st_size
    request = partial(boto.request, access, Bucket=bucket.name, Key=path)
    given = access.encryption
    options: dict[str, Any] = {name: given[own] for name, own in ENCRYPTION_OPTIONS.items() if own in given}
    if "BucketKeyEnabled" in options:
        options["BucketKeyEnabled"] = str(options["BucketKeyEnabled"]).lower() == "true"
    request = partial(request, UploadId=request("create_multipart_upload", Metadata=metadata, **options)["UploadId"])

    def send(start: int) -> dict[str, Any]:
        with file.open("rb") as stream:
            stream.seek(start)
            part = {"PartNumber": start // length + 1}
            return {**part, "ETag": request("upload_part", Body=stream.read(length), **part)["ETag"]}

    try:
        parts = map_in_threads(send, range(0, size, length), at_once=PARTS_AT_ONCE)
        condition = {"IfNoneMatch": "*"} if etag is None else {"IfMatch": f'"{etag}"'}
        return _bare(request("complete_multipart_upload", MultipartUpload={"Parts": parts}, **condition)["ETag"])
    except BaseException:
        with suppress(BaseError, BarcaError):
            request("abort_multipart_upload")
        raise


def _bare(etag: str | None) -> str:
    return (etag or "").strip('"')
