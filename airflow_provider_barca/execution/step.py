"""
One attempt of a step, as functions of plain data.

Its stages are: resolve inputs, read, call, store, check, export and announce. Airflow pushes the XCom and runs the
user's `post_execute` after the check, so `run_step` ends there, and the last two stages are called apart.
Partitions, the cache and sinks join at a stage, and a step that has none does not enter their code.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.parts import whole_of
from airflow_provider_barca.datasets.producer_runs import note_run
from airflow_provider_barca.datasets.publication import Publication
from airflow_provider_barca.execution.annotations import Annotations
from airflow_provider_barca.execution.arguments import Arguments
from airflow_provider_barca.execution.calls import Call, Step
from airflow_provider_barca.execution.dimensions import partition_for
from airflow_provider_barca.execution.exports import export_result
from airflow_provider_barca.execution.labels import label_with
from airflow_provider_barca.execution.results import Artifacts, Result, check_mappable, store
from airflow_provider_barca.store.artifact import Artifact, Label
from airflow_provider_barca.store.partitions import Partition, partition_id
from airflow_provider_barca.store.preview import describe
from airflow_provider_barca.store.reading import is_none

log = logging.getLogger(__name__)


class Caller(Protocol):
    def invoke(self, call: Call, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
        """Call the step's function with these values, and with what it asks for of the context."""

    def accept(self, artifacts: Artifacts) -> None:
        """Raise if what was just stored is not to be the call's result."""


@dataclass
class Attempt:
    step: Step
    run: StepContext
    publication: Publication
    results: list[Result] = field(default_factory=list)
    skips: list[tuple[Partition, AirflowSkipException]] = field(default_factory=list)
    """The partition of each call that skipped itself."""

    @property
    def artifacts(self) -> list[Artifact]:
        return [artifact for result in self.results for artifact in result.artifacts.values()]


def run_step(step: Step, run: StepContext, calls: Iterable[Call], caller: Caller) -> Attempt:
    """Take each call from its inputs to a checked result, which is staged in the catalog."""
    attempt = Attempt(step, run, Publication(run, step.options.emit))
    for call in calls:
        with call.run.as_current():
            _make_call(attempt, call, caller)
    check(attempt)
    _stage(attempt)
    return attempt


def resolve_inputs(step: Step, call: Call) -> tuple[Arguments, Label]:
    """Find the exact results and files that the call is given, and from them the label of its own result."""
    note_run(call.run)
    arguments = Arguments(step, call)
    is_partitioned = step.options.partition_on or any(arguments.partitions) or call.run.dag_run.partition_key
    label = label_with(partition_for(step, arguments, call.run) if is_partitioned else {}, step, arguments, call.run)
    return arguments, call.as_part(label, arguments.by_name(arguments.given)) if call.as_part else label


def compute(step: Step, call: Call, arguments: Arguments, label: Label, caller: Caller) -> Artifacts:
    """Read, call and store. A lazy input stays readable until the result is stored."""
    with arguments.read(Annotations(step.function, step.options.scope)) as (args, kwargs):
        value = caller.invoke(call, args, kwargs)
        artifacts = store(step, value, label, call.run.store)
    caller.accept(artifacts)
    return artifacts


def check(attempt: Attempt) -> None:
    if attempt.step.mapped_over_by:
        check_mappable(attempt.step, attempt.results)


def export(attempt: Attempt) -> None:
    for result in attempt.results if attempt.step.options.sinks else ():
        export_result(attempt.step, result)


def announce(attempt: Attempt, *, was_held: bool) -> dict[str, list[dict[str, Any]]]:
    """Give each Dataset's events. `was_held` says that slow work has come between the staging and now."""
    return attempt.publication.announce(list(attempt.step.datasets.values()), looks_again=was_held)


def _make_call(attempt: Attempt, call: Call, caller: Caller) -> None:
    step = attempt.step
    partition = call.partition
    context = dict(call.run.context)  # Airflow is about to add the loaded arguments to it.
    if partition:
        log.info("Calling %s for %s.", step.task_id, partition_id(partition))
    try:
        arguments, label = resolve_inputs(step, call)
        partition = partition | label.partition
        computed = partial(compute, step, call, arguments, label, caller)
        if step.options.cache:
            from airflow_provider_barca.execution.caching import CachedCall  # Other steps need not load it.

            artifacts = CachedCall(step, call, arguments, label).earlier_or(computed)
        else:
            artifacts = computed()
    except AirflowSkipException as skip:
        attempt.skips.append((partition, skip))
        return
    artifacts = {output: call.run.store.compact(artifact) for output, artifact in artifacts.items()}
    attempt.results.append(Result(call, arguments, context, artifacts))
    for artifact in artifacts.values() if label.parts == 1 else ():
        call.run.made_by_earlier_calls[artifact.dataset].append(artifact)


def _stage(attempt: Attempt) -> None:
    """Stage each whole result. A part waits for the step's other map indexes."""
    run = attempt.run
    held = [result.artifacts for result in attempt.results]
    places = [(artifacts, output) for artifacts in held for output, each in artifacts.items() if each.parts == 1]
    made = [artifacts[output] for artifacts, output in places]
    # A map index that returns None is no part, so alone in its partition it makes an empty result.
    wholes = [
        whole_of(each, [], run.store) if each.producer.map_index >= 0 and is_none(each) else each for each in made
    ]
    for (artifacts, output), whole, staged in zip(places, wholes, attempt.publication.stage(wholes), strict=True):
        if whole is artifacts[output]:
            artifacts[output] = staged
    for artifact in attempt.artifacts:
        log.info("Stored %s", describe(artifact) if run.is_test else artifact)
