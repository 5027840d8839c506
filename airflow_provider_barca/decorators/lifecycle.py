"""How a step's or a collector's attempt begins and ends in Airflow."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow_provider_barca.compat.internals import set_events
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.dataset import BarcaDataset
from airflow_provider_barca.decorators.mapped_results import sees_results_before
from airflow_provider_barca.watchers.claims import admit


def step_context(context: Mapping[str, Any]) -> StepContext:
    run = StepContext(context)
    if run.events:
        admit(run)
    return sees_results_before(run.task, run)


def hook_endings(operator: Any, run: StepContext) -> None:
    """Have Airflow run `run.endings` before the user's callbacks."""
    endings = run.endings
    stacks = {"success": endings.success, "failure": endings.failure, "retry": endings.failure, "skipped": endings.skip}
    for state, stack in stacks.items():
        name = f"on_{state}_callback"
        setattr(operator, name, [lambda _, stack=stack: stack.close(), *getattr(operator, name)])


def emit_events(operator: Any, context: Any, events: Mapping[str, list[dict[str, Any]]]) -> None:
    """Have the task's success emit these events of each Dataset, and no other."""
    for dataset, extras in events.items():
        set_events(operator, context, BarcaDataset(dataset), extras)
