"""
A run for a day or a file makes all of it. So if it no longer makes one store's partition, that is empty now.

The day or file is the *scope*. The catalog keeps which partitions its best run made, because the run of an older
version may end later, and bring back a partition that the correction lacks.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from airflow_provider_barca.catalog.catalog import Catalog
from airflow_provider_barca.catalog.entries import countdown, partition_hash
from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.parts import label_of_all
from airflow_provider_barca.errors import MissingObjectError
from airflow_provider_barca.store.artifact import Label
from airflow_provider_barca.store.lineage import Lineage, StartingInput, first_lost
from airflow_provider_barca.store.names import short_hash
from airflow_provider_barca.store.partitions import ByPartition, Partition, Selector, agree, partition_id, within
from airflow_provider_barca.store.rank import Rank, now
from airflow_provider_barca.store.records import encode_record, load_record


@dataclass
class _Scope:
    rank: Rank
    sources: list[StartingInput]
    partitions: list[Partition]
    """Those that the run made or skipped."""


def labels_of_vanished(
    task_id: str,
    names: set[str],
    made: Sequence[Label],
    skipped: Sequence[Partition],
    run: StepContext,
    *,
    is_publishing: bool,
) -> list[Label]:
    """`names` are the step's dimensions. `made` may have labels that lack some, for lists that were empty."""
    if not all(name.startswith(("partition", "barca_")) for name in run.conf):
        return []  # A conf of the user's own may have chosen some of the items.
    scopes = defaultdict(list)
    for label in made:
        scope = within({"ts", *run.partition, *run.varied}, label.partition)
        if scope and scope.keys() < names and agree(scope, run.partition):
            scopes[label.dataset, partition_id(scope)].append((scope, label))
    skipped_in = ByPartition((partition, partition) for partition in skipped)
    vanished = []
    for (scope, first), *others in scopes.values():
        labels = [first, *(label for _, label in others)]
        ours = label_of_all(labels, run.producer, run.store)
        assert ours.rank and isinstance(ours.lineage, Lineage)
        if ours.rank.rule not in ("arrival", "period"):
            continue
        catalog = open_catalog(ours.dataset or "", run.store)
        own = [label for label in labels if label.partition.keys() == names]
        best = _Scope(ours.rank, ours.lineage.sources, [*(each.partition for each in own), *skipped_in.agreeing(scope)])
        if is_publishing:
            best = _best_of_all_runs(
                catalog, f"{short_hash(run.producer.dag_id, task_id)}/{partition_hash(scope)}", best
            )
        kept = ByPartition((partition, partition) for partition in best.partitions)
        standing = (result for at, result in catalog.find(Selector.of(scope)) if at.keys() == names)
        step = {(run.producer.dag_id, task_id)}
        of_step = (
            each
            for each in standing
            if not kept.agreeing(each.partition)
            and {(part.producer.dag_id, part.producer.task_id) for part in each.read_parts()} == step
        )
        for earlier in [*of_step, *(label for label in own if not kept.agreeing(label.partition))]:
            if _replaces(best, earlier, run):
                vanished.append(replace(ours, partition=earlier.partition, rank=best.rank))
    return vanished


def _replaces(scope: _Scope, earlier: Label, run: StepContext) -> bool:
    assert earlier.rank
    is_newer = (scope.rank.position, scope.rank.read_at) >= (earlier.rank.position, earlier.rank.read_at)
    return is_newer and not first_lost(run.store.load_lineage(earlier).sources, scope.sources)


def _best_of_all_runs(catalog: Catalog, name: str, ours: _Scope) -> _Scope:
    """Each run writes before it looks, so of two that end together at least one sees the other."""
    objects = catalog.objects
    folder = f"{catalog.folder}scopes/{name}/"
    key = folder + "-".join(map(countdown, (ours.rank.position, ours.rank.read_at, now()))) + ".json"
    objects.put(key, encode_record(ours))
    while True:
        best, *others = [each for each in objects.keys(folder) if each.endswith(".json")] or [key]
        objects.delete(others)
        with suppress(MissingObjectError):  # A better one has just removed it.
            return ours if best == key else load_record(objects, best, _Scope)
