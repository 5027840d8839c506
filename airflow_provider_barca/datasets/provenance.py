"""`Provenance`: what one call of a step reads, and the rank and lineage that this gives its result."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.inputs import Taken
from airflow_provider_barca.datasets.parts import by_result, check_same_versions
from airflow_provider_barca.datasets.schedule import data_time, last_tick, runs_at_most_daily
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.lineage import InputRecord, Lineage
from airflow_provider_barca.store.names import short_hash
from airflow_provider_barca.store.partitions import Partition, agree, partition_id
from airflow_provider_barca.store.rank import Arrival, Rank, now


class Provenance:
    def __init__(self, run: StepContext) -> None:
        self._run = run
        self._inherited: list[Lineage] = []
        self._own = Lineage()
        self._read_times: list[dt.datetime] = []
        self._arrivals: list[Arrival | None] = []

    @property
    def files(self) -> set[str]:
        """The dropped files that it derives from."""
        return {source.file for lineage in [*self._inherited, self._own] for source in lineage.sources}

    def add_taken(self, asset: str, taken: Taken) -> None:
        """Add what a Dataset or a drop gave."""
        run = self._run
        self._own.inputs.extend(map(_record_of, taken.results))
        self._own.sources.extend(taken.sources)
        self._read_times += [taken.read_at] if taken.read_at else []
        self.inherit([result for result in taken.results if self._is_of_run(result)])
        if taken.selection:
            self._own.versions[f"{asset}|{short_hash(taken.selection)}"] = _version_of(taken.results)
        is_starting = not taken.selection
        if taken.results and (is_starting or asset in run.scheduled_on or asset in run.awaited):
            newest = max(result.came_at for result in taken.results)
            self._arrivals.append(Arrival(newest, newest if is_starting else None, taken.is_outdated))

    def add_upstream(self, items: Sequence[Any]) -> None:
        """Add the artifacts and deliveries of one argument that other tasks gave."""
        self._own.inputs.extend(map(_record_of, items))
        own = [item for item in items if isinstance(item, Artifact) and self._is_of_run(item)]
        self.inherit(own)
        for parts in by_result(own):
            check_same_versions(parts, self._run.store)
            # A lone part is what one map index works on, and no other has it.
            if len(parts) > 1 or parts[0].producer.map_index < 0:
                name = f"{parts[0].dataset}|{short_hash(partition_id(parts[0].partition), str(len(parts)))}"
                self._own.versions[name] = _version_of(parts)

    def inherit(self, results: Sequence[Artifact], read_times: Sequence[dt.datetime] = ()) -> None:
        """Add what the step derives from in this run, even if it is not given it."""
        ranks = [result.rank for result in results if result.rank]
        self._read_times += [*read_times, *(rank.read_at for rank in ranks)]
        self._arrivals += [rank.arrival for rank in ranks]
        lineages = {id(lineage): lineage for lineage in map(Artifact.read_lineage, results)}
        self._inherited += [replace(lineage, inputs=[]) for lineage in lineages.values()]

    def lineage(self, partition: Partition, *, names_dimensions: bool) -> Lineage:
        """Of an Asset's sources, a result has those for its own partition; or all, if none is."""
        lineage = Lineage.of_all([*self._inherited, self._own])
        matched = {source.asset for source in lineage.sources if agree(source.partition, partition)}
        sources = [each for each in lineage.sources if each.asset not in matched or agree(each.partition, partition)]
        return replace(
            lineage, sources=[replace(s, is_batched=False) for s in sources] if names_dimensions else sources
        )

    def rank(self, partition: Partition) -> Rank:
        run = self._run
        dag = self._run.context["dag"]
        if run.is_test:  # Among tests, the last one stands, whatever date it was given.
            return Rank(now(), now(), "trigger")
        read_at = min(self._read_times or [run.started_at])
        if arrival := Arrival.of_all(self._arrivals):
            return Rank(arrival.position, read_at, "arrival", arrival)
        if "ts" in partition or "partition_key" in partition or ("ds" in partition and runs_at_most_daily(dag)):
            return Rank(read_at, read_at, "period")
        if tick := last_tick(dag, run.dag_run):
            return Rank(tick, read_at, "tick")
        return Rank(data_time(dag, run.dag_run), read_at, "trigger")

    def _is_of_run(self, result: Artifact) -> bool:
        ours = self._run.producer
        return (result.producer.dag_id, result.producer.run_id) == (ours.dag_id, ours.run_id)


def _record_of(item: Any) -> InputRecord:
    if not isinstance(item, Artifact):
        return InputRecord(None, item.partition, item.version, path=item.path)
    run_id = item.producer.run_id
    path = item.details.get("origin")
    return InputRecord(item.dataset, item.partition, item.content_digest, run_id, item.stored_at, path)


def _version_of(results: Sequence[Artifact]) -> str:
    return short_hash(*(f"{partition_id(result.partition)} {result.content_digest}" for result in results))
