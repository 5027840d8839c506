"""
The calls that a step makes in a run.

That is one, unless the events that started the run are for several partitions. Then the step is called for each of
those that it depends on, as if each event had had a run of its own.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.inputs import Input, is_input
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.execution.options import StepOptions
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.batch import Batch, PerPartition, artifacts_in, is_per_partition
from airflow_provider_barca.store.partitions import FILE, Partition, joined, value_text, within
from airflow_provider_barca.utils.nesting import find, holds, like
from airflow_provider_barca.xcom.outputs import MappedOutputs

_TEMPLATE = re.compile(r"\{[{%].*?[}%]\}", re.DOTALL)
_NAME = re.compile(r"(?<![\w.'\"])[^\W\d]\w*")


@dataclass
class Call:
    run: StepContext
    """With only the events that this call is for."""
    args: Collection[Any]
    kwargs: Mapping[str, Any]
    mapped_over: list[Any] = field(default_factory=list)
    """The results of other steps that hold the items of a map index."""
    partition: Partition = field(default_factory=dict)
    """What tells it from the step's other calls."""


class _Absent(Exception):
    """An upstream step made nothing for the partition."""


def split(whole: Call, function: Callable[..., Any], options: StepOptions, render: Callable[[Any], Any]) -> list[Call]:
    """`whole` has other tasks' outputs resolved, and its templates as they were written."""
    partitions = _partitions(whole, function, options)
    calls = []
    for partition, run in zip(partitions, whole.run.split(partitions), strict=True):
        try:
            with run.as_current():
                args, kwargs, mapped_over = _narrowed(
                    [*render([whole.args, whole.kwargs]), whole.mapped_over], partition
                )
        except _Absent:
            continue
        calls.append(Call(run, args, kwargs, mapped_over, partition))
    return calls


@dataclass
class Resolved:
    """Another task's output, pulled once for all calls. Airflow's renderer gives it as it is."""

    value: Any

    def resolve(self, context: Any) -> Any:
        return self.value


def _partitions(whole: Call, function: Callable[..., Any], options: StepOptions) -> list[Partition]:
    run = whole.run
    signature = inspect.signature(function)
    given = signature.bind_partial(*whole.args, **whole.kwargs).arguments | dict(whole.kwargs)
    outputs = [*_outputs_in([whole.args, whole.kwargs]), *whole.mapped_over]
    starting = run.starting_partitions
    inputs = [each for each in find(given, is_input) if each is each.asset]
    direct = {each.asset.name for each in inputs} & starting.keys()
    stems_from = {source.asset for each in artifacts_in(outputs) for source in each.read_lineage().sources}
    unsplit = _check_agreement({name: starting[name] for name in sorted(direct | stems_from) if name in starting})
    spans = [*(starting[name] for name in direct), *filter(None, map(_partitions_in, outputs))]

    dimensions = set(_names_in_templates(given))
    if options.partition_on is None:
        dimensions |= {name for span in spans for partition in span for name in partition}
        dimensions |= {name for each in inputs if each.asset.name not in direct for name in each.dimensions_asked(run)}
        dimensions |= {
            *signature.parameters.keys() - given.keys(),
            *_names_in_templates([s.path for s in options.sinks]),
        }
    else:
        own = [item for item in find(outputs, is_per_partition) if item.is_item]
        own += [output for name in options.partition_on for output in _outputs_in(given.get(name))]
        dimensions |= {name for partition in _partitions_in(own) for name in partition}
        dimensions |= set(options.partition_on) - given.keys()
    dimensions &= run.varied - unsplit
    if lacking := dimensions - {name for span in spans for partition in span for name in partition}:
        spans += [span for span in starting.values() if any(lacking & partition.keys() for partition in span)]
    return joined([within(dimensions, partition) for partition in span] for span in spans)


def _check_agreement(starting: Mapping[str, list[Partition]]) -> set[str]:
    """
    Under `a & b`, Airflow starts a run once each has had an event, whichever partitions those were for.

    The names of files are not compared. If two Assets have them, give that dimension: nothing says which go together.
    """
    seen: dict[str, tuple[str, set[str]]] = {}
    unsplit = set()
    for name, partitions in starting.items():
        for dimension in sorted({dimension for partition in partitions for dimension in partition}):
            values = {value_text(partition[dimension]) for partition in partitions if dimension in partition}
            other, its_values = seen.setdefault(dimension, (name, values))
            if dimension == FILE and other != name:
                unsplit.add(FILE)
            elif values != its_values:
                raise BarcaError(
                    f"This run was started by {other} for {dimension}={'|'.join(sorted(its_values)):.300} and by "
                    f"{name} for {dimension}={'|'.join(sorted(values)):.300}, which do not belong together. Schedule "
                    f"the Dag on when_complete(..., per={dimension!r}), which starts a run for each that both have."
                )
    return unsplit


def _outputs_in(value: Any) -> list[Any]:
    found = find(value, lambda item: isinstance(item, Resolved | PerPartition | Artifact))
    return [item.value if isinstance(item, Resolved) else item for item in found]


def _partitions_in(output: Any) -> list[Partition]:
    return [partition for each in find(output, is_per_partition) for partition, _ in each.calls]


def _names_in_templates(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from (name.removesuffix("_nodash") for text in _TEMPLATE.findall(value) for name in _NAME.findall(text))
    elif isinstance(value, Input):
        yield from _names_in_templates(value.templates)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _names_in_templates(item)


def _narrowed(value: Any, partition: Partition) -> Any:
    """`value` with only what other steps made for `partition`. Calls that it does not tell apart come as a batch."""
    if isinstance(value, MappedOutputs):
        if not (outputs := value.by_partition.agreeing(partition)):
            raise _Absent
        return [_narrowed(output, partition) for output in {id(each): each for each in outputs}.values()]
    if isinstance(value, PerPartition):
        if not (results := value.by_partition.agreeing(partition)):
            raise _Absent
        is_told_apart = value.is_item or value.calls[0][0].keys() <= partition.keys()
        return results[0] if is_told_apart and len(results) == 1 else Batch.of(results)
    if not holds(value, is_per_partition):
        return value
    if isinstance(value, dict):
        return {key: _narrowed(item, partition) for key, item in value.items()}
    return like(value, [_narrowed(item, partition) for item in value])
