"""The parts of Airflow's Dag-authoring SDK that barca builds on and `airflow.sdk` does not export."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
from airflow.sdk.bases.decorator import DecoratedOperator, Task, _TaskDecorator
from airflow.sdk.definitions._internal.expandinput import DictOfListsExpandInput, ListOfDictsExpandInput, MappedArgument
from airflow.sdk.definitions._internal.loop import is_loop_task_read_from_outside
from airflow.sdk.definitions.context import KNOWN_CONTEXT_KEYS
from airflow.sdk.definitions.xcom_arg import ConcatXComArg, MapXComArg, PlainXComArg, XComArg, ZipXComArg

if TYPE_CHECKING:
    from airflow.sdk import Context

__all__ = [
    "KNOWN_CONTEXT_KEYS",
    "ConcatXComArg",
    "DecoratedOperator",
    "DictOfListsExpandInput",
    "ListOfDictsExpandInput",
    "MapXComArg",
    "MappedArgument",
    "PlainXComArg",
    "Renderer",
    "RendersWithHook",
    "Task",
    "TaskDecorator",
    "ZipXComArg",
    "has_post_execute",
    "is_loop_task_read_from_outside",
    "list_behind",
    "with_expansion",
]


class Renderer(NamedTuple):
    fields: Callable[[Iterable[str]], None]
    """Renders the operator's fields of these names, in place."""
    value: Callable[[Any], Any]
    """It leaves alone the items that a mapped task has from another task, which are data."""


class RendersWithHook:
    """Lets an operator act before its templates are rendered. No public method runs for mapped and plain tasks both."""

    def render_fields(self, names: Sequence[str], context: Context, render: Renderer) -> None:
        render.fields(names)

    def _do_render_template_fields(
        self, parent: Any, template_fields: Iterable[str], context: Context, jinja_env: Any, seen_oids: set[int]
    ) -> None:
        inherited = super()._do_render_template_fields  # type: ignore[misc]
        given = {"context": context, "jinja_env": jinja_env, "seen_oids": seen_oids}
        if parent is self:
            render = Renderer(partial(inherited, parent, **given), partial(parent.render_template, **given))
            self.render_fields(list(template_fields), context, render)
        else:
            inherited(parent, template_fields, **given)


class TaskDecorator(_TaskDecorator[Any, Any, Any]):
    """What `@task` gives, with one method through which `.expand` and `.expand_kwargs` both pass."""

    def make_task(self, *args: Any, **kwargs: Any) -> XComArg:
        return _TaskDecorator.__call__(self, *args, **kwargs)

    def make_mapped_task(self, expansion: Any, *, strict: bool) -> XComArg:
        return _TaskDecorator._expand(self, expansion, strict=strict)

    def expand_over(self, expansion: Any, *, strict: bool) -> XComArg:
        return self.make_mapped_task(expansion, strict=strict)

    def _expand(self, expand_input: Any, *, strict: bool) -> XComArg:
        return self.expand_over(expand_input, strict=strict)


def has_post_execute(operator: Any) -> bool:
    """Whether the user gave the task a `post_execute=` function."""
    return operator._post_execute_hook is not None


def with_expansion(argument: MappedArgument, change: Callable[[Any], Any]) -> MappedArgument:
    """Change the expansion from which a mapped task group's argument takes its item."""
    return attrs.evolve(argument, input=change(argument._input))


def list_behind(argument: MappedArgument) -> tuple[str, Any] | None:
    """Give the name and the list that a task group's `.expand` has for this argument. `.expand_kwargs` has none."""
    lists = argument._input.value
    return (argument._key, lists[argument._key]) if isinstance(lists, dict) else None
