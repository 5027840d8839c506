"""Multipart uploads that were never finished. They cost money and no listing shows them. obstore cannot reach them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore import exceptions

from airflow_provider_barca.errors import StoreRefusedError
from airflow_provider_barca.storage.s3.access import Access
from airflow_provider_barca.storage.s3.boto import client_for


class Uploads:
    def __init__(self, access: Access, bucket: str, prefix: str) -> None:
        self._access = access
        self._bucket = bucket
        self._prefix = prefix

    def stalled(self, folder: str, before: float) -> list[tuple[str, int, str]]:
        """The key, size and id of each upload that has had no part since `before`."""
        found = []
        with self._client() as client:
            for upload in self._listed(client, "list_multipart_uploads", "Uploads", Prefix=self._prefix + folder):
                if upload["Initiated"].timestamp() < before:
                    parts = self._listed(client, "list_parts", "Parts", Key=upload["Key"], UploadId=upload["UploadId"])
                    if all(part["LastModified"].timestamp() < before for part in parts):
                        key = upload["Key"].removeprefix(self._prefix)
                        size = sum(part["Size"] for part in parts)
                        found.append((key, size, upload["UploadId"]))
        return found

    def abort(self, key: str, upload_id: str) -> None:
        with self._client() as client:
            client.abort_multipart_upload(Bucket=self._bucket, Key=self._prefix + key, UploadId=upload_id)

    def _listed(self, client: Any, operation: str, field: str, **arguments: str) -> list[Any]:
        pages = client.get_paginator(operation).paginate(Bucket=self._bucket, **arguments)
        return [item for page in pages for item in page.get(field, ())]

    @contextmanager
    def _client(self) -> Iterator[Any]:
        access = self._access
        try:
            yield client_for(access)
        except (exceptions.ClientError, exceptions.BotoCoreError) as error:
            # Only the code, because S3's own message may quote a token.
            code = getattr(error, "response", {}).get("Error", {}).get("Code", type(error).__name__)
            raise StoreRefusedError(
                f"Cannot handle the unfinished uploads in s3://{self._bucket}/{self._prefix} ({code}). Allow "
                f"{access.origin} s3:ListBucketMultipartUploads, s3:ListMultipartUploadParts and "
                "s3:AbortMultipartUpload, or leave them to a lifecycle rule."
            ) from None
