"""What becomes of a step's return value: artifacts, catalog entries, events, and what Airflow pushes."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import fields, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from airflow_provider_barca.datasets.dataset import BarcaDataset
from airflow_provider_barca.datasets.events import event_extra, repeats_last_event
from airflow_provider_barca.datasets.origins import by_partition, first_lost
from airflow_provider_barca.datasets.run import Run
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.internals import is_success_recorded
from airflow_provider_barca.preview import describe
from airflow_provider_barca.rows import row_of
from airflow_provider_barca.sinks.export import export_all
from airflow_provider_barca.store.artifact import Artifact, Label
from airflow_provider_barca.store.catalog import Catalog
from airflow_provider_barca.store.entries import Entry
from airflow_provider_barca.store.integrity import check_size
from airflow_provider_barca.store.partitions import partition_id
from airflow_provider_barca.stores import open_catalog
from airflow_provider_barca.xcom import StoredItems

if TYPE_CHECKING:
    from airflow_provider_barca.decorators.arguments import Arguments
    from airflow_provider_barca.decorators.operator import BarcaOperator

log = logging.getLogger(__name__)

Artifacts = dict[str | None, Artifact]
"""The artifact of each declared output, or under None that of the whole result."""


class Results:
    def __init__(self, operator: BarcaOperator, run: Run, label: Label, arguments: Arguments) -> None:
        self._operator, self._run, self._arguments = operator, run, arguments
        datasets = operator.step_options.datasets(operator.dag_id, operator.task_id)
        self.labels = {output: replace(label, dataset=dataset) for output, dataset in datasets.items()}
        self._proposed: list[Artifact] = []
        self._settle_when_the_task_ends()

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
        return {None: self._run.store.save_row(row_of(members, lambda member: member), label)}

    def announce(self, artifacts: Artifacts) -> Any:
        """Arrange for the artifacts to count once the task succeeds, and give what `execute` is to return."""
        whole = artifacts.get(None)
        is_keyed = whole is None or (whole.holds_row and self._operator.multiple_outputs)
        if whole and not is_keyed:
            self._check_mappable(whole)
        for artifact in artifacts.values():
            catalog = self._catalog(artifact)
            catalog.propose(artifact)
            self._proposed.append(artifact)
            _check_origins(artifact, catalog)
            self._set_event(artifact, catalog)
            log.info("Stored %s", describe(artifact) if self._run.is_test else artifact)
        members = _members(whole) if whole and whole.holds_row else artifacts
        if self._operator.step_options.sinks:
            self._export(members)
        if whole is None or is_keyed:
            return members
        self._operator.multiple_outputs = False  # None is a result too, but it has no keys to push.
        return whole if whole.length is None else StoredItems(whole)

    def _check_mappable(self, result: Artifact) -> None:
        """Airflow would refuse it too, but only after the sinks were written, and as an 'Artifact'."""
        ti = self._run.context["ti"]
        if result.length is not None or ti.is_mapped:
            return
        if mapped := sorted({each.node_id for each in ti.task.iter_mapped_dependants()}):
            remedy = (
                "Map over a step that returns a list, such as of one column's values, and give the table to .partial()"
                if result.table_type
                else "Return a list with an item for each task, or [] for none"
            )
            raise BarcaError(
                f"{ti.task_id} returned {_kind_of(result)}, but .expand() of {', '.join(mapped)} needs a list or a "
                f"dict. {remedy}."
            )

    def _export(self, artifacts: Artifacts) -> None:
        options, arguments, own = self._operator.step_options, self._arguments, self._proposed[0].partition
        partition = {name: own[name] for name in options.partition_on or sorted(own)}  # The order of its folders.
        parameters = arguments.signature.parameters.values()
        defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        names = {**defaults, **self._run.context, **partition, **arguments.by_name(arguments.given)}
        labelled = {key: replace(each, partition=partition) for key, each in artifacts.items()}
        export_all(options.sinks, labelled, names, self._run)

    def _save(self, value: Any, label: Label) -> Artifact:
        if isinstance(value, Artifact):
            check_size(value)  # `gc` may have removed the file, and a new result must not point to nothing.
            return value.relabelled(label)
        return self._run.store.save(value, label, serializer=self._operator.step_options.serializer)

    def _set_event(self, artifact: Artifact, catalog: Catalog) -> None:
        operator, asset = self._operator, BarcaDataset(artifact.dataset or "")
        if operator.step_options.emit == "never":
            return
        superseded = _superseded(artifact, catalog)
        emits = not self._run.is_test
        if superseded and len(superseded) == len(artifact.stands_for):
            log.info(
                "%s is superseded: run %s already made a newer result for %s. It emits no event.",
                *(artifact.dataset, superseded[min(superseded)], min(superseded)),
            )
            emits = False
        if emits and operator.step_options.emit == "changed" and repeats_last_event(artifact, catalog):
            log.info("%s has the same content as at its last event, so it emits none.", artifact.dataset)
            emits = False
        if emits:
            self._run.context["outlet_events"][asset].extra.update(event_extra(artifact, superseded))
        else:
            # Airflow emits one event for each outlet that the operator has when it succeeds.
            operator.outlets = [outlet for outlet in operator.outlets if outlet != asset]

    def _settle_when_the_task_ends(self) -> None:
        def commit(context: Any) -> None:
            # If Airflow may not have the success, the proposal stays, and the next reader asks how it ended.
            for artifact in self._proposed if is_success_recorded(context["ti"]) else []:
                self._catalog(artifact).commit(artifact)
                if artifact.parts > 1:
                    self._catalog(artifact).seal(artifact.producer)

        def excuse(_: Any) -> None:
            for label in self.labels.values():
                if label.parts > 1:
                    self._catalog(label).excuse(label)

        def withdraw(_: Any) -> None:
            for artifact in self._proposed:
                self._catalog(artifact).withdraw(artifact)

        operator = self._operator
        operator.on_success_callback = [commit, *operator.on_success_callback]
        operator.on_failure_callback = [withdraw, *operator.on_failure_callback]
        operator.on_retry_callback = [withdraw, *operator.on_retry_callback]
        operator.on_skipped_callback = [withdraw, excuse, *operator.on_skipped_callback]

    def _catalog(self, label: Label) -> Catalog:
        return open_catalog(label.dataset or "", self._run.store, tested=self._run.is_test)


def _kind_of(result: Artifact) -> str:
    if result.table_type:
        return f"a table ({result.table_type.value})"
    if result.holds_row:
        return "the Artifact of a step with multiple_outputs"
    return f"a value of type {type(result.load()).__name__}"  # Its record says only that it is no table.


def _members(whole: Artifact) -> Artifacts:
    """The values of `multiple_outputs`. After a cache hit, they are stored with an earlier run's label."""
    label = {field.name: getattr(whole, field.name) for field in fields(Label)}
    return {key: replace(each, **label, stored_at=whole.stored_at) for key, each in whole.store.unpack(whole).items()}


def _check_origins(artifact: Artifact, catalog: Catalog) -> None:
    """One file's result must not silently replace another's. Proposals count, so that two at once are caught too."""
    if not artifact.stands_for:
        return
    running = catalog.pending(but=artifact)
    if not artifact.origins:
        return
    ours, newest = by_partition(artifact), chain.from_iterable(catalog.of_partitions(artifact.stands_for))
    for rival in {Entry.of(each): each for each in chain(running, newest)}.values():
        if rival.producer.run_id == artifact.producer.run_id:
            continue
        is_older, theirs = artifact.producer.run_after < rival.producer.run_after, by_partition(rival)
        older, newer = (artifact, rival) if is_older else (rival, artifact)
        for name in sorted(ours.keys() & theirs.keys()):
            if lost := first_lost(ours[name], theirs[name]) if is_older else first_lost(theirs[name], ours[name]):
                raise BarcaError(
                    f"The result of {artifact.dataset} for {name} in run {older.producer.run_id} is made from {lost}. "
                    f"That of run {newer.producer.run_id} is not, and would replace it. Add a dimension that tells the "
                    "two apart."
                )


def _superseded(artifact: Artifact, catalog: Catalog) -> dict[str, str]:
    """Those of its partitions that have a newer result, each with the run that made it."""
    found = zip(artifact.stands_for, catalog.of_partitions(artifact.stands_for, artifact.producer), strict=True)
    return {partition_id(partition): newer[0].producer.run_id for partition, newer in found if newer}
