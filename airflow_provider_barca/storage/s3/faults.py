"""
What a failed request means, and what to do about it.

obstore tells most faults apart only in its text, which quotes S3's reply. A reply can repeat the key and the
session token, so only chosen parts of it are passed on.
"""

from __future__ import annotations

import html
import re

from obstore.exceptions import InvalidPathError

from airflow_provider_barca.errors import BarcaError, MissingObjectError, StoreRefusedError, StoreUnavailableError
from airflow_provider_barca.storage.s3.access import Access

_BAD_KEYS = {"ExpiredToken", "TokenRefreshRequired", "InvalidToken", "InvalidAccessKeyId", "SignatureDoesNotMatch"}
_WRONG_REGION = {"PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException"}
# These are transient errors, though their status is below 500.
_TRANSIENT = {"RequestTimeout", "OperationAborted", "ConditionalRequestConflict", "NoSuchUpload", "InternalError"}


class StaleCredentialsError(StoreRefusedError):
    """S3 no longer accepts the credentials. Their source may have newer ones."""


def status_of(error: Exception) -> int | None:
    status = _find(r"status code: (\d{3})", str(error))
    return int(status) if status else None


def explain(error: Exception, location: str, access: Access) -> BarcaError:
    text = str(error)
    status = status_of(error)
    origin = access.origin
    code = _find(r"<Code>(\w+)</Code>", text)
    reply = ": ".join(filter(None, [code or f"status {status}", html.unescape(_find("<Message>(.*?)</", text))]))

    if isinstance(error, InvalidPathError):
        key = _find(r'path: (".*"),', text)
        return StoreRefusedError(
            f"Cannot list {location}: it holds the key {key}. Rename or remove that object: "
            "a key must have no control character, and no level that is empty, '.' or '..'."
        )
    if code == "NoSuchBucket":
        return StoreRefusedError(
            f"The bucket of {location} does not exist. Create it, or correct its name in the URL "
            f"(for the store, that is `[barca] store`) or the endpoint_url of {origin}."
        )
    if code in _WRONG_REGION or "redirect without LOCATION" in text:
        region = _find(r"<Region>([\w-]+)</Region>", text) or "the bucket's region"
        return StoreRefusedError(
            f"The bucket of {location} is not in the region {access.region}. Set region_name to {region} in {origin}."
        )
    if code in _BAD_KEYS:
        return StaleCredentialsError(
            f"S3 rejected the credentials for {location} ({code}). Correct or renew them in {origin}."
        )
    if code == "AccessDenied" or (status in (401, 403) and not code):
        return StoreRefusedError(
            f"Access to {location} was denied ({reply}). The identity of {origin} needs s3:ListBucket and "
            "s3:GetObject, and to write, s3:PutObject, s3:DeleteObject and s3:AbortMultipartUpload."
        )
    if "invalid peer certificate" in text or "InvalidCertificate" in text:
        return StoreRefusedError(
            f"The server of {location} has a certificate that is not trusted. "
            f"Set verify to the path of its CA bundle in {origin}."
        )
    if isinstance(error, FileNotFoundError) and code not in _TRANSIENT:
        return MissingObjectError(f"{location} does not exist.")
    if status is None or code in _TRANSIENT or status in (408, 429) or (status >= 500 and status != 501):
        cause = reply if status or code else "it timed out" if "TimedOut" in text else "the connection failed"
        return StoreUnavailableError(
            f"S3 did not serve {location}, even after retries ({cause}). Try again later. "
            f"If this lasts, check the network and the endpoint_url of {origin}."
        )
    return StoreRefusedError(f"S3 refused a request for {location} ({reply}). Check the bucket, and {origin}.")


def _find(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return match[1] if match else ""
