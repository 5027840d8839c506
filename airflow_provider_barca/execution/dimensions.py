"""Which partition a step's result belongs to, and how many map indexes share it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from airflow.sdk.definitions.xcom_arg import XComArg

from airflow_provider_barca.datasets.context import StepContext, retyped
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.execution.arguments import Arguments
from airflow_provider_barca.store.artifact import Artifact, Label
from airflow_provider_barca.store.batch import PerPartition
from airflow_provider_barca.store.delivery import Delivery
from airflow_provider_barca.store.names import short_hash
from airflow_provider_barca.store.partitions import FILE, Partition, agree, agreed, make_partition, value_text, within
from airflow_provider_barca.store.reading import read_as_returned
from airflow_provider_barca.utils.nesting import holds


def label_for(partition_on: Sequence[str] | None, step: Any, arguments: Arguments, run: StepContext) -> Label:
    """The label that all of a call's artifacts have, but for their Datasets."""
    for name, value in (dimensions := dimensions_for(partition_on, arguments, run)).items():
        if value is None:
            raise BarcaError(
                f"partition_on names {name!r}, but the step has no such argument, the run's partition has no such "
                f"dimension, and its inputs do not agree on one. Pass {name}=..., or start the run with the conf "
                f'{{"partition": {{"{name}": ...}}}}.'
            )
    label = label_with(make_partition(dimensions), partition_on, step, arguments, run)
    return label if run.is_test else replace(label, parts=_parts(label.partition, arguments, run))


def label_with(
    partition: Partition, partition_on: Sequence[str] | None, step: Any, arguments: Arguments, run: StepContext
) -> Label:
    provenance = arguments.provenance
    bundle = getattr(run.context["ti"], "bundle_instance", None)
    code = getattr(inspect.unwrap(getattr(step.python_callable, "func", step.python_callable)), "__code__", None)
    return Label(
        run.producer,
        partition=partition,
        rank=provenance.rank(partition),
        lineage=provenance.lineage(partition, names_dimensions=partition_on is not None),
        code_version="+".join(filter(None, [getattr(bundle, "version", None), code and _digest_of_file(code)])),
    )


def dimensions_for(partition_on: Sequence[str] | None, arguments: Arguments, run: StepContext) -> dict[str, Any]:
    """The value of each of the result's dimensions, or None where nothing gives one."""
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


def _digest_of_file(code: Any) -> str:
    """Of the whole file, which has the step's helpers and constants too."""
    with suppress(OSError):
        return short_hash(Path(code.co_filename).read_bytes().hex(), str(code.co_firstlineno))
    return short_hash(code.co_code.hex())


def _parts(partition: Partition, arguments: Arguments, run: StepContext) -> int:
    """
    At most this many map indexes share the partition. One that is alone in it publishes its result at once.

    The bound is exact where the expansion shows it. Otherwise any index that fails holds the result back.
    """
    count = run.producer.map_count
    expansion = run.expansion
    if count == 1 or not partition or expansion is None:
        return count

    def listed(source: Any) -> list[Any] | None:
        items = source.resolve(run.context) if isinstance(source, XComArg) else source
        return items if isinstance(items, list | tuple) else None  # type: ignore[return-value]

    def may_equal(item: Any, name: str) -> bool:
        if isinstance(item, PerPartition):
            return any(agree(its, partition) and may_equal(value, name) for its, value in item.calls)
        # A template, a missing value or a task's output may turn out to be anything.
        if item is None or isinstance(item, XComArg | Artifact) or "{" in str(item):
            return True
        return value_text(make_partition({name: item})[name]) == value_text(partition[name])

    if not isinstance(expansion, Mapping):
        rows = listed(expansion)
        if rows is None or not all(isinstance(row, Mapping) for row in rows):
            return count
        return sum(all(may_equal(row.get(name), name) for name in partition) for row in rows)
    part: Any = arguments.value_of(next(iter(expansion))) if len(expansion) == 1 else None
    is_sibling = isinstance(part, Artifact) and part.producer.run_id == run.producer.run_id
    if is_sibling and part.producer.map_index >= 0 and part.partition and part.partition.items() <= partition.items():
        return min(count, part.parts)  # One index for each part of a mapped upstream, in that part's partition.
    share = Fraction(1)
    for name in partition.keys() & expansion.keys():
        if items := listed(expansion[name]):
            share *= Fraction(sum(may_equal(item, name) for item in items), len(items))
    return int(count * share)
