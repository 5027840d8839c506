"""The operator behind `@barca_task`. It joins Airflow's hooks to the stages in `execution/step.py`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.providers.standard.operators.python import PythonOperator

from airflow_provider_barca.compat.sdk import DecoratedOperator, Renderer, RendersWithHook, has_post_execute
from airflow_provider_barca.compat.xcom_backend import require_backend
from airflow_provider_barca.datasets.inputs import Input
from airflow_provider_barca.decorators.collector import collect_if_last
from airflow_provider_barca.decorators.graph import step_of
from airflow_provider_barca.decorators.inputs import calls_of
from airflow_provider_barca.decorators.lifecycle import emit_events, hook_endings, step_context
from airflow_provider_barca.decorators.returning import return_value
from airflow_provider_barca.execution.calls import Call
from airflow_provider_barca.execution.generators import frames_or_value
from airflow_provider_barca.execution.options import StepOptions
from airflow_provider_barca.execution.results import Artifacts
from airflow_provider_barca.execution.step import announce, export, run_step
from airflow_provider_barca.xcom.outputs import MAPPED_OVER, is_task_output, resolve_by_reference

if TYPE_CHECKING:
    import jinja2
    from airflow.sdk import Context


class BarcaOperator(RendersWithHook, DecoratedOperator, PythonOperator):
    template_fields: Sequence[str] = PythonOperator.template_fields
    template_fields_renderers = PythonOperator.template_fields_renderers
    custom_operator_name = "@barca_task"
    ui_color = "#dcebf5"

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any],
        op_kwargs: Mapping[str, Any],
        step_options: StepOptions,
        **kwargs: Any,
    ) -> None:
        call = {"python_callable": python_callable, "op_args": op_args, "op_kwargs": op_kwargs}
        kwargs.setdefault("show_return_value_in_logs", False)
        super().__init__(kwargs_to_upstream=call, **call, **kwargs)  # type: ignore[arg-type]
        self.step_options = step_options

    def render_fields(self, names: Sequence[str], context: Context, render: Renderer) -> None:
        require_backend(f"{self.custom_operator_name} {self.task_id}")
        self._run = run = step_context(context)
        self._step = step_of(run.task, self)
        if run.producer.map_index >= 0:  # Spares each index Airflow's check of its outlets. Few will emit an event.
            ours = self._step.datasets.values()
            self.outlets = [outlet for outlet in self.outlets if getattr(outlet, "name", None) not in ours]
        written = Call(run, self.op_args, self.op_kwargs, self.templates_dict)
        self._calls = calls_of(self._step, written, render.value)
        for call in self._calls[:1]:
            self._show(call)
        render.fields(name for name in names if name not in PythonOperator.template_fields)

    def execute(self, context: Context) -> Any:
        hook_endings(self, self._run)
        self._attempt = run_step(self._step, self._run, self._calls, self)
        value = return_value(self._attempt)
        self.multiple_outputs = isinstance(value, dict)  # None is a result too, but it has no keys to push.
        return value

    def post_execute(self, context: Any, result: Any = None) -> None:
        """Airflow calls this after the user's own `post_execute`, which may yet reject the result."""
        export(self._attempt)
        if self._run.producer.map_index >= 0:
            collect_if_last(self._attempt)
        was_held = bool(self.step_options.sinks) or has_post_execute(self)
        emit_events(self, context, announce(self._attempt, was_held=was_held))

    def invoke(self, call: Call, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
        """Call the function as `@task` would."""
        context: Any = call.run.context
        context.pop(MAPPED_OVER, None)
        self._current = call
        self.op_args = args
        self.op_kwargs = kwargs
        self.templates_dict = call.templates_dict
        try:
            return PythonOperator.execute(self, context)
        finally:
            self._show(call)

    def accept(self, artifacts: Artifacts) -> None:
        """Take any result. A sensor does not."""

    def execute_callable(self) -> Any:
        if inspect.isgeneratorfunction(self.python_callable):  # Airflow would drain it, and keep no frame.
            return frames_or_value(self.python_callable(*self.op_args, **self.op_kwargs), self._run.context)
        return super().execute_callable()

    def determine_kwargs(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        # An argument wins over the run's dimension of the same name. Airflow would call the pair a conflict.
        passed = list(inspect.signature(self.python_callable).parameters)[: len(self.op_args)]
        shadowed = self._current.run.partition.keys() & passed
        return super().determine_kwargs({key: value for key, value in context.items() if key not in shadowed})

    def render_template(
        self, content: Any, context: Context, jinja_env: jinja2.Environment | None = None, seen_oids: Any = None
    ) -> Any:
        if is_task_output(content):
            return resolve_by_reference(content, context)
        if isinstance(content, Input):
            return content.rendered(partial(self.render_template, context=context, jinja_env=jinja_env), self._run)
        return super().render_template(content, context, jinja_env, seen_oids)

    def _show(self, call: Call) -> None:
        """Airflow saves these fields in its database, so they hold references and no data."""
        self.op_args = call.args
        self.op_kwargs = call.kwargs
        self.templates_dict = call.templates_dict
