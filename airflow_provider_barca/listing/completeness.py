"""Whether a file has been written to its end: it stands still, and a parquet file has its footer."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import NamedTuple

from airflow_provider_barca.errors import MissingObjectError
from airflow_provider_barca.listing.ages import claimed_age, proven_age
from airflow_provider_barca.listing.listing import Listing, Sighting

WATCHED_SECONDS = 2.0
"""
Unless a file's age is proven, it is watched for this much of `settle`: a file server's clock may be behind ours.
The file's own time vouches for the rest, so that a restart or a new check does not begin a long wait again.
"""


class Incomplete(NamedTuple):
    reason: str
    """Follows the file's name in a sentence."""

    retry_at: float = float("inf")
    """The `time.monotonic()` at which the answer may change although the listing has not."""


def why_incomplete(listing: Listing, sighting: Sighting, settle: float) -> Incomplete | None:
    if settle and (unsettled := _why_unsettled(listing, sighting, settle)):
        return unsettled
    if is_parquet(sighting.info.key):
        if sighting.has_footer is None:
            sighting.has_footer = _has_footer(listing, sighting)
        if not sighting.has_footer:
            return Incomplete("has no parquet footer")
    return None


def is_parquet(key: str) -> bool:
    return key.lower().endswith((".parquet", ".parq", ".pq"))


def _why_unsettled(listing: Listing, sighting: Sighting, settle: float) -> Incomplete | None:
    settled_at = sighting.since + settle
    if sighting.until >= settled_at:
        return None
    # As of the last sighting, so that a change since then cannot pass for the version that was seen.
    if proven_age(listing.objects, sighting.info) - (time.monotonic() - sighting.until) >= settle:
        return None
    if settle > WATCHED_SECONDS:
        by_its_own_time = time.monotonic() + settle - claimed_age(listing.objects, sighting.info)
        settled_at = min(settled_at, max(by_its_own_time, sighting.since + WATCHED_SECONDS))
    if listing.objects.is_local and sighting.until < settled_at <= time.monotonic():
        listing.recheck(sighting.info.key)
    if sighting.until >= settled_at:
        return None
    return Incomplete(f"has not yet stood still for {settle:g} s", settled_at)


def _has_footer(listing: Listing, sighting: Sighting) -> bool:
    key = sighting.info.key
    size = sighting.info.size
    if size < 12:
        return False
    with suppress(FileNotFoundError, MissingObjectError), listing.objects.source(key, size).open() as file:
        file.seek(size - 8)
        ending = file.read(8)
        return ending[4:] in (b"PAR1", b"PARE") and 0 < int.from_bytes(ending[:4], "little") <= size - 12
    return False
