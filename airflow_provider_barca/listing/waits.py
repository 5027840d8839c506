"""What the file sensor waits for, and the part of it that the partition sensor shares."""

from __future__ import annotations

import hashlib
import heapq
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from airflow_provider_barca.listing.completeness import WATCHED_SECONDS, Incomplete
from airflow_provider_barca.listing.listing import Listing, Sighting
from airflow_provider_barca.listing.patterns import Pattern
from airflow_provider_barca.listing.watch import Watch
from airflow_provider_barca.storage.object_store import ObjectInfo
from airflow_provider_barca.storage.schemes import scheme_of


class Verdict(NamedTuple):
    missing: str | None
    """What still stands in the way. None when the wait is over."""

    fingerprint: str | None = None
    """Of the files that ended the wait. With it, another process need not watch them settle again."""


class Wait(Watch, ABC):
    """A watch with a goal."""

    _verdict: Verdict | None = None
    _is_vouched_for = False

    def report(self, listing: Listing, changed: Sequence[str]) -> Verdict | None:
        """Update, and return the verdict if it is not the same as last time."""
        fault = self.fault
        touched = self.update(listing, changed) or any(self.pattern.candidates(changed))
        if self._verdict and not touched and self.fault == fault:
            return None
        missing = self.fault or self.absent(listing) or self.unfinished(listing)
        verdict = Verdict(missing, None if missing else _fingerprint(self.complete.values()))
        previous = self._verdict
        self._verdict = verdict
        return verdict if verdict != previous else None

    def check(self, listing: Listing, fingerprint: str | None = None) -> str | None:
        """Look now, in this thread, and say what is missing. Files that only need to settle get a moment to."""
        changed = listing.refresh([self.pattern])
        if fingerprint:
            files = [sighting.info for key, sighting in listing.files.items() if self._matches(key)]
            self._is_vouched_for = fingerprint == _fingerprint(files)
        self.report(listing, changed)
        self._is_vouched_for = False
        now = time.monotonic()
        soon = [file.retry_at for file in self.incomplete.values() if file.retry_at <= now + WATCHED_SECONDS]
        if soon and not self.absent(listing):
            time.sleep(max(max(soon) - now, 0))
            self.report(listing, listing.refresh([self.pattern]))
        assert self._verdict
        return self._verdict.missing

    def why_incomplete(self, listing: Listing, sighting: Sighting) -> Incomplete | None:
        return None if self._is_vouched_for else super().why_incomplete(listing, sighting)

    @abstractmethod
    def absent(self, listing: Listing) -> str | None:
        """What is not there at all."""

    def unfinished(self, listing: Listing) -> str | None:
        """What is there, but not yet complete."""
        return some([f"{key} {incomplete.reason}" for key, incomplete in self.incomplete.items()]) or None

    @abstractmethod
    def partition_of(self, key: str) -> dict[str, Any]:
        """The dimensions that a file's path gives."""


class FileWait(Wait):
    def __init__(self, path: str, min_files: int, marker: str | None, settle: float) -> None:
        pattern = Pattern.parse(path)
        super().__init__(pattern, settle=settle if scheme_of(path).lists_unfinished_files else 0, marker=marker)
        self.min_files = min_files

    def absent(self, listing: Listing) -> str | None:
        found = len(self.complete) + len(self.incomplete)
        if found >= self.min_files:
            return None
        if self.unmarked:
            return f"there is no {self.marker} beside {some(self.unmarked)}"
        if not found:
            return "no file matches"
        return f"only {found} of {self.min_files} files came: {some([*self.complete, *self.incomplete])}"

    def unfinished(self, listing: Listing) -> str | None:
        # A marker says that the files beside it belong together, so none of them is left behind.
        return super().unfinished(listing) if self.marker or len(self.complete) < self.min_files else None

    def partition_of(self, key: str) -> dict[str, Any]:
        return self.pattern.match(key) or {}


def some(names: Collection[str], shown: int = 5) -> str:
    """A few of `names`, fit for a log: a file's name may hold line breaks, or bytes that are not text."""
    listed = ", ".join(name if name.isprintable() else ascii(name) for name in heapq.nsmallest(shown, names))
    return listed + (f" and {len(names) - shown:,} more" if len(names) > shown else "")


def _fingerprint(files: Collection[ObjectInfo]) -> str:
    digests = (hashlib.sha256(ascii((file.key, file.version)).encode()).digest() for file in files)
    return f"{sum(map(int.from_bytes, digests)):x}"  # A sum, so that order does not matter.
