"""`Publication`: the results of one attempt, on their way into the catalog and out as events."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from airflow_provider_barca.catalog.catalog import Catalog
from airflow_provider_barca.catalog.entries import outranks
from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.events import event_extra, repeats_last_event
from airflow_provider_barca.datasets.schedule import data_time
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.lineage import first_lost
from airflow_provider_barca.store.partitions import partition_id
from airflow_provider_barca.store.rank import INSTANT, now

log = logging.getLogger(__name__)


class Publication:
    """They are staged while the task runs, and entered once Airflow has recorded its success with their events."""

    def __init__(self, run: StepContext, emit: str) -> None:
        self._run = run
        self._emit = emit
        self._staged: list[Artifact] = []
        self._standing: list[Artifact | None] = []
        run.endings.success.callback(self._commit)
        run.endings.failure.callback(self._abort)
        run.endings.skip.callback(self._abort)

    def stage(self, results: Sequence[Artifact]) -> list[Artifact]:
        """Give the results as the catalog has them. Of two tasks that stage at once, at least one sees the other."""
        first = len(self._staged)
        self._staged += [replace(self._run.store.compact(result), published_at=now()) for result in results]
        self._standing += [None] * len(results)
        by_dataset = defaultdict(list)
        for place in range(first, len(self._staged)):
            by_dataset[self._staged[place].dataset].append(place)
        for places in by_dataset.values():
            own = [self._staged[place] for place in places]
            (catalog := self._catalog(own[0])).stage(*own)
            running = defaultdict(list)
            for rival in [*catalog.pending(beside=own), *own]:
                running[partition_id(rival.partition)].append(rival)
            for place, result in zip(places, own, strict=True):
                rivals = [rival for rival in running[partition_id(result.partition)] if rival is not result]
                self._standing[place] = catalog.standing(result.partition)
                self._staged[place] = self._placed(result, self._standing[place], rivals, catalog)
        return self._staged[first:]

    def announce(self, datasets: Sequence[str], *, looks_again: bool = False) -> dict[str, list[dict[str, Any]]]:
        """Give an event for each result that stands. `looks_again` is for results that were staged a while ago."""
        extras: dict[str, list[dict[str, Any]]] = {dataset: [] for dataset in datasets}
        for result, standing in zip(self._staged, self._standing, strict=True):
            standing = self._catalog(result).standing(result.partition) if looks_again else standing
            if standing and outranks(standing, result):
                log.warning(
                    "This result of %s%s does not stand, and emits no event: that of run %s outranks it.",
                    result.dataset,
                    f" for {partition_id(result.partition)}" if result.partition else "",
                    standing.producer.run_id,
                )
            elif self._emit == "never" or self._run.is_test:
                continue
            elif self._emit == "changed" and not (standing and standing.covers) and repeats_last_event(result):
                log.info("%s has the same content as at its last event, so it emits none.", result.dataset)
            else:
                extras[result.dataset or ""].append(event_extra(result))
        return {} if self._emit == "never" else extras

    def _placed(
        self, result: Artifact, standing: Artifact | None, running: list[Artifact], catalog: Catalog
    ) -> Artifact:
        rivals = [*running, *([standing] if standing else [])]
        placed = self._lifted(result, standing or catalog.standing({}))
        for rival in rivals:
            _check_hides_nothing(placed, rival)
        # Consumers rank by when a result came. That must agree with the ranks here, whatever the clocks and races.
        came_at = max([placed.came_at, *(rival.came_at + INSTANT for rival in rivals if outranks(placed, rival))])
        came_at = min([came_at, *(rival.came_at - INSTANT for rival in running if outranks(rival, placed))])
        if (placed := replace(placed, published_at=came_at)) != result:
            catalog.abort(result)
            catalog.stage(placed)
        return placed

    def _lifted(self, result: Artifact, rival: Artifact | None) -> Artifact:
        """
        Let a result displace one that was ranked by another rule, if its own data is no older.

        Such positions do not compare: a manual run's is the last tick, and a published result's is the time of day.
        """
        ours = result.rank
        theirs = rival and rival.rank
        if not (rival and ours and theirs) or ours.rule == theirs.rule or outranks(result, rival):
            return result
        is_rival = (
            partition_id(rival.partition) == partition_id(result.partition) or rival.dimensions != result.dimensions
        )
        moment = ours.read_at if ours.rule == "period" else data_time(self._run.context["dag"], self._run.dag_run)
        is_rerun = rival.producer.run_id == result.producer.run_id
        if not (is_rival or rival.covers) or (moment < theirs.position and not is_rerun):
            return result
        # Format 1 has no read time, and gives the later one at which the result was stored.
        read_at = max(ours.read_at, theirs.read_at + INSTANT) if rival.format1 or is_rerun else ours.read_at
        return replace(result, rank=replace(ours, position=theirs.position, read_at=read_at, rule=theirs.rule))

    def _commit(self) -> None:
        # If Airflow may not have the success, the staged result stays, and the next reader asks how it ended.
        for result in self._staged if self._staged and self._run.is_success_recorded() else []:
            self._catalog(result).commit(result)

    def _abort(self) -> None:
        for result in self._staged:
            self._catalog(result).abort(result)

    def _catalog(self, result: Artifact) -> Catalog:
        return open_catalog(result.dataset or "", self._run.store, tested=self._run.is_test)


def _check_hides_nothing(result: Artifact, rival: Artifact) -> None:
    """One file's result must not silently replace another's, nor one store's another store's."""
    ours = result.producer
    theirs = rival.producer
    if not result.partition or (theirs.run_id == ours.run_id and theirs.attempt != ours.attempt):
        return
    newer, older = (result, rival) if outranks(result, rival) else (rival, result)
    if (sources := older.read_lineage().sources) and (lost := first_lost(sources, newer.read_lineage().sources)):
        raise BarcaError(
            f"The result of {result.dataset} for {partition_id(result.partition)} in run {older.producer.run_id} is "
            f"made from {lost}. That of run {newer.producer.run_id} is not, and would replace it. Add a dimension "
            "that tells the two apart."
        )
