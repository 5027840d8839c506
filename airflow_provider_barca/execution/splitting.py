"""
The calls that a step makes in a run whose events are for several partitions.

It is called for each of those that it depends on, as if each event had had a run of its own.
"""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from airflow_provider_barca.datasets.inputs import Input, is_input
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.execution.calls import Call, Gates, Resolved, Step
from airflow_provider_barca.execution.narrowing import Narrowing, partitions_in
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.batch import MappedOutputs, PerPartition, artifacts_in, is_per_partition
from airflow_provider_barca.store.partitions import FILE, Partition, agreed, joined, value_text, within
from airflow_provider_barca.store.reading import is_unread
from airflow_provider_barca.utils.nesting import find, holds, substitute

_TEMPLATE = re.compile(r"\{[{%].*?[}%]\}", re.DOTALL)
_NAME = re.compile(r"(?<![\w.'\"])[^\W\d]\w*")


def split(step: Step, whole: Call, render: Callable[[Any], Any], gates: Gates | None) -> list[Call]:
    """`whole` has other tasks' outputs resolved, and its templates as they were written."""
    narrowing = Narrowing(gates)
    partitions = _partitions(step, whole, narrowing)
    calls = []
    for partition, run in zip(partitions, whole.run.split(partitions), strict=True):
        written = substitute([whole.args, whole.kwargs, whole.templates_dict], _is_resolved, _own_copy)
        with run.as_current():
            args, kwargs, templates_dict = render(written)
        if narrowed := narrowing.to(partition, [args, kwargs], whole.carriers):
            (args, kwargs), carriers = narrowed
            parts = {"args": args, "kwargs": kwargs, "templates_dict": templates_dict, "carriers": carriers}
            calls.append(replace(whole, run=run, partition=partition, **parts))
    return calls


def _partitions(step: Step, whole: Call, narrowing: Narrowing) -> list[Partition]:
    run = whole.run
    options = step.options
    signature = inspect.signature(step.function)
    given = signature.bind_partial(*whole.args, **whole.kwargs).arguments | dict(whole.kwargs)
    outputs = [*_outputs_in([whole.args, whole.kwargs]), *whole.carriers]
    starting = run.starting_partitions
    inputs = [each for each in find(given, is_input) if each is each.asset]
    direct = {each.asset.name for each in inputs} & starting.keys()
    stems_from = {source.asset for each in artifacts_in(outputs) for source in each.read_lineage().sources}
    unsplit = _check_agreement({name: starting[name] for name in sorted(direct | stems_from) if name in starting})
    spans = [*(starting[name] for name in direct), *narrowing.spans(outputs, run.varied)]
    spanned = {name for span in spans for partition in span for name in partition}

    templated = set(_names_in_templates([given, whole.templates_dict]))
    from_context = signature.parameters.keys() - given.keys()
    if options.partition_on is None:
        dimensions = spanned | from_context | set(_names_in_templates([sink.path for sink in options.sinks]))
        dimensions |= {name for each in inputs if each.asset.name not in direct for name in each.dimensions_asked(run)}
    else:
        own = [item for item in find(outputs, is_per_partition) if item.is_item]
        own += [output for name in options.partition_on for output in _outputs_in(given.get(name))]
        dimensions = {name for partition in partitions_in(own) for name in partition}
        dimensions |= set(options.partition_on) - given.keys()
    dimensions = (dimensions | templated) & (run.varied - unsplit)
    _refuse_merged_by_plain_task(step, whole, run.varied - unsplit if options.partition_on is None else dimensions)
    if lacking := dimensions - spanned:
        _refuse_whole_batch(step, outputs, lacking - templated - from_context if not inputs else set())
        spans += [span for span in starting.values() if any(lacking & partition.keys() for partition in span)]
    return joined([within(dimensions, partition) for partition in span] for span in spans)


def _refuse_merged_by_plain_task(step: Step, whole: Call, dimensions: set[str]) -> None:
    """A plain task runs once, on all of a batch, and its value cannot be taken apart again."""
    results = whole.ancestors.results
    if name := _differing([result.partition for result in results], dimensions):
        source = next(result for result in results if name in result.partition).producer.task_id
        raise BarcaError(
            f"This run is for several values of {name}, and a plain task between {source} and {step.task_id} was given "
            f"them all as one. Make that task a @barca_task, which is called for each; or give {step.task_id} "
            "partition_on=() if it is meant to take the whole batch."
        )


def _refuse_whole_batch(step: Step, outputs: list[Any], dimensions: set[str]) -> None:
    """Calls that nothing tells apart would each file the whole batch's result under one of its partitions."""
    for result in artifacts_in(outputs):
        if name := _differing([source.partition for source in result.read_lineage().sources], dimensions):
            raise BarcaError(
                f"This run is for several values of {name}, and {result.producer.task_id} has taken them all in one "
                f"call, so {step.task_id} would store the same result for each. Give both the same partition_on=, or "
                f"give {step.task_id} a parameter named {name}."
            )


def _differing(partitions: list[Partition], dimensions: set[str]) -> str | None:
    names = {name for partition in partitions for name in partition}
    return min(dimensions & names - agreed(partitions).keys(), default=None)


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


def _is_resolved(value: Any) -> bool:
    return isinstance(value, Resolved)


def _own_copy(output: Resolved) -> Resolved:
    """A call may change a plain task's value. What it reads from the store is its own anyway."""
    if isinstance(output.value, MappedOutputs) or holds(output.value, is_per_partition):
        return output
    return Resolved(copy.deepcopy(output.value, {id(item): item for item in find(output.value, is_unread)}))


def _names_in_templates(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from (name.removesuffix("_nodash") for text in _TEMPLATE.findall(value) for name in _NAME.findall(text))
    elif isinstance(value, Input):
        yield from _names_in_templates(value.templates)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _names_in_templates(item)
