"""`@barca_task`: what happens when a Dag is parsed."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, overload

from airflow.sdk.bases.decorator import _TaskDecorator
from airflow.sdk.definitions.xcom_arg import XComArg

from airflow_provider_barca.assets.watched import keep_events_through_pauses
from airflow_provider_barca.cache.options import Cache
from airflow_provider_barca.datasets.dataset import BarcaDataset
from airflow_provider_barca.datasets.inputs import is_input
from airflow_provider_barca.datasets.parts import options_of
from airflow_provider_barca.decorators.ancestors import note_starts_behind
from airflow_provider_barca.decorators.collector import add_collector
from airflow_provider_barca.decorators.operator import BarcaOperator
from airflow_provider_barca.decorators.paths import StepOutput
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.execution.options import StepOptions
from airflow_provider_barca.sinks.declaration import WithSinks
from airflow_provider_barca.utils.nesting import find
from airflow_provider_barca.xcom.outputs import expansion_by_reference

if TYPE_CHECKING:
    from airflow.sdk.bases.decorator import Task


@overload
def barca_task(python_callable: Callable[..., Any]) -> Task[..., Any]: ...


@overload
def barca_task(
    *,
    dataset: str | BarcaDataset | None = ...,
    serializer: str | None = ...,
    outputs: Sequence[str] = ...,
    partition_on: str | Sequence[str] | None = ...,
    emit: str = ...,
    cache: bool | Cache = ...,
    multiple_outputs: bool = ...,
    **kwargs: Any,
) -> Callable[[Callable[..., Any]], Task[..., Any]]: ...


def barca_task(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
    """
    A `@task` whose result is stored as an artifact, and whose parameters are read as their annotations ask.

    :param dataset: the name of the result's Dataset, by default `<dag_id>.<task_id>`.
    :param serializer: "parquet", "json", "pickle", "csv" or "arrow". By default the value picks.
    :param outputs: the keys of a dict result. Each is an artifact, with the Dataset `<name>.<key>`.
    :param partition_on: the dimensions that label the result. By default, those of the run that its inputs carry.
    :param emit: "always" emits an event for each artifact, "changed" only for new content, and "never" none.
    :param cache: True, or a `Cache`, skips the function when an earlier result has the same code and inputs.
    :param kwargs: whatever `@task` takes.
    """
    return step_decorator(BarcaOperator, python_callable, kwargs)


def step_decorator(kind: type[BarcaOperator], function: Callable[..., Any] | None, keywords: dict[str, Any]) -> Any:
    """Serves both `@name` and `@name(...)`."""
    keywords = {**keywords, "scope": _callers_local_names()}
    StepOptions.split(keywords)  # A bad option fails on the line that has it.
    multiple_outputs = bool(keywords.pop("multiple_outputs", False))

    def decorate(function: Callable[..., Any]) -> _Step:
        if not callable(function):
            raise BarcaError(f"{kind.custom_operator_name} takes keyword arguments only, not {function!r}.")
        options = dict(keywords)
        if isinstance(function, WithSinks):
            options["sinks"] = function.sinks
            function = function.inner
        return _Step(function, kind, multiple_outputs, options, decorator_name=kind.custom_operator_name[1:])

    return decorate if function is None else decorate(function)


class StepResult(StepOutput):
    """What calling a step gives while the Dag is parsed."""

    def __getitem__(self, item: str) -> StepOutput:
        operator = self.operator
        outputs = options_of(operator).outputs
        if outputs and item not in outputs:
            raise BarcaError(f"{operator.task_id} has no output {item!r}. It declares outputs={outputs}.")
        if not getattr(operator, "multiple_outputs", False):
            raise BarcaError(
                f"{operator.task_id}()[{item!r}] needs that key to be stored on its own. Declare it: "
                f"@barca_task(outputs=({item!r}, ...)). Or pass the whole result, and take the key in the next step."
            )
        return StepOutput(operator, item)


class _Step(_TaskDecorator[Any, Any, BarcaOperator]):
    """Assets are declared here rather than by the operator, because a mapped task has no operator yet."""

    def __call__(self, *args: Any, **kwargs: Any) -> XComArg:
        return _declare_assets(_TaskDecorator.__call__(self._for_airflow(), *args, **kwargs), [args, kwargs])

    def override(self, **kwargs: Any) -> Any:
        StepOptions.split(kwargs)  # A bad option fails on the line that has it.
        return _TaskDecorator.override(self, **kwargs)

    def _expand(self, expand_input: Any, *, strict: bool) -> XComArg:
        result = _TaskDecorator._expand(self._for_airflow(), expansion_by_reference(expand_input), strict=strict)
        return _declare_assets(result, [self.kwargs.get("op_kwargs"), expand_input.value])

    def _for_airflow(self) -> _Step:
        """A copy in which our options are one argument."""
        step = copy.copy(self)
        (options, keywords) = StepOptions.split(self.kwargs)
        step.multiple_outputs = bool(keywords.pop("multiple_outputs", self.multiple_outputs) or options.outputs)
        step.kwargs = {**keywords, "step_options": options}
        return step


def _declare_assets(result: Any, arguments: Any) -> StepResult:
    operator = result.operator
    if operator.get_dag() is None:
        raise BarcaError(f"The step {operator.task_id} is called outside a Dag. Call it in one, or call its .function.")
    keep_events_through_pauses(operator.get_dag())
    options = options_of(operator)
    names = options.datasets(operator.dag_id, operator.task_id).values() if options.emit != "never" else ()
    operator.outlets = _joined(operator.outlets, ours := [BarcaDataset(name) for name in names])
    operator.inlets = _joined(operator.inlets, [source.asset for source in find(arguments, is_input)])
    note_starts_behind(operator)
    if operator.is_mapped or operator.get_closest_mapped_task_group():
        add_collector(operator, ours)
    return StepResult(operator)


def _joined(given: Any, ours: list[Any]) -> list[Any]:
    joined = list(given) if isinstance(given, list | tuple) else [given] if given else []
    joined += [asset for index, asset in enumerate(ours) if asset not in [*joined, *ours[:index]]]
    return joined


def _callers_local_names() -> dict[str, Any]:
    frame = sys._getframe(3)  # This function, `step_decorator`, the decorator, and then its user.
    return {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
