"""What all barca sensors share: one check that serves the deferred, poke and reschedule modes."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator, PokeReturnValue
from airflow.sdk.exceptions import AirflowSensorTimeout, AirflowSkipException, TaskDeferralTimeout

from airflow_provider_barca.compat.sdk import Renderer, RendersWithHook
from airflow_provider_barca.compat.xcom_backend import require_backend
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.errors import BarcaError, NotReady, StoreUnavailableError
from airflow_provider_barca.listing.timing import seconds
from airflow_provider_barca.utils.option_types import A_PARTITION, check_type

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_barca.triggers.base import WaitTrigger

DEFAULT_TIMEOUT = timedelta(hours=12)
_GRACE_SECONDS = 10
"""The trigger fires at the deadline. If no triggerer is running, the scheduler wakes the sensor this much later."""

_RESCHEDULE_SECONDS = 15
"""Airflow fails a task that is scheduled again before its worker has wound up, which can take 5 s."""

_TEMPLATED = {
    "path": (str | os.PathLike, "a path"),
    "marker": (str | None, "a file's name"),
    "partition": (Mapping | str | None, A_PARTITION),  # A template may render to a dict.
    "conn_id": (str, "a connection's id"),
    "table": (str, "a table's name"),
    "dataset": (str, "a whole BarcaDataset or its name (select with partition=)"),
    "producer": (str | None, "'dag.task'"),
}


class BarcaSensor(RendersWithHook, BaseSensorOperator):
    """A subclass gives `check`, `describe` and `make_trigger`."""

    needs_backend = True
    """Whether only barca's XCom backend can carry the result."""

    def __init__(
        self,
        *,
        deferrable: bool = True,
        poke_interval: timedelta | float | None = None,
        timeout: timedelta | float | None = None,
        **kwargs: Any,
    ) -> None:
        check_type(bool, "True or False", deferrable=deferrable, soft_fail=kwargs.get("soft_fail", False))
        check_type(str, "'poke' or 'reschedule'", mode=kwargs.get("mode", "poke"))
        super().__init__(
            poke_interval=seconds("poke_interval", 60 if poke_interval is None else poke_interval, may_be_zero=True),
            timeout=seconds("timeout", DEFAULT_TIMEOUT if timeout is None else timeout, may_be_zero=True),
            **kwargs,
        )
        self.deferrable = deferrable
        self._has_own_interval = poke_interval is not None
        self._missing: str | None = None

    def check(self, context: Context, hint: Any = None) -> Any:
        """Give the sensor's result, or raise `NotReady` with what is missing. `hint` is what the trigger returned."""
        raise NotImplementedError

    def describe(self) -> str:
        """Name what is awaited, to follow the words "waiting for"."""
        raise NotImplementedError

    def make_trigger(self, **timing: Any) -> WaitTrigger:
        raise NotImplementedError

    def default_interval(self) -> float:
        return 60

    def describe_instead(self) -> str:
        """Say what was there instead, in a sentence for the timeout's message."""
        return ""

    def _check_templated(self) -> None:
        """Check the types of templated arguments, at parsing and again once they are rendered."""
        for name in self.template_fields:
            if name in _TEMPLATED:
                value = getattr(self, name, None)
                is_to_come = callable(value) or (hasattr(value, "resolve") and not isinstance(value, os.PathLike))
                if not is_to_come:
                    check_type(*_TEMPLATED[name], **{name: value})

    def render_fields(self, names: Sequence[str], context: Context, render: Renderer) -> None:
        if self.needs_backend:
            require_backend(f"{self.operator_name} {self.task_id}")
        StepContext(context).add_dimensions()  # So that `{{ ds }}` works in a run that a Dataset started.
        super().render_fields(names, context, render)
        self._check_templated()

    def execute(self, context: Context) -> Any:
        if not self.deferrable:
            return self._poke_until_done(context)
        return self._check_or_defer(context, deadline=time.time() + self.timeout)

    def poke(self, context: Context, hint: Any = None) -> PokeReturnValue:
        if not self._has_own_interval:
            self.poke_interval = max(self.default_interval(), _RESCHEDULE_SECONDS if self.reschedule else 0)
        try:
            return PokeReturnValue(is_done=True, xcom_value=self.check(context, hint))
        except (NotReady, StoreUnavailableError) as reason:
            missing = str(reason) or "it is not ready"
        if missing != self._missing:
            self._missing = missing
            self.log.info("Waiting for %s: %s", self.describe(), missing)
        return PokeReturnValue(is_done=False)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        # Past `BaseSensorOperator`, whose `soft_fail` would also skip on a trigger's crash.
        try:
            return super(BaseSensorOperator, self).resume_execution(next_method, next_kwargs, context)
        except TaskDeferralTimeout:
            return self._check_or_defer(context, deadline=0)

    def execute_complete(self, context: Context, deadline: float, event: dict[str, Any]) -> Any:
        self._missing = event.get("missing")
        if "error" in event:
            self._fail(BarcaError(event["error"]))
        return self._check_or_defer(context, 0 if event.get("timed_out") else deadline, event.get("hint"))

    def _check_or_defer(self, context: Context, deadline: float, hint: Any = None) -> Any:
        try:
            poked = self.poke(context, hint)
        except AirflowSkipException:
            raise
        except Exception as error:
            self._fail(error)
        else:
            if poked:
                return poked.xcom_value
        remaining = deadline - time.time()
        if remaining <= 0:
            raise self._timeout_error()
        trigger = self.make_trigger(deadline=deadline, poke_interval=self.poke_interval, missing=self._missing)
        return self.defer(
            trigger=trigger,
            method_name="execute_complete",
            kwargs={"deadline": deadline},
            timeout=timedelta(seconds=remaining + _GRACE_SECONDS),
        )

    def _fail(self, error: Exception) -> None:
        """Apply Airflow's `silent_fail` and `never_fail`, as its own loop does in the other modes."""
        if self.silent_fail:
            self._missing = str(error)
            self.log.error("The check failed, and will be made again: %s", error)
        elif self.never_fail:
            raise AirflowSkipException(f"Skipping, because never_fail is set: {error}") from error
        else:
            raise error

    def _poke_until_done(self, context: Context) -> Any:
        try:
            # Not `super()`, which for a `@barca_sensor` is the step, and does not wait.
            return BaseSensorOperator.execute(self, context)
        except (AirflowSensorTimeout, AirflowSkipException) as ending:
            if not str(ending).startswith("Sensor has timed out"):
                raise
        raise self._timeout_error()

    def _timeout_error(self) -> Exception:
        waited = timedelta(seconds=self.timeout) if self.timeout >= 120 else f"{self.timeout:g} s"
        message = f"Timed out after {waited} waiting for {self.describe()}: {str(self._missing).rstrip('.')}."
        ending = AirflowSkipException if self.soft_fail or self.never_fail else AirflowSensorTimeout
        return ending(f"{message} {self.describe_instead()}".rstrip())
