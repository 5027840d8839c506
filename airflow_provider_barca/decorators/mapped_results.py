"""The whole results of a mapped step, as any task of its run can work them out from its indexes' XComs."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from airflow_provider_barca.compat.internals import index_states
from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.parts import (
    ENDED_WELL,
    Made,
    label_of_all,
    made_by_indexes,
    options_of,
    whole_groups,
    whole_of,
)
from airflow_provider_barca.datasets.vanishing import labels_of_vanished
from airflow_provider_barca.decorators.empty_mappings import labels_of_empty_mappings
from airflow_provider_barca.store.artifact import Artifact, Label, as_whole
from airflow_provider_barca.store.batch import MappedOutputs
from airflow_provider_barca.store.partitions import partition_id
from airflow_provider_barca.store.reading import is_none


class Whole(NamedTuple):
    label: Label
    parts: list[Artifact]

    @property
    def is_published(self) -> bool:
        """Whether its one index was alone in its partition, and so has published it."""
        return bool(self.parts) and self.parts[0].parts == 1


def wholes_of(step: Any, made: Made, run: StepContext, *, is_publishing: bool = False) -> list[Whole]:
    """List the results that have all their parts, and the empty ones that keep earlier results from standing."""
    groups = whole_groups(made.artifacts, made.states)
    wholes = [Whole(label_of_all(parts, run.producer, run.store), parts) for parts in groups]
    if set(made.states.values()) <= ENDED_WELL:
        names = set(options_of(step).partition_on or ())
        empty = labels_of_empty_mappings(step, made, sees_results_before(step, run))
        wholes += [Whole(label, []) for label in empty if label.partition.keys() >= names]
        labels = [*(whole.label for whole in wholes if whole.parts), *empty]
        skipped = made.skipped if "success" in made.states.values() else []
        vanished = labels_of_vanished(step.task_id, names, labels, skipped, run, is_publishing=is_publishing)
        wholes += [Whole(label, []) for label in vanished]
    return list({(whole.label.dataset, partition_id(whole.label.partition)): whole for whole in wholes}.values())


def made_by(step: Any, run: StepContext) -> Made:
    return made_by_indexes(step, index_states(step.dag_id, run.producer.run_id, step.task_id), run)


def with_gaps(outputs: list[Any], step: Any, run: StepContext, *, needs_all: bool) -> MappedOutputs:
    """Add to a mapped step's outputs the partitions for which it gave none. `needs_all` is the reader's rule."""
    made = made_by(step, run)
    carriers = [artifact for artifact in made.artifacts if is_none(artifact)]
    if not needs_all:
        empty = labels_of_empty_mappings(step, made, sees_results_before(step, run))
        carriers += [whole_of(label, [], run.store) for label in empty]
    gaps: list[Any] = [(carrier.partition, carrier) for carrier in carriers]
    return MappedOutputs(outputs, gaps if needs_all else gaps + [(partition, None) for partition in made.skipped])


def sees_results_before(task: Any, run: StepContext) -> StepContext:
    """Give the run as `task` sees it: a Dataset yields what the steps before that task have made."""
    run = copy.copy(run)
    run.made_upstream = cache(lambda dataset: _made_upstream(task, dataset, run))
    return run


def _made_upstream(task: Any, dataset: str, run: StepContext) -> list[Artifact]:
    steps = [
        step
        for step in task.get_flat_relatives(upstream=True)
        if (options := options_of(step)) and dataset in options.datasets(step.dag_id, step.task_id).values()
    ]
    entered = open_catalog(dataset, run.store).of_run(run.producer.run_id) if steps else []
    made = [result for result in entered if result.producer.dag_id == run.producer.dag_id]
    # The task that enters a mapped step's results runs beside this one.
    for step in (step for step in steps if step.get_needs_expansion()):
        for label, parts in wholes_of(step, made_by(step, run), run):
            if label.dataset == dataset:
                made.append(_as_read(label, parts, run))
    return list({partition_id(result.partition): result for result in made}.values())


def _as_read(label: Label, parts: list[Artifact], run: StepContext) -> Artifact:
    if not (present := [part for part in parts if not is_none(part)]):
        return whole_of(label, [], run.store)
    return replace(as_whole(parts[0], present), gathered=present) if parts[0].parts > 1 else parts[0]
