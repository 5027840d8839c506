"""The operator behind `@barca_task`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk.bases.decorator import DecoratedOperator
from airflow.sdk.definitions._internal.expandinput import MappedArgument
from airflow.sdk.definitions.xcom_arg import XComArg

from airflow_provider_barca.datasets.inputs import Input
from airflow_provider_barca.datasets.makers import note_partition, note_run
from airflow_provider_barca.datasets.run import Run, agreed
from airflow_provider_barca.decorators.annotations import Annotations
from airflow_provider_barca.decorators.arguments import Arguments, is_input
from airflow_provider_barca.decorators.labels import label_for
from airflow_provider_barca.decorators.options import StepOptions
from airflow_provider_barca.decorators.results import Artifacts, Results
from airflow_provider_barca.decorators.upstream import resolve_by_reference
from airflow_provider_barca.nesting import find, holds
from airflow_provider_barca.reading import is_unread
from airflow_provider_barca.rows import decode_row
from airflow_provider_barca.settings import require_backend
from airflow_provider_barca.store.partitions import Partition
from airflow_provider_barca.tested import newest_rows
from airflow_provider_barca.watchers.claims import admit

if TYPE_CHECKING:
    import jinja2
    from airflow.sdk import Context


class BarcaOperator(DecoratedOperator, PythonOperator):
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

    def execute(self, context: Context) -> Any:
        run = self._run
        admit(run)
        note_run(run)
        arguments = Arguments(self.python_callable, self.op_args, self.op_kwargs, run)
        label = label_for(self.step_options.partition_on, arguments, run)
        note_partition(run, label.partition)
        results = Results(self, run, label, arguments)
        if cache := self.step_options.cache:
            from airflow_provider_barca.decorators.caching import CachedStep  # Other steps need not load it.

            artifacts = CachedStep(self, cache, run, arguments, results).produce(context)
        else:
            artifacts = self.produce(context, arguments, results)
        return results.announce(artifacts)

    def produce(self, context: Context, arguments: Arguments, results: Results) -> Artifacts:
        """Read the inputs, call the function and store what it returns."""
        unread = self.op_args, self.op_kwargs
        try:
            with arguments.read(Annotations(self.python_callable, self.step_options.scope)) as values:
                self.op_args, self.op_kwargs = values
                return results.store(self.call(context))
        finally:
            self.op_args, self.op_kwargs = unread

    def call(self, context: Context) -> Any:
        return PythonOperator.execute(self, context)

    def determine_kwargs(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        # An argument wins over the run's dimension of the same name. Airflow would call the pair a conflict.
        passed = list(inspect.signature(self.python_callable).parameters)[: len(self.op_args)]
        shadowed = self._run.partition.keys() & passed
        return super().determine_kwargs({key: value for key, value in context.items() if key not in shadowed})

    def render_template(
        self, content: Any, context: Context, jinja_env: jinja2.Environment | None = None, seen_oids: Any = None
    ) -> Any:
        if _is_task_output(content):
            return resolve_by_reference(content, context)
        if isinstance(content, Input):
            return content.rendered(lambda templates: self.render_template(templates, context, jinja_env, seen_oids))
        return super().render_template(content, context, jinja_env, seen_oids)

    def _do_render_template_fields(
        self, parent: Any, template_fields: Iterable[str], context: Context, jinja_env: Any, seen_oids: set[int]
    ) -> None:
        # Mapped and plain tasks both pass through here, before any template or argument is looked at.
        if parent is self:
            require_backend(f"{self.custom_operator_name} {self.task_id}")
            self._run = Run(context)
            self._blank_ordering_arguments()
            if self._run.is_test and not (self._run.events or "partition" in self._run.conf):
                self._run.partition = {**self._run.partition, **self._partition_of_test_inputs()}
            self._run.add_dimensions()
        super()._do_render_template_fields(parent, template_fields, context, jinja_env, seen_oids)

    def _blank_ordering_arguments(self) -> None:
        """A task's output that is given to a parameter named `_like_this` only orders the tasks."""
        sources = self._run.expansion if isinstance(self._run.expansion, Mapping) else {}

        def passed(name: str, value: Any) -> Any:
            is_output = holds(value, _is_task_output) or _is_task_output(sources.get(name))
            return None if name.startswith("_") and is_output else value

        parameters = inspect.signature(self.python_callable).parameters.values()
        names = [each.name for each in parameters if each.kind <= inspect.Parameter.VAR_POSITIONAL]
        self.op_args = [passed(names[min(index, len(names) - 1)], value) for index, value in enumerate(self.op_args)]
        self.op_kwargs = {name: passed(name, value) for name, value in self.op_kwargs.items()}

    def _partition_of_test_inputs(self) -> Partition:
        run, arguments = self._run, [self.op_args, self.op_kwargs]
        partitions = [source.test_partition(run) for source in find(arguments, is_input)]
        for upstream in self.upstream_task_ids:
            for pushed in newest_rows(self.dag_id, upstream, "return_value"):
                partitions += [item.partition for item in find(decode_row(pushed.row, lambda: run.store), is_unread)]
        return agreed(partitions)


def _is_task_output(value: Any) -> bool:
    return isinstance(value, XComArg | MappedArgument)
