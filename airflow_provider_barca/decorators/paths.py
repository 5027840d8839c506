"""`step().path`: where a step's artifact is, for a task that opens the file itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import jinja2
from airflow.sdk.definitions.xcom_arg import PlainXComArg
from airflow.sdk.execution_time.lazy_sequence import LazyXComSequence

from airflow_provider_barca.compat.internals import expansion_of
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import LISTS_PARTS, Artifact
from airflow_provider_barca.store.batch import PerPartition
from airflow_provider_barca.utils.nesting import substitute
from airflow_provider_barca.xcom.backend import by_reference
from airflow_provider_barca.xcom.outputs import TaskOutput, resolve_by_reference

_MACRO = "barca_path"


class StepOutput(TaskOutput):
    """A step's result, or one key of it, while the Dag is parsed."""

    @property
    def path(self) -> ArtifactPath:
        """The artifact's path or `s3://bucket/key` URL; a list for a mapped step, or for several partitions."""
        dag: Any = self.operator.get_dag()
        dag.user_defined_macros = {**(dag.user_defined_macros or {}), _MACRO: _path_in_template}
        return ArtifactPath(self.operator, self.key)


class ArtifactPath(PlainXComArg):
    """The scheduler sees the step's own XCom, which gives the dependency and a mapped step's length."""

    is_path = True
    """By this a step, which takes any other XComArg as a reference, knows to refuse it."""

    def resolve(self, context: Mapping[str, Any]) -> Any:
        found = self._references(context)
        is_by_index = isinstance(found, list) and self.operator.get_needs_expansion()
        if not is_by_index and self._is_among(expansion_of(context["ti"].task)):
            self._refuse_as_list()  # Airflow would hand out the path's characters.
        return list(map(_paths_in, found)) if is_by_index else _paths_in(found)

    def _references(self, context: Mapping[str, Any]) -> Any:
        if not context["ti"].task.is_mapped:
            return resolve_by_reference(TaskOutput(self.operator, self.key), context)
        with by_reference():  # An argument of `.expand` is resolved before its task has an operator.
            found = super().resolve(context)
            return found[:] if isinstance(found, LazyXComSequence) else found

    def __str__(self) -> str:
        """Give the template that an f-string puts into a command."""
        return f"{{{{ {_MACRO}({self.operator.task_id!r}, {self.key!r}) }}}}"

    def __repr__(self) -> str:
        return f"{super().__repr__()}.path"

    def __getitem__(self, item: str) -> NoReturn:
        raise BarcaError(f"A path has no keys. Take the key first: {self.operator.task_id}()[{item!r}].path.")

    def map(self, f: Callable[[Any], Any]) -> Any:
        return self._if_mapped(super().map(f))

    def zip(self, *others: Any, **options: Any) -> Any:
        return self._if_mapped(super().zip(*others, **options))

    def concat(self, *others: Any) -> Any:
        return self._if_mapped(super().concat(*others))

    def _if_mapped(self, derived: Any) -> Any:
        if not (self.operator.is_mapped or self.operator.get_closest_mapped_task_group()):
            self._refuse_as_list()
        return derived

    def _is_among(self, sources: list[Any]) -> bool:
        """Look inside what `.map`, `.zip` and `.concat` make too."""
        return any(
            source is self or self._is_among([source.arg] if hasattr(source, "arg") else getattr(source, "args", []))
            for source in sources
        )

    def _refuse_as_list(self) -> NoReturn:
        raise BarcaError(
            f"{self.operator.task_id}().path cannot be mapped over, because the step is not mapped. "
            "Give it as an ordinary argument, or to .partial()."
        )


def _paths_in(value: Any) -> Any:
    def path_of(item: Artifact | PerPartition) -> Any:
        if isinstance(item, PerPartition):
            return _paths_in(item.values if len(item.values) > 1 else item.values[0])
        if item.returned == LISTS_PARTS:
            return _paths_in(item.read_parts())
        return _paths_in(item.store.unpack(item)) if item.holds_row else item.path

    return substitute(value, lambda item: isinstance(item, Artifact | PerPartition), path_of)


@jinja2.pass_context
def _path_in_template(names: jinja2.runtime.Context, task_id: str, key: str) -> Any:
    context = names.get_all()
    task = context["ti"].task
    if task_id not in task.get_flat_relative_ids(upstream=True):
        raise BarcaError(
            f"{task.task_id} has {task_id}().path in a string, but does not run after that step. A string makes no "
            f"dependency: add `{task_id} >> {task.task_id}`, or give the path as a value of its own, as in env=."
        )
    return ArtifactPath(task.dag.get_task(task_id), key).resolve(context)
