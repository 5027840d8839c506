"""What a drop has seen, and what each Dag made of it. It reads Airflow's database, so it is for the command line."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from airflow_provider_barca.catalog.directory import DROP_PREFIX
from airflow_provider_barca.compat.database.dags import scheduled_on
from airflow_provider_barca.compat.database.events import given_to
from airflow_provider_barca.compat.database.runs import run_states
from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.partitions import Partition
from airflow_provider_barca.watchers.claims import Claim, claims_folder, first_number
from airflow_provider_barca.watchers.ledger import LEDGERS, Ledger, LedgerEntry, event_id


@dataclass
class FileHistoryEntry:
    """A version of a file, or a note of why what was seen there is none."""

    asset: str
    entry: LedgerEntry
    is_current: bool = False
    """Whether it is the newest version of its file."""

    repeats: list[str] = field(default_factory=list)
    """The ids under which format 1 announced it again."""

    @property
    def path(self) -> str:
        return self.entry.subject

    @property
    def partition(self) -> Partition:
        return (self.entry.payload or {}).get("partition", {})

    @property
    def seen_at(self) -> dt.datetime:
        assert self.entry.at
        return self.entry.at

    @property
    def event(self) -> dict[str, Any]:
        """Build an item of a run's `barca_events`. Such a run claims the version if it is free, or just goes on."""
        return {"asset": self.asset, "extra": self.entry.event}


class Fate(NamedTuple):
    """What one Dag made of one version."""

    state: str
    """Its run's state; or "skipped", "queued", "missed", "superseded", or "claimed" if the run was deleted."""

    run_id: str | None = None


class History:
    """`name` is the drop's, with or without `drop:`."""

    def __init__(self, name: str) -> None:
        self.asset = DROP_PREFIX + name.removeprefix(DROP_PREFIX)
        self._ledger = Ledger(open_store().objects, self.asset)

    def exists(self) -> bool:
        """Tell whether the drop's watcher has ever run."""
        return self._ledger.objects.stat(self._ledger.key("start")) is not None

    def entries(self) -> list[FileHistoryEntry]:
        """List all that the watcher wrote down, oldest first."""
        by_number: dict[int, FileHistoryEntry] = {}
        for entry in self._ledger.entries():
            if first_number(entry.id) == entry.number:
                by_number[entry.number] = FileHistoryEntry(self.asset, entry)
            elif repeated := by_number.get(first_number(entry.id)):
                repeated.repeats.append(entry.id)
        if not by_number and not self.exists():
            raise self._unknown()
        versions = [(each.entry.payload["file"]["key"], each) for each in by_number.values() if each.entry.payload]
        # By path too: a file keeps its key when its folder moves, and its path when only the pattern is edited.
        for newest in {
            each.path: each for each in sorted(dict(versions).values(), key=lambda e: e.entry.number)
        }.values():
            newest.is_current = True
        return list(by_number.values())

    def current_versions(self) -> list[FileHistoryEntry]:
        """List the newest version of each file, even one that `existing="ignore"` passed over."""
        return [seen for seen in self.entries() if seen.is_current]

    def dag_ids(self) -> list[str]:
        """List the Dags that are scheduled on the drop."""
        return scheduled_on(self.asset)

    def missed_by(self, dag_id: str, versions: Sequence[FileHistoryEntry]) -> list[FileHistoryEntry]:
        """Keep the versions that the Dag has no run for, and that Airflow has not queued for it."""
        fates = self.fates(dag_id, versions)
        return [version for version, fate in zip(versions, fates, strict=True) if fate and fate.state == "missed"]

    def fates(self, dag_id: str, entries: Sequence[FileHistoryEntry]) -> list[Fate | None]:
        """Say what the Dag made of each entry, or give None for one that was passed over and never replayed."""
        # Airflow first: whatever leaves its queue while we read has a run or a claim by the time we look for one.
        given = {event_id(extra): run_id for extra, run_id in given_to(dag_id, self.asset)}
        states = run_states(dag_id)
        owners = self._owners(dag_id, entries)

        def fate(seen: FileHistoryEntry) -> Fate | None:
            ids = [seen.entry.id, *seen.repeats]
            runs = [owners[each] for each in ids if each in owners]
            if run_id := runs[-1] if runs else given.get(ids[0]):
                return Fate(states.get(run_id, "claimed"), run_id)
            if seen.entry.passed_over:
                return None
            return Fate("queued" if ids[0] in given else "missed" if seen.is_current else "superseded")

        return list(map(fate, entries))

    def _owners(self, dag_id: str, entries: Sequence[FileHistoryEntry]) -> dict[str, str]:
        wanted = {its_id for each in entries for its_id in (each.entry.id, *each.repeats)}
        names = {name.rpartition("/")[2]: name for name in self._ledger.names(claims_folder(dag_id))}
        ids = list(wanted & names.keys())
        claims = self._ledger.load_many([names[each] for each in ids], Claim)
        return dict(zip(ids, (claim.run_id for claim in claims), strict=True))

    def _unknown(self) -> BarcaError:
        folders = (folder.rpartition("-")[0] for folder in self._ledger.objects.folders(LEDGERS))
        known = [folder.removeprefix("drop_") for folder in folders if folder.startswith("drop_")]
        return BarcaError(
            f"No FileDrop named {self.asset.removeprefix(DROP_PREFIX)!r} has been watched yet"
            + (f"; those that have are {', '.join(known)}. " if known else ". ")
            + "A drop is watched once a triggerer runs, and a Dag that is scheduled on it is unpaused and parsed again."
        )
