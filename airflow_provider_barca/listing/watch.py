"""`Watch`: which files of one pattern are complete, kept up to date from a listing's changes."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from airflow_provider_barca.errors import BarcaError, StoreUnavailableError
from airflow_provider_barca.listing.completeness import Incomplete, is_parquet, why_incomplete
from airflow_provider_barca.listing.listing import Listing, Sighting
from airflow_provider_barca.listing.patterns import Pattern
from airflow_provider_barca.storage.object_store import ObjectInfo
from airflow_provider_barca.utils.threads import map_in_threads

_REQUESTS_AT_ONCE = 16


class Watch:
    """`marker` is the name of a file that must be in the same folder as each file."""

    def __init__(self, pattern: Pattern, *, settle: float, marker: str | None = None) -> None:
        check_marker(marker)
        self.pattern = replace(pattern, marker=marker) if marker else pattern
        self.settle = settle
        self.marker = marker
        self.complete: dict[str, ObjectInfo] = {}
        self.incomplete: dict[str, Incomplete] = {}
        self.unmarked: dict[str, None] = {}  # An empty set takes three times the memory.
        self.fault: str | None = None
        """A transient error, which the next update tries to get past."""

        self.retry_at = math.inf
        """The `time.monotonic()` at which an update is worth making although nothing has changed."""

    def update(self, listing: Listing, changed: Sequence[str]) -> set[str]:
        """
        Take in the `changed` keys, which are in order; the first time, all of the listing's keys.

        Returns the keys that were judged anew. It blocks, and raises a permanent fault.
        """
        self.fault = None
        for folder, fault in listing.faults.items():
            if self.pattern.reaches(folder):
                self._note(fault)
        keys = {key for key in self.pattern.candidates(changed) if self._matches(key)}
        if self.marker and (markers := {key for key in changed if key.endswith(self.marker)}):
            known = (*self.complete, *self.incomplete, *self.unmarked)
            keys.update(key for key in known if self._marker_of(key) in markers)
        now = time.monotonic()
        if now >= self.retry_at:
            keys.update(key for key, incomplete in self.incomplete.items() if now >= incomplete.retry_at)
        if keys:
            self._judge_all(listing, keys)
            self.retry_at = min((incomplete.retry_at for incomplete in self.incomplete.values()), default=math.inf)
        return keys

    def why_incomplete(self, listing: Listing, sighting: Sighting) -> Incomplete | None:
        """A subclass that already knows a version to be complete can say so here, and spare the file a read."""
        return why_incomplete(listing, sighting, self.settle)

    def _judge_all(self, listing: Listing, keys: set[str]) -> None:
        remote_footers = set() if listing.objects.is_local else set(filter(is_parquet, keys))
        for key in keys - remote_footers:
            self._judge(listing, key)
        map_in_threads(partial(self._judge, listing), remote_footers, at_once=_REQUESTS_AT_ONCE)

    def _judge(self, listing: Listing, key: str) -> None:
        self.complete.pop(key, None)
        self.incomplete.pop(key, None)
        self.unmarked.pop(key, None)
        if not (sighting := listing.files.get(key)):
            return
        if self.marker and self._marker_of(key) not in listing.files:
            self.unmarked[key] = None
            return
        try:
            incomplete = self.why_incomplete(listing, sighting)
        except BarcaError as fault:
            self._note(fault)
            incomplete = Incomplete("could not be read", retry_at=0)
        if incomplete:
            self.incomplete[key] = incomplete
        else:
            self.complete[key] = sighting.info

    def _note(self, fault: BarcaError) -> None:
        if not isinstance(fault, StoreUnavailableError):
            raise fault
        self.fault = str(fault)

    def _matches(self, key: str) -> bool:
        return self.pattern.match(key) is not None and key != self._marker_of(key)

    def _marker_of(self, key: str) -> str | None:
        return self.marker and key[: key.rfind("/") + 1] + self.marker


def check_marker(marker: str | None) -> None:
    if marker is not None and (not isinstance(marker, str) or not marker or "/" in marker):
        raise BarcaError(f"marker={marker!r} must be the name of a file, such as '_SUCCESS', with no folder; or None.")
