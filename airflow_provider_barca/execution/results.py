"""What becomes of a step's return value: artifacts, exports, and what Airflow pushes."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import fields, replace
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any

from airflow_provider_barca.compat.xcom_rows import row_of
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.execution.arguments import Arguments
from airflow_provider_barca.execution.splitting import Call
from airflow_provider_barca.sinks.export import SCRATCH_EXPORTS, export_all
from airflow_provider_barca.store.artifact import Artifact, Label
from airflow_provider_barca.store.batch import PerPartition
from airflow_provider_barca.store.integrity import check_size
from airflow_provider_barca.store.reading import is_none
from airflow_provider_barca.xcom.backend import StoredItems

if TYPE_CHECKING:
    from airflow_provider_barca.decorators.operator import BarcaOperator

log = logging.getLogger(__name__)

Artifacts = dict[str | None, Artifact]
"""The artifact of each declared output, or under None that of the whole result."""


class Results:
    """Those of one call."""

    def __init__(self, operator: BarcaOperator, call: Call, label: Label, arguments: Arguments) -> None:
        self._operator = operator
        self.call = call
        self._arguments = arguments
        self._store = call.run.store
        self._context = dict(call.run.context)
        datasets = operator.step_options.datasets(operator.dag_id, operator.task_id)
        self.labels = {output: replace(label, dataset=dataset) for output, dataset in datasets.items()}
        self.artifacts: Artifacts = {}

    def store(self, value: Any) -> Artifacts:
        if outputs := self._operator.step_options.outputs:
            if not isinstance(value, Mapping) or set(value) != set(outputs):
                got = f"the keys {list(value)}" if isinstance(value, Mapping) else f"a {type(value).__name__}"
                raise BarcaError(f"outputs= declares {list(outputs)}, but the step returned {got}. Make them agree.")
            return {output: self._save(value[output], label) for output, label in self.labels.items()}
        label = self.labels[None]
        if not self._operator.multiple_outputs or value is None:
            return {None: self._save(value, label)}
        if not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
            raise BarcaError(f"multiple_outputs=True needs a dict with text keys, not this {type(value).__name__}.")
        # Each value is stored once. The Dataset's one artifact lists them.
        members = {key: replace(self._save(item, label), small_json=None) for key, item in value.items()}
        return {None: self._store.save_row(row_of(members, lambda member: member), label)}

    @property
    def members(self) -> Artifacts:
        """The artifacts by key. After a cache hit, those of `multiple_outputs` are stored with an earlier label."""
        if not ((whole := self.artifacts.get(None)) and whole.holds_row):
            return self.artifacts
        label = {field.name: getattr(whole, field.name) for field in fields(Label)}
        members = self._store.unpack(whole).items()
        return {key: replace(each, **label, stored_at=whole.stored_at, format1=None) for key, each in members}

    def export(self) -> None:
        options = self._operator.step_options
        arguments = self._arguments
        own = next(iter(self.artifacts.values())).partition
        partition = {name: own[name] for name in options.partition_on or sorted(own)}  # The order of its folders.
        parameters = arguments.signature.parameters.values()
        defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        names = {**defaults, **self._context, **partition, **arguments.by_name(arguments.given)}
        labelled = {key: replace(each, partition=partition) for key, each in self.members.items()}
        with ExitStack() as afterwards:
            if self.call.run.is_test:
                log.info(
                    "This is a test, so its sinks go to the scratch folder %s",
                    scratch := mkdtemp(prefix="barca-sinks-"),
                )
                afterwards.callback(SCRATCH_EXPORTS.reset, SCRATCH_EXPORTS.set(scratch))
            export_all(options.sinks, labelled, names, self._context["dag"].get_template_env(force_sandboxed=True))

    def _save(self, value: Any, label: Label) -> Artifact:
        if isinstance(value, Artifact):
            check_size(value)  # `gc` may have removed the file, and a new result must not point to nothing.
            return value.relabelled(label)
        return self._store.save(value, label, serializer=self._operator.step_options.serializer)


def return_value(results: Sequence[Results], ti: Any, *, has_keys: bool) -> Any:
    """What `execute` gives Airflow to push: a reference, or with `has_keys` maybe a dict of them."""
    by_key: dict[str | None, list[tuple[Any, Artifact]]] = {}
    for each in results:
        for key, artifact in (each.members if has_keys else each.artifacts).items():
            if not (ti.is_mapped and key is None and is_none(artifact)):  # As with a plain task, that drops the item.
                by_key.setdefault(key, []).append((each.call.partition, artifact))
    pushed = {key: PerPartition(calls) if calls[0][0] else calls[0][1] for key, calls in by_key.items()}
    if None not in pushed or len(pushed) > 1:
        is_dropped = all(None in each.artifacts and not each.artifacts[None].holds_row for each in results)
        return None if is_dropped else {key: value for key, value in pushed.items() if key}
    artifacts = [artifact for _, artifact in by_key[None]]
    for artifact in artifacts:
        _check_mappable(artifact, ti, is_one_of_several=len(artifacts) > 1)
    return pushed[None] if any(each.length is None for each in artifacts) else StoredItems(pushed[None])


def _check_mappable(result: Artifact, ti: Any, *, is_one_of_several: bool) -> None:
    """Airflow would refuse it too, but only after the sinks were written, and as an 'Artifact'."""
    if (result.length is not None and not is_one_of_several) or ti.is_mapped:
        return
    if not (mapped := sorted({each.node_id for each in ti.task.iter_mapped_dependants()})):
        return
    if result.table_type:
        kind = f"a table ({result.table_type.value})"
        remedy = "Map over a step that returns a list, such as of one column's values, and give the table to .partial()"
    elif result.holds_row:
        kind, remedy = "the Artifact of a step with multiple_outputs", "Return a list"
    elif isinstance(value := result.load(), list):
        return
    else:
        kind = f"a value of type {type(value).__name__}"
        remedy = "Return a list with an item for each task, or [] for none"
    needs = "a list from each of its calls" if is_one_of_several else "a list or a dict"
    raise BarcaError(f"{ti.task_id} returned {kind}, but .expand() of {', '.join(mapped)} needs {needs}. {remedy}.")
