"""Other tasks' outputs as a step's arguments. They resolve to references, which the step reads by annotation."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from operator import itemgetter
from typing import Any

import attrs
from airflow.sdk import XComArg

from airflow_provider_barca.compat.internals import index_states, is_task_test, stored_rows
from airflow_provider_barca.compat.sdk import (
    ConcatXComArg,
    DictOfListsExpandInput,
    ListOfDictsExpandInput,
    MappedArgument,
    MapXComArg,
    PlainXComArg,
    ZipXComArg,
    is_loop_task_read_from_outside,
    with_expansion,
)
from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.compat.xcom_backend import LazyXComSequence
from airflow_provider_barca.compat.xcom_rows import decode_row
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.parts import made_by_indexes, marked_success_error, options_of
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.batch import MappedOutputs, PerPartition, is_per_partition
from airflow_provider_barca.store.partitions import agreed, partition_id
from airflow_provider_barca.store.reading import read_as_returned
from airflow_provider_barca.utils.nesting import find, holds
from airflow_provider_barca.xcom.backend import by_reference
from airflow_provider_barca.xcom.tested import newest_rows

log = logging.getLogger(__name__)

MAPPED_OVER = "_barca_mapped_over"
"""The key of the context under which the stored lists that gave a map index its items wait for its operator."""


class TaskOutput(PlainXComArg):
    """An upstream's output as real values. Under `airflow tasks test`, one that the run lacks is its newest."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash((self.operator.task_id, self.key))  # So that it can be a key of `testing.run`'s inputs.

    def resolve(self, context: Mapping[str, Any]) -> Any:
        if is_task_test() and self._is_absent(context):
            return read_as_returned(self._newest(context))
        return super().resolve(context)

    def _is_absent(self, context: Mapping[str, Any]) -> bool:
        with by_reference():
            found = super().resolve(context) if self._may_be_absent() else self._pull(context)
        return found is None or (isinstance(found, LazyXComSequence) and not len(found))

    def _may_be_absent(self) -> bool:
        return self.key == "return_value" or self.operator.get_needs_expansion()

    def _pull(self, context: Mapping[str, Any]) -> Any:
        return context["ti"].xcom_pull(self.operator.task_id, key=self.key, map_indexes=None)

    def _newest(self, context: Mapping[str, Any]) -> Any:
        upstream = self.operator
        ti = context["ti"]
        group = upstream.get_closest_mapped_task_group()
        shares_index = not upstream.is_mapped and group is not None and group in ti.task.iter_mapped_task_groups()
        is_many = upstream.get_needs_expansion() and not shares_index
        rows = newest_rows(upstream.dag_id, upstream.task_id, self.key)
        rows = [row for row in rows if row.map_index == ti.map_index] if shares_index else rows
        if not rows:
            index = f" --map-index {ti.map_index if shares_index else 0}" if upstream.get_needs_expansion() else ""
            raise BarcaError(
                f"{upstream.task_id} has no result yet. Run this first: "
                f"airflow tasks test {upstream.dag_id} {upstream.task_id}{index}"
            )
        for row in rows:
            index = f"[{row.map_index}]" if row.map_index >= 0 else ""
            log.info("The input from %s%s is its result of %s.", upstream.task_id, index, row)
        values = [decode_row(row.row, open_store) for row in rows]
        return values if is_many else values[0]


class _Reference(TaskOutput):
    def resolve(self, context: Mapping[str, Any]) -> Any:
        if is_task_test() and self._is_absent(context):
            return self._newest(context)
        with by_reference():
            found = PlainXComArg.resolve(self, context)
        return _References(found) if isinstance(found, LazyXComSequence) else found


class _Items(_Reference):
    """An output that is mapped over. A list that one task returned is read; a mapped task's results are not."""

    def resolve(self, context: Mapping[str, Any]) -> Any:
        return self._items_in(super().resolve(context), context)

    def _items_in(self, found: Any, context: Mapping[str, Any]) -> Any:
        if isinstance(found, Artifact | PerPartition):
            context.setdefault(MAPPED_OVER, {})[self.operator.task_id, self.key] = found  # type: ignore[attr-defined]
        if not isinstance(found, PerPartition):
            return _opened(found)
        return [PerPartition([(at, item)], is_item=True) for at, result in found.calls for item in _opened(result)]


class _CountedItems(_Items):
    """The same, as a task that is not itself mapped over them sees them."""

    def resolve(self, context: Mapping[str, Any]) -> Any:
        found = _Reference.resolve(self, context)
        return self._items_in(_of_last_pass(found, self.operator, context), {})


class _References(Sequence[Any]):
    def __init__(self, pulled: LazyXComSequence[Any]) -> None:
        self._pulled = pulled

    def __len__(self) -> int:
        return len(self._pulled)

    def __getitem__(self, index: Any) -> Any:
        with by_reference():
            found = self._pulled[index]
        return replace(found, is_item=True) if isinstance(found, PerPartition) else found


def is_task_output(value: Any) -> bool:
    return isinstance(value, XComArg | MappedArgument)


def resolve_by_reference(argument: XComArg | MappedArgument, context: Mapping[str, Any]) -> Any:
    if isinstance(argument, MappedArgument):
        return with_expansion(argument, expansion_by_reference).resolve(context)
    if isinstance(argument, PlainXComArg):
        _refuse_path(argument)
        found = _Reference(argument.operator, argument.key).resolve(context)
        if not isinstance(found, _References):
            return _checked(found, argument.operator, context)
        items = _checked(found[:], argument.operator, context)  # A slice is one request, not one for each.
    else:
        items = list(_items_of(argument).resolve(context))
    return MappedOutputs(items) if holds(items, is_per_partition) else items


def count_items(source: Any, context: Mapping[str, Any]) -> int:
    """Count the items of one argument of `.expand`. In a loop, those of its last pass."""
    return len(_items_of(source, _CountedItems).resolve(context) if isinstance(source, XComArg) else source)


def last_output(task: Any, context: Mapping[str, Any]) -> Any:
    """Pull an unmapped task's output as a reference. In a loop, that of its last pass."""
    return _of_last_pass(resolve_by_reference(XComArg(task), context), task, context)


def expansion_by_reference(expansion: Any) -> Any:
    """The input of `.expand` or `.expand_kwargs`. Airflow resolves it before the step's operator exists."""
    if isinstance(expansion, DictOfListsExpandInput):
        return DictOfListsExpandInput({name: _items_of(source) for name, source in expansion.value.items()})
    if isinstance(expansion.value, XComArg):
        return ListOfDictsExpandInput(MapXComArg(_items_of(expansion.value), [_as_keywords]))
    return ListOfDictsExpandInput([_items_of(keywords) for keywords in expansion.value])


def _checked(found: Any, upstream: Any, context: Mapping[str, Any]) -> Any:
    """A step that was marked success has pushed nothing. That must not pass for a skip, or for an item it dropped."""
    is_absent = found is None or (isinstance(found, list) and upstream.get_needs_expansion())
    if not (is_absent and options_of(upstream)) or is_task_test():
        return found
    if not (upstream.partial_kwargs.get("do_xcom_push", True) if upstream.is_mapped else upstream.do_xcom_push):
        return found
    ti = context["ti"]
    task_id = upstream.task_id
    succeeded = ti.get_ti_count(ti.dag_id, task_ids=[task_id], run_ids=[ti.run_id], states=["success"])
    if succeeded > len(found or ()) and upstream.get_needs_expansion():
        states = index_states(ti.dag_id, ti.run_id, task_id)
        own = {ti.map_index: states.get(ti.map_index)} if found is None else states
        made_by_indexes(upstream, own, StepContext(context))
    elif succeeded and found is None and not stored_rows(ti.dag_id, ti.run_id, task_id):
        raise marked_success_error(task_id)
    return found


def _of_last_pass(found: Any, upstream: Any, context: Mapping[str, Any]) -> Any:
    has_passes = not upstream.get_needs_expansion() and is_loop_task_read_from_outside(upstream, context["ti"].task)
    return found[-1] if has_passes and len(found) else found


def _items_of(source: Any, kind: type[_Items] = _Items) -> Any:
    if isinstance(source, PlainXComArg):
        _refuse_path(source)
        return kind(source.operator, source.key)
    if isinstance(source, MapXComArg):
        return MapXComArg(_items_of(source.arg, kind), list(map(_on_values, source.callables)))
    if isinstance(source, ZipXComArg | ConcatXComArg):
        joined = attrs.evolve(source, args=[_items_of(each, kind) for each in source.args])
        return MapXComArg(joined, [_of_one_partition]) if isinstance(source, ZipXComArg) else joined
    return source


def _of_one_partition(zipped: tuple[Any, ...]) -> tuple[Any, ...]:
    """Airflow zips the lists of a whole batch, so one that is shorter for one partition shifts all after it."""
    places = [{partition_id(at) for each in find(item, is_per_partition) for at, _ in each.calls} for item in zipped]
    if not set.intersection(*places) and any(places):
        named = " with one for ".join(min(each, default="no partition") for each in places)
        raise BarcaError(
            f"This run is for several partitions, and .zip() would pair an item for {named}. Pair them in a step, "
            "which is called for each partition, and map over its result."
        )
    return zipped


def _refuse_path(argument: PlainXComArg) -> None:
    if getattr(argument, "is_path", False):
        raise BarcaError(
            f"A step cannot take {argument.operator.task_id}().path, which has no partition or lineage. Give it the "
            "result itself, annotate the parameter as Artifact, and use its .path."
        )


def _on_values(callback: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A `.map` callback gets real values, and what it makes of an item stays in that item's partition."""

    @wraps(callback)
    def call(item: Any) -> Any:
        if isinstance(item, PerPartition):
            return item.map(call)
        places = [at for each in find(item, is_per_partition) for at, _ in each.calls]  # Of a zipped item.
        value = callback(read_as_returned(item))
        return PerPartition([(agreed(places), value)], is_item=True) if places else value

    return call


def _as_keywords(item: Any) -> Any:
    if not isinstance(item, PerPartition):
        return _opened(item)
    opened = item.map(_opened)
    return {name: opened.map(itemgetter(name)) for name in opened.values[0]}


def _opened(value: Any) -> Any:
    if not isinstance(value, Artifact):
        return value
    return value.store.unpack(value) if value.holds_row else read_as_returned(value)
