"""`@barca_sensor`: a step that is called again until it has something to return."""

from __future__ import annotations

import numbers
import time
from collections.abc import Callable, Mapping, Sized
from typing import TYPE_CHECKING, Any, overload

from airflow.sdk import PokeReturnValue
from airflow.sdk.exceptions import AirflowException

from airflow_provider_barca.compat.sdk import Task
from airflow_provider_barca.decorators.operator import BarcaOperator
from airflow_provider_barca.decorators.task import step_decorator
from airflow_provider_barca.errors import BarcaError, NotReady
from airflow_provider_barca.execution.calls import Call
from airflow_provider_barca.execution.results import Artifacts
from airflow_provider_barca.formats.detect import is_arrow_stream, table_type
from airflow_provider_barca.sensors.base import BarcaSensor
from airflow_provider_barca.triggers.pause import BarcaPauseTrigger

if TYPE_CHECKING:
    from airflow.sdk import Context

_EMPTY_TABLE = "it returned an empty table"


@overload
def barca_sensor(python_callable: Callable[..., Any]) -> Task[..., Any]: ...


@overload
def barca_sensor(**kwargs: Any) -> Callable[[Callable[..., Any]], Task[..., Any]]: ...


def barca_sensor(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
    """
    A `@barca_task` that waits. Its function is called on a worker each `poke_interval`, and holds no slot in between.

    The wait goes on while the function returns None, False, 0 or something empty, raises `NotReady("why")`, or cannot
    connect. Any other result is stored and emitted as a step's is.

    :param kwargs: the options of `@barca_task`, and `poke_interval`, `timeout`, `soft_fail`, `deferrable` and `mode`.
    """
    if kwargs.get("cache"):
        raise BarcaError("@barca_sensor takes no cache=: a cached answer would end each later wait at once.")
    return step_decorator(BarcaSensorOperator, python_callable, kwargs)


class BarcaSensorOperator(BarcaSensor, BarcaOperator):
    template_fields = BarcaOperator.template_fields
    custom_operator_name = "@barca_sensor"

    def check(self, context: Context, hint: None = None) -> Any:
        return BarcaOperator.execute(self, context)

    def describe(self) -> str:
        return self.task_id

    def make_trigger(self, **timing: Any) -> BarcaPauseTrigger:
        return BarcaPauseTrigger(**timing, until=time.time() + self.poke_interval)

    def invoke(self, call: Call, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
        self._is_lazy = False
        try:
            value = super().invoke(call, args, kwargs)
        except Exception as error:
            if not isinstance(error, NotReady | AirflowException) and (fault := _network_fault(error)):
                raise NotReady(f"it could not connect ({type(fault).__name__}: {fault})") from error
            raise
        if isinstance(value, PokeReturnValue):  # What a `@task.sensor` returns.
            if not value.is_done:
                raise NotReady("it is not done")
            return value.xcom_value
        self._is_lazy = bool((kind := table_type(value)) and kind.is_lazy) or is_arrow_stream(value)
        if reason := _why_not_a_result(value):
            raise NotReady(reason)
        return value

    def accept(self, artifacts: Artifacts) -> None:
        # A lazy table shows whether it has rows only once it is stored. Asking sooner would run its query twice.
        if self._is_lazy and (table := artifacts[None]).rows == 0:
            table.store.objects.delete([table.key])
            raise NotReady(_EMPTY_TABLE)


def _why_not_a_result(value: Any) -> str | None:
    if kind := table_type(value):
        return None if kind.is_lazy or len(value) else _EMPTY_TABLE
    if getattr(value, "ndim", None) == 0:
        value = value.item()  # A numpy scalar, such as a pandas `any()` or `sum()`.
    if value is None or (isinstance(value, numbers.Number) and not value):
        return f"it returned {value}"
    return f"it returned an empty {type(value).__name__}" if isinstance(value, Sized) and not len(value) else None


def _network_fault(error: BaseException | None) -> BaseException | None:
    """HTTP clients wrap a refused connection or a timeout in errors of their own."""
    seen = []
    while error and error not in seen and not isinstance(error, ConnectionError | TimeoutError):
        seen.append(error)
        is_disowned = error.__suppress_context__ and len(seen) == 1  # httpcore raises its own errors `from None`.
        error = error.__cause__ or (None if is_disowned else error.__context__)
    return None if error in seen else error
