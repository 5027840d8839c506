"""The plain data that a step runs on. None of it refers to the step's operator."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.execution.options import StepOptions
from airflow_provider_barca.store.artifact import Artifact, Label
from airflow_provider_barca.store.partitions import Partition


@dataclass(frozen=True)
class Step:
    task_id: str
    function: Callable[..., Any]
    options: StepOptions
    datasets: dict[str | None, str]
    """The Dataset of each declared output, or under None that of the whole result."""
    multiple_outputs: bool = False
    mapped_over_by: Sequence[str] = ()
    """The tasks that are mapped over its result."""


class Ancestors(NamedTuple):
    """What a step derives from by way of plain tasks, whose values do not say what they were made from, or when."""

    results: Sequence[Artifact] = ()
    """Those of the steps before the plain tasks."""
    read_times: Sequence[dt.datetime] = ()
    """When each plain task started that has no task before it, and so reads the outside world."""


class Gates(NamedTuple):
    """What the steps just before it did in a batch, for a step whose trigger rule lets none of them be skipped."""

    made: list[list[Partition]]
    """For each that was called for several partitions, those of its results."""
    skipped: list[Partition]
    """Those for which a map index was skipped."""


@dataclass
class Call:
    """One call of a step's function. Its arguments hold references, with nothing read."""

    run: StepContext
    """With only the events that this call is for."""
    args: Collection[Any]
    kwargs: Mapping[str, Any]
    templates_dict: Any = None
    carriers: list[Any] = field(default_factory=list)
    """Results that it derives from but is not given: the list that has its item, or a mapping that gave no item."""
    ancestors: Ancestors = field(default_factory=Ancestors)
    partition: Partition = field(default_factory=dict)
    """What tells it from the step's other calls."""
    as_part: Callable[[Label, Mapping[str, Any]], Label] | None = None
    """For a map index: given its label and its arguments by name, says how many indexes share its partition."""


@dataclass
class Resolved:
    """Another task's output, pulled once for all calls. Airflow's renderer gives it as it is."""

    value: Any

    def resolve(self, context: Any) -> Any:
        return self.value
