"""`Rank`: which of a partition's results stands."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

Moment = Annotated[dt.datetime, msgspec.Meta(tz=True)]
INSTANT = dt.timedelta(microseconds=1)


@dataclass(frozen=True)
class Arrival:
    """When the files and results came that a result derives from, of those that its Dag is scheduled on."""

    newest: Moment
    starting: Moment | None = None
    """The newest of those that started its run."""
    is_outdated: bool = False
    """Whether one that started its run may have been replaced since."""

    @property
    def position(self) -> dt.datetime:
        # A clear reads other inputs anew. They must not carry a replaced file or result past its correction.
        return self.starting if self.starting and self.is_outdated else self.newest

    @staticmethod
    def of_all(arrivals: Iterable[Arrival | None]) -> Arrival | None:
        if not (found := [each for each in arrivals if each]):
            return None
        return Arrival(
            newest=max(each.newest for each in found),
            starting=max((each.starting for each in found if each.starting), default=None),
            is_outdated=any(each.is_outdated for each in found),
        )


@dataclass(frozen=True)
class Rank:
    """The greatest position stands, then the greatest read time, and then the result that was stored last."""

    position: Moment
    read_at: Moment
    """When its run first read anything that it derives from."""
    rule: Literal["arrival", "period", "tick", "trigger", "run_after"]
    """What the position is. Format 1 had only the last."""
    arrival: Arrival | None = None


def now() -> dt.datetime:
    return dt.datetime.now(dt.UTC)


def in_utc(moment: dt.datetime) -> dt.datetime:
    """As a plain datetime, which Airflow's own times are not."""
    return dt.datetime.combine((utc := moment.astimezone(dt.UTC)).date(), utc.time(), dt.UTC)
