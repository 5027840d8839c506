"""What can be replayed: the current results of a Dataset, files of a drop, or whole values of a `when_complete`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from airflow_provider_barca.catalog.directory import DROP_PREFIX
from airflow_provider_barca.catalog.entries import Entry
from airflow_provider_barca.cli.files import matches_glob
from airflow_provider_barca.compat.database.assets import trigger_arguments
from airflow_provider_barca.compat.database.dags import scheduled_on
from airflow_provider_barca.compat.database.events import given_to
from airflow_provider_barca.compat.database.runs import manual_runs
from airflow_provider_barca.compat.stores import open_catalog, open_directory, open_store
from airflow_provider_barca.datasets.context import REPLAYED_EVENTS
from airflow_provider_barca.datasets.events import event_artifact, event_extra
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.partitions import Selector, partition_id, partition_order
from airflow_provider_barca.store.preview import printable
from airflow_provider_barca.triggers.watchers import BarcaCompletionTrigger
from airflow_provider_barca.utils.threads import map_in_threads
from airflow_provider_barca.watchers.file_drop.history import FileHistoryEntry, History
from airflow_provider_barca.watchers.ledger import Ledger, LedgerEntry, event_id

_REQUESTS_AT_ONCE = 16


class Replay(NamedTuple):
    """One run to start."""

    dag_id: str
    subject: str
    events: list[dict[str, Any]]


@dataclass
class ReplayPlanner:
    """:ivar missed: keep only what a Dag was never given, by Airflow or by an earlier replay."""

    selector: Selector
    path: str | None
    missed: bool
    only_dag: str | None

    def plan(self, name: str) -> list[Replay]:
        """List the runs to start for `name`. A name that Airflow knows wins over a Dataset's bare task name."""
        is_drop = name.startswith(DROP_PREFIX) or (
            scheduled_on(DROP_PREFIX + name) and (self.path or not scheduled_on(name))
        )
        if is_drop:
            return list(self._files(History(name)))
        if self.path:
            raise BarcaError(f"--path is for a FileDrop, and no Dag is scheduled on one named {name!r}.")
        if wholes := _whole_values(name):
            self._require_consumers(name)
            return list(self._wholes(name, [each for each in wholes if self.selector.matches(_partition(each))]))
        dataset = open_directory().full_name(name)
        artifacts = open_catalog(dataset).select(self.selector)
        completions = self._completions_of(dataset)
        self._require_consumers(dataset, *completions)
        replays = list(self._results(dataset, artifacts))
        for asset, per in completions.items():
            values = {partition_id({n: p[n] for n in per if n in p}) for a in artifacts for p in a.stands_for}
            replays += self._wholes(asset, [each for each in _whole_values(asset) if each.subject in values])
        return replays

    def _results(self, dataset: str, results: list[Artifact]) -> Iterator[Replay]:
        for dag_id in self._chosen_dags(dataset):
            for result in self._missed_results(dag_id, dataset, results) if self.missed else results:
                events = [{"asset": dataset, "extra": event_extra(result.store.compact(result))}]
                yield Replay(dag_id, partition_id(result.partition) or str(result.producer), events)

    def _missed_results(self, dag_id: str, dataset: str, results: list[Artifact]) -> list[Artifact]:
        """Keep the results whose content the Dag was not given. One that `emit="changed"` held back was not missed."""
        store = results[0].store
        given = [artifact for extra in self._given(dag_id, dataset) if (artifact := event_artifact(extra, store))]
        last = {partition_id(each.partition): each.content_digest for each in sorted(given, key=Entry.of, reverse=True)}
        in_parts = {each.key for each in given if each.parts > 1}  # Format 1 had an event for each part.
        return [
            result
            for result in results
            if last.get(partition_id(result.partition)) != result.content_digest and result.key not in in_parts
        ]

    def _files(self, history: History) -> Iterator[Replay]:
        versions = [
            version
            for version in history.current_versions()
            if self.selector.matches(version.partition) and (not self.path or matches_glob(version.path, self.path))
        ]
        self._require_consumers(history.asset)
        for dag_id in self._chosen_dags(history.asset):
            wanted = versions
            if self.missed:
                replayed = set(map(event_id, self._replayed(dag_id, history.asset)))
                wanted = [each for each in history.missed_by(dag_id, versions) if each.entry.id not in replayed]
            yield from (Replay(dag_id, version.path, [version.event]) for version in _still_there(wanted))

    def _wholes(self, asset: str, entries: list[LedgerEntry]) -> Iterator[Replay]:
        for dag_id in self._chosen_dags(asset):
            given = set(map(event_id, self._given(dag_id, asset))) if self.missed else set()
            for entry in entries:
                if not (self.missed and (entry.passed_over or entry.id in given)):
                    yield Replay(dag_id, entry.subject, [{"asset": asset, "extra": entry.event}])

    def _require_consumers(self, *assets: str) -> None:
        dags = sorted({dag_id for asset in assets for dag_id in scheduled_on(asset)})
        if not dags:
            raise BarcaError(f"No Dag is scheduled on {assets[0]}, so there is nothing to run again.")
        if self.only_dag and self.only_dag not in dags:
            raise BarcaError(f"{self.only_dag} is not scheduled on {assets[0]}. Those that are: {', '.join(dags)}.")

    def _chosen_dags(self, asset: str) -> list[str]:
        return [dag_id for dag_id in scheduled_on(asset) if self.only_dag in (None, dag_id)]

    def _completions_of(self, dataset: str) -> dict[str, list[str]]:
        """Map each `when_complete` that is watching the Dataset to its `per`."""
        watchers = trigger_arguments(BarcaCompletionTrigger.class_path)
        definitions = {watcher["asset"]: json.loads(watcher["definition"]) for watcher in watchers}
        return {asset: each["per"] for asset, each in definitions.items() if dataset in each["datasets"]}

    def _given(self, dag_id: str, asset: str) -> list[dict[str, Any]]:
        return [extra for extra, _ in given_to(dag_id, asset)] + self._replayed(dag_id, asset)

    def _replayed(self, dag_id: str, asset: str) -> list[dict[str, Any]]:
        events = (event for _, conf in manual_runs(dag_id) for event in conf.get(REPLAYED_EVENTS, []))
        return [event["extra"] for event in events if event["asset"] == asset]


def _whole_values(asset: str) -> list[LedgerEntry]:
    newest = {entry.subject: entry for entry in Ledger(open_store().objects, asset).entries() if entry.state}
    return sorted(newest.values(), key=lambda entry: partition_order(_partition(entry)))


def _partition(entry: LedgerEntry) -> dict[str, Any]:
    return (entry.payload or {})["partition"]


def _still_there(versions: list[FileHistoryEntry]) -> Iterator[FileHistoryEntry]:
    files = [version.entry.event["file"] for version in versions]
    found = map_in_threads(
        lambda file: file.get("copy") or open_object_store(file["root"]).stat(file["key"]),
        files,
        at_once=_REQUESTS_AT_ONCE,
    )
    for version, info in zip(versions, found, strict=True):
        if info:
            yield version
        else:
            print(f"{printable(version.path)} has gone, and the store has no copy, so it is left out.", file=sys.stderr)
