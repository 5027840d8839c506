"""What a step hands to Airflow: its return value, the list of its parts, or a skip."""

from __future__ import annotations

from typing import Any

from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca.compat.task_states import PARTS_KEY
from airflow_provider_barca.datasets.parts import parts_row
from airflow_provider_barca.decorators.collector import refuse_late_skip
from airflow_provider_barca.execution.step import Attempt
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.batch import PerPartition, artifacts_in
from airflow_provider_barca.store.reading import is_none
from airflow_provider_barca.xcom.backend import StoredItems


def return_value(attempt: Attempt) -> Any:
    """Give a reference for Airflow to push, or for a step with several outputs maybe a dict of them."""
    run = attempt.run
    ti = run.context["ti"]
    is_index = run.producer.map_index >= 0
    value = _references(attempt)
    pushed = artifacts_in(value.stored if isinstance(value, StoredItems) else value) if run.producer.pushes_xcom else []
    is_told_by_value = pushed and pushed == attempt.artifacts and not attempt.skips
    if not (is_told_by_value or run.is_test) and (is_index or (attempt.results and not pushed)):
        ti.xcom_push(PARTS_KEY, parts_row(run.producer, attempt.artifacts, [at for at, _ in attempt.skips]))
    # An index that works on some partitions of a batch must not skip: Airflow would spread that to the others.
    if attempt.results or (is_index and run.varied and all(at.keys() & run.varied for at, _ in attempt.skips)):
        return value
    refuse_late_skip(run)
    for _, skip in attempt.skips:
        raise skip
    raise AirflowSkipException("The steps before it made nothing for any of its partitions.")


def _references(attempt: Attempt) -> Any:
    results = attempt.results
    is_mapped = attempt.run.context["ti"].is_mapped
    if not (results or is_mapped):
        return PerPartition([])  # For the next step of its mapped task group, which has nothing to do either.
    by_key: dict[str | None, list[tuple[Any, Artifact]]] = {}
    for result in results:
        for key, artifact in (result.members if attempt.step.multiple_outputs else result.artifacts).items():
            if not (is_mapped and key is None and is_none(artifact)):  # As with a plain task, that drops the item.
                by_key.setdefault(key, []).append((result.call.partition, artifact))
    pushed = {key: PerPartition(calls) if calls[0][0] else calls[0][1] for key, calls in by_key.items()}
    if None not in pushed or len(pushed) > 1:
        is_dropped = all(None in each.artifacts and not each.artifacts[None].holds_row for each in results)
        return None if is_dropped else {key: value for key, value in pushed.items() if key}
    is_mappable = all(artifact.length is not None for _, artifact in by_key[None])
    return StoredItems(pushed[None]) if is_mappable else pushed[None]
