"""Which partition a step's result belongs to."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from airflow_provider_barca.datasets.context import StepContext, retyped
from airflow_provider_barca.datasets.producer_runs import note_partition
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.execution.arguments import Arguments
from airflow_provider_barca.execution.calls import Step
from airflow_provider_barca.store.delivery import Delivery
from airflow_provider_barca.store.partitions import FILE, Partition, agree, agreed, make_partition, within
from airflow_provider_barca.store.reading import read_as_returned
from airflow_provider_barca.utils.nesting import holds


def partition_for(step: Step, arguments: Arguments, run: StepContext) -> Partition:
    for name, value in (dimensions := dimensions_for(step.options.partition_on, arguments, run)).items():
        if value is None:
            raise BarcaError(
                f"partition_on names {name!r}, but the step has no such argument, the run's partition has no such "
                f"dimension, and its inputs do not agree on one. Pass {name}=..., or start the run with the conf "
                f'{{"partition": {{"{name}": ...}}}}.'
            )
    note_partition(run, partition := make_partition(dimensions))
    return partition


def dimensions_for(partition_on: Sequence[str] | None, arguments: Arguments, run: StepContext) -> dict[str, Any]:
    """Give the value of each of the result's dimensions, or None where nothing gives one."""
    if partition_on is not None:
        return {name: _value_of(name, arguments, run) for name in partition_on}
    offered: dict[str, Any] = {"ts": run.context.get("ts"), **run.partition}
    own = within(run.varied, agreed(arguments.partitions))
    if any(own.items() <= event.partition.items() for event in run.events):
        offered |= own  # A map index whose item is for one of a batch's partitions.
    if (file := agreed(arguments.partitions).get(FILE)) in arguments.provenance.files:
        offered[FILE] = file  # Also in a manual run, which no file started.
    return {
        name: value
        for name, value in offered.items()
        if any(name in each and agree(each, {name: value}) for each in arguments.partitions)
        or (name == "partition_key" and run.dag_run.partition_key)
    }


def _value_of(name: str, arguments: Arguments, run: StepContext) -> Any:
    parameter = arguments.signature.parameters.get(name)
    argument = arguments.value_of(name)
    if holds(argument, lambda item: isinstance(item, Delivery)):
        argument = None  # A parameter that is named `file`, and given one.
    if isinstance(run.partition.get(name), bool):
        argument = retyped(argument, name, run.partition)
    candidates = (
        read_as_returned(argument),
        run.partition.get(name),
        None if parameter is None or parameter.default is inspect.Parameter.empty else parameter.default,
        agreed(arguments.partitions).get(name),
        run.context.get(name) if name in ("ds", "ts") else None,
    )
    return next((value for value in candidates if value is not None), None)
