"""`CompletionWatcher`: follows the Datasets' changes, and looks only at the values that they touch."""

from __future__ import annotations

import asyncio
import datetime as dt
import logging
from collections.abc import Coroutine, Iterable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from airflow_provider_barca.catalog.catalog import Catalog
from airflow_provider_barca.catalog.changes import Change
from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.partitions import Partition, Selector, Value, partition_id, partition_order
from airflow_provider_barca.watchers.file_drop.watcher import DropWatcher
from airflow_provider_barca.watchers.ledger import LedgerEntry
from airflow_provider_barca.watchers.watcher import Watcher, in_thread
from airflow_provider_barca.watchers.when_complete.group import Group

log = logging.getLogger(__name__)

_LOCAL_INTERVAL = 1.0
_REMOTE_INTERVAL = 5.0
_INTERVALS_BETWEEN_LONG_LOOKS = 10
# A change is dated by its writer's clock, and is listed a moment later, so each look goes back past the last one.
# The long look allows for a clock that is 15 minutes out, which is the most that S3 accepts.
_SHORT_LOOK_BACK = dt.timedelta(seconds=10)
_LONG_LOOK_BACK = dt.timedelta(minutes=20)


@dataclass
class _Start:
    at: dt.datetime


@dataclass
class _Progress:
    looked_at: dt.datetime


class _Waiting(NamedTuple):
    partition: Partition
    since: dt.datetime | None
    """None once it has timed out."""


class _Done(NamedTuple):
    digest: str
    newest: str


class CompletionWatcher(Watcher):
    def __init__(
        self,
        asset: str,
        *,
        datasets: list[str],
        per: list[str],
        expect: dict[str, list[Value]],
        timeout: float | None,
        existing: str,
        drops: dict[str, dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(asset)
        # Airflow runs a drop's own watcher only while a Dag is scheduled on the drop itself.
        self._drops = [DropWatcher(name, **each, serving=asset) for name, each in (drops or {}).items()]
        self._catalogs = [open_catalog(dataset) for dataset in datasets]
        self._per = per
        self._expect = expect
        self._ignores = existing == "ignore"
        self._timeout = dt.timedelta(seconds=timeout) if timeout else None
        self._waiting: dict[str, _Waiting] = {}
        self._done: dict[str, _Done] = {}
        self._seen: set[str] = set()

    @property
    def fault(self) -> str:
        return " ".join(filter(None, (drop.fault for drop in self._drops)))

    def recall(self, entry: LedgerEntry) -> None:
        assert entry.payload
        if entry.state:  # Only a whole day has a digest.
            self._waiting.pop(entry.subject, None)
            self._done[entry.subject] = _Done(entry.state, entry.stamp)
        else:
            since = None if "failure" in entry.payload else dt.datetime.fromisoformat(entry.stamp)
            self._waiting[entry.subject] = _Waiting(entry.payload["partition"], since)

    def duties(self) -> list[Coroutine[Any, Any, None]]:
        return [self._follow(), *map(_keep_copies, self._drops)]

    async def _follow(self) -> None:
        progress = await in_thread(self.ledger.load, "progress", _Progress)
        if not progress:
            progress = _Progress(_now())
            await self.record(await in_thread(self._look_at_everything))
            await in_thread(self.ledger.save, "progress", progress)
        else:  # `expect` may have been edited.
            groups = [Group(waiting.partition) for waiting in self._waiting.values()]
            await self.record(await in_thread(self._look_at, groups))
        while True:
            for look in range(_INTERVALS_BETWEEN_LONG_LOOKS):
                progress = await self._catch_up(progress, is_long=not look)
                await asyncio.sleep(_LOCAL_INTERVAL if self.ledger.objects.is_local else _REMOTE_INTERVAL)

    async def _catch_up(self, last: _Progress, *, is_long: bool) -> _Progress:
        now = _now()
        changes = await in_thread(self._new_changes, last.looked_at, is_long)
        if groups := await in_thread(self._groups_to_look_at, changes):
            await self.record(await in_thread(self._look_at, groups))
        progress = _Progress(now)
        if changes:
            await in_thread(self.ledger.save, "progress", progress)
        return progress

    def _new_changes(self, looked_at: dt.datetime, is_long: bool) -> list[Change]:
        changes = []
        listed = set()
        for catalog in self._catalogs:
            catalog.pending()  # This commits the result of a worker that died just after its task's success.
            keys = catalog.changes.keys_since(looked_at - (_LONG_LOOK_BACK if is_long else _SHORT_LOOK_BACK))
            changes += catalog.changes.read([key for key in keys if key not in self._seen])
            listed.update(keys)
        if is_long:
            self._seen.clear()
        self._seen |= listed
        return changes

    def _groups_to_look_at(self, changes: list[Change]) -> list[Group]:
        groups = {
            subject: Group(waiting.partition)
            for subject, waiting in self._waiting.items()
            if self._is_overdue(waiting.since)
        }
        for change in changes:
            if group := self._group_of(change.dataset, change.partition, groups):
                group.changes.append(change)
        return list(groups.values())

    def _look_at(self, groups: list[Group]) -> list[LedgerEntry]:
        for group in groups:
            for catalog in self._catalogs:
                group.artifacts += _by_partition(catalog, Selector.of(group.partition))
        return self._judge_all(groups)

    def _look_at_everything(self) -> list[LedgerEntry]:
        started = self.ledger.save_once("start", _Start(_now())).at
        groups: dict[str, Group] = {}
        for catalog in self._catalogs:
            for artifact in _by_partition(catalog, Selector()):
                if not (group := self._group_of(catalog.dataset, artifact.partition, groups)):
                    break
                group.artifacts.append(artifact)
        entries = self._judge_all(groups.values())
        for entry in entries if self._ignores else ():
            if all(artifact.stored_at < started for artifact in groups[entry.subject].artifacts):
                entry.passed_over = entry.passed_over or 'it was there already, and existing="ignore"'
        return entries

    def _group_of(self, dataset: str, partition: Partition, groups: dict[str, Group]) -> Group | None:
        if lacking := [name for name in self._per if name not in partition]:
            log.warning("%s passes over a result of %s, which has no %s.", self.ledger.asset, dataset, lacking[0])
            return None
        values = {name: partition[name] for name in self._per}
        return groups.setdefault(partition_id(values), Group(values))

    def _judge_all(self, groups: Iterable[Group]) -> list[LedgerEntry]:
        shapes = {each.dataset: newest.dimensions if (newest := each.newest()) else [] for each in self._catalogs}
        in_order = sorted(groups, key=lambda group: partition_order(group.partition))
        entries = (self._judge(group, group.missing(shapes, self._expect)) for group in in_order)
        return [entry for entry in entries if entry]

    def _judge(self, group: Group, missing: str | None) -> LedgerEntry | None:
        subject = partition_id(group.partition)
        payload = {"partition": group.partition}
        done = self._done.get(subject)
        waiting = self._waiting.get(subject)
        if not (group.artifacts or waiting):
            return None
        if done or not missing:  # What was whole stays so, whatever `expect` has gained since.
            if done and done.digest == group.digest and not group.changed_and_back(done.newest):
                return None
            return LedgerEntry(subject, group.digest, group.newest, payload)
        log.info("%s waits for %s: %s.", self.ledger.asset, subject, missing)
        since = waiting.since if waiting else group.first_stored
        if self._is_overdue(since):
            failure = (
                f"{subject} was still not complete {self._timeout} after its first part came: {missing}. "
                "When the rest comes, a new run will start."
            )
            return LedgerEntry(subject, payload={**payload, "failure": failure})
        return (
            None if waiting else LedgerEntry(subject, "", group.first_stored.isoformat(), payload, passed_over=missing)
        )

    def _is_overdue(self, since: dt.datetime | None) -> bool:
        return bool(since and self._timeout and _now() - since >= self._timeout)


async def _keep_copies(watcher: DropWatcher) -> None:
    async with aclosing(watcher.announcements()) as entries:
        async for entry in entries:
            watcher.confirm([entry])


def _by_partition(catalog: Catalog, selector: Selector) -> list[Artifact]:
    """List a result for each partition. A merged result of format 1 counts for each one that it covers."""
    return [replace(result, partition=partition) for partition, result in catalog.find(selector)]


def _now() -> dt.datetime:
    return dt.datetime.now(dt.UTC)
