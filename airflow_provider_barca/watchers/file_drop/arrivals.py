"""`Arrivals`: which files of a shared listing are complete, and not as the ledger last saw them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.listing.completeness import Incomplete
from airflow_provider_barca.listing.listing import Listing, Sighting
from airflow_provider_barca.listing.patterns import Pattern
from airflow_provider_barca.listing.watch import Watch
from airflow_provider_barca.storage.object_store import ObjectInfo


class News(NamedTuple):
    arrived: list[ObjectInfo]
    """Oldest first."""

    stuck: dict[str, str]
    """Why each of these files, or under "" the folder, will not be taken until something changes."""

    first_sight: dict[str, str] | None
    """The version of every matching file, complete or not. Only the first report has it."""


class Arrivals(Watch):
    """`in_ledger` says whether the ledger has a file in this very version."""

    def __init__(
        self, pattern: Pattern, *, settle: float, marker: str | None, in_ledger: Callable[[ObjectInfo], bool]
    ) -> None:
        super().__init__(pattern, settle=settle, marker=marker)
        self._in_ledger = in_ledger
        self.wants_first_sight = True
        """While this is so, nothing is reported until the whole folder could be read."""

        self._unreported: set[str] = set()
        self._reported: dict[str, str] = {}

    def report(self, listing: Listing, changed: Sequence[str]) -> News | None:
        self._unreported |= self.update(listing, changed)
        stuck = {"": self.fault} if self.fault else {}
        first_sight = None
        if self.wants_first_sight:
            if any(map(self.pattern.reaches, listing.faults)):
                return News([], stuck, None)
            self.wants_first_sight = False
            first_sight = {key: listing.files[key].info.version for key in self._unreported if key in listing.files}
        keys = self._unreported
        self._unreported = set()
        arrived = [info for key in keys if (info := self.complete.get(key)) and not self._is_known(info)]
        self._reported.update((info.key, info.version) for info in arrived)
        for key in (key for key in keys if key not in self.complete):
            self._reported.pop(key, None)
            if key in self.unmarked and not self._is_known(listing.files[key].info):
                stuck[key] = f"has no {self.marker} beside it"
            elif key in self.incomplete and self.incomplete[key].retry_at == float("inf"):
                stuck[key] = self.incomplete[key].reason
        if not (arrived or stuck) and first_sight is None:
            return None
        return News(sorted(arrived, key=lambda info: (info.modified, info.key)), stuck, first_sight)

    def why_incomplete(self, listing: Listing, sighting: Sighting) -> Incomplete | None:
        return None if self._is_known(sighting.info) else super().why_incomplete(listing, sighting)

    def _is_known(self, info: ObjectInfo) -> bool:
        # The ledger lags behind the reports, and an S3 object that changes back has its old version again.
        reported = self._reported.get(info.key)
        return self._in_ledger(info) if reported is None else reported == info.version

    def _note(self, fault: BarcaError) -> None:
        # No fault is permanent here: one folder that cannot be read must not stop the others, and may be mended.
        self.fault = str(fault)
