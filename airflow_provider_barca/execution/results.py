"""The stages that store a step's return value, and check it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from airflow_provider_barca.compat.xcom_rows import row_of
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.execution.arguments import Arguments
from airflow_provider_barca.execution.calls import Call, Step
from airflow_provider_barca.store.artifact import Artifact, Label
from airflow_provider_barca.store.integrity import check_size
from airflow_provider_barca.store.store import Store

Artifacts = dict[str | None, Artifact]
"""The artifact of each declared output, or under None that of the whole result."""


@dataclass
class Result:
    """What one call made."""

    call: Call
    arguments: Arguments
    context: dict[str, Any]
    """Airflow's context, with the call's dimensions."""
    artifacts: Artifacts

    @property
    def members(self) -> Artifacts:
        """The artifacts by key. After a cache hit, those of `multiple_outputs` are stored with an earlier label."""
        if not ((whole := self.artifacts.get(None)) and whole.holds_row):
            return self.artifacts
        label = vars(whole.label)
        members = whole.store.unpack(whole).items()
        return {key: replace(each, **label, stored_at=whole.stored_at, format1=None) for key, each in members}


def store(step: Step, value: Any, label: Label, into: Store) -> Artifacts:
    def save(item: Any, output: str | None = None) -> Artifact:
        its_label = replace(label, dataset=step.datasets[output])
        if isinstance(item, Artifact):
            check_size(item)  # `gc` may have removed the file, and a new result must not point to nothing.
            return item.relabelled(its_label)
        return into.save(item, its_label, serializer=step.options.serializer)

    if outputs := step.options.outputs:
        if not isinstance(value, Mapping) or set(value) != set(outputs):
            got = f"the keys {list(value)}" if isinstance(value, Mapping) else f"a {type(value).__name__}"
            raise BarcaError(f"outputs= declares {list(outputs)}, but the step returned {got}. Make them agree.")
        return {output: save(value[output], output) for output in outputs}
    if not step.multiple_outputs or value is None:
        return {None: save(value)}
    if not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
        raise BarcaError(f"multiple_outputs=True needs a dict with text keys, not this {type(value).__name__}.")
    # Each value is stored once. The Dataset's one artifact lists them.
    members = {key: replace(save(item), small_json=None) for key, item in value.items()}
    return {None: into.save_row(row_of(members, lambda member: member), replace(label, dataset=step.datasets[None]))}


def check_mappable(step: Step, results: Sequence[Result]) -> None:
    """Refuse what `.expand` cannot take. Airflow would too, but after the sinks were written, and as an 'Artifact'."""
    is_split = any(result.call.partition for result in results)
    for whole in filter(None, (result.members.get(None) for result in results)):
        if whole.length is not None and not is_split:
            continue
        if whole.table_type:
            kind = f"a table ({whole.table_type.value})"
            remedy = "Map over a step that returns a list, such as of one column's values, and give the table to "
            remedy += ".partial()"
        elif whole.holds_row:
            kind = "the Artifact of a step with multiple_outputs"
            remedy = "Return a list"
        elif isinstance(value := whole.load(), list):
            continue
        else:
            kind = f"a value of type {type(value).__name__}"
            remedy = "Return a list with an item for each task, or [] for none"
        needs = "a list from each of its calls" if is_split else "a list or a dict"
        mapped = ", ".join(step.mapped_over_by)
        raise BarcaError(f"{step.task_id} returned {kind}, but .expand() of {mapped} needs {needs}. {remedy}.")
