"""The operator behind `@barca_task`."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk.bases.decorator import DecoratedOperator
from airflow.sdk.definitions.xcom_arg import XComArg
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_provider_barca.compat.internals import expansion_of
from airflow_provider_barca.compat.xcom_backend import require_backend
from airflow_provider_barca.compat.xcom_rows import decode_row
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.inputs import Input, is_input
from airflow_provider_barca.datasets.parts import COLLECTOR_SUFFIX, PARTS_KEY, check_against_other_parts
from airflow_provider_barca.datasets.producer_runs import note_partition, note_run
from airflow_provider_barca.datasets.publication import Publication
from airflow_provider_barca.decorators.ancestors import Ancestors
from airflow_provider_barca.decorators.collector import collect_as_last_index, is_left_to_collect
from airflow_provider_barca.execution.annotations import Annotations
from airflow_provider_barca.execution.arguments import Arguments
from airflow_provider_barca.execution.dimensions import label_for
from airflow_provider_barca.execution.generators import frames_or_value
from airflow_provider_barca.execution.options import StepOptions
from airflow_provider_barca.execution.results import Artifacts, Results, return_value
from airflow_provider_barca.execution.splitting import Call, Resolved, split
from airflow_provider_barca.store.batch import artifacts_in
from airflow_provider_barca.store.partitions import Partition, agreed, partition_id
from airflow_provider_barca.store.preview import describe
from airflow_provider_barca.store.reading import is_unread
from airflow_provider_barca.utils.nesting import find, holds, substitute
from airflow_provider_barca.watchers.claims import admit
from airflow_provider_barca.xcom.backend import StoredItems
from airflow_provider_barca.xcom.outputs import MAPPED_OVER, is_task_output, resolve_by_reference
from airflow_provider_barca.xcom.tested import newest_rows

if TYPE_CHECKING:
    import jinja2
    from airflow.sdk import Context

log = logging.getLogger(__name__)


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
        ti = context["ti"]
        self._results = self._make_calls(context)
        self._publication = Publication(self, run, self.step_options.emit)
        # A part is published with the others, once they have all come.
        alone = [(each, key) for each in self._results for key, result in each.artifacts.items() if result.parts == 1]
        staged = self._publication.stage([each.artifacts[key] for each, key in alone])
        for (each, key), result in zip(alone, staged, strict=True):
            each.artifacts[key] = result
        for artifact in (stored := [artifact for each in self._results for artifact in each.artifacts.values()]):
            log.info("Stored %s", describe(artifact) if run.is_test else artifact)
        value = return_value(self._results, ti, has_keys=self.multiple_outputs)
        self.multiple_outputs = isinstance(value, dict)  # None is a result too, but it has no keys to push.
        pushed = artifacts_in(value.stored if isinstance(value, StoredItems) else value) if self.do_xcom_push else []
        if run.producer.map_index >= 0 and not run.is_test and not (stored and pushed == stored):
            ti.xcom_push(PARTS_KEY, {"map_index": run.producer.map_index, "artifacts": stored})
        return value

    def post_execute(self, context: Any, result: Any = None) -> None:
        """Airflow calls this after the user's own `post_execute`, which may yet reject the result."""
        run = self._run
        options = self.step_options
        for each in self._results if options.sinks else ():
            each.export()
        if (others := is_left_to_collect(self, run)) is not None:
            own = (artifact for each in self._results for artifact in each.artifacts.values())
            collect_as_last_index(others, own, self._publication, run)
        datasets = list(options.datasets(self.dag_id, self.task_id).values())
        self._publication.announce(datasets, looks_again=bool(options.sinks or self._post_execute_hook))

    def _make_calls(self, context: Context) -> list[Results]:
        ancestors = Ancestors.behind(self._upstream_tasks, self._run)
        made = []
        skips = []
        for call in self._calls:
            try:
                with call.run.as_current():
                    made.append(self._make_call(call, ancestors, context))
            except AirflowSkipException as skip:
                skips.append(skip)
        # A map index whose item is for none of its calls has nothing to do. A skip would spread to the other calls.
        if made or (not skips and self._run.producer.map_index >= 0):
            return made
        if self._run.producer.map_count > 1 and is_left_to_collect(self, self._run) is not None:
            raise AirflowFailException(
                "This index is skipped, which changes the step's result, and a skipped task cannot publish that. "
                f"Clear it together with {self.task_id}{COLLECTOR_SUFFIX}."
            )
        raise skips[0] if skips else AirflowSkipException("The steps before it made nothing for any of its partitions.")

    def _make_call(self, call: Call, ancestors: Ancestors, context: Context) -> Results:
        options = self.step_options
        if call.partition:
            log.info("Calling %s for %s.", self.task_id, partition_id(call.partition))
        self._current = call.run
        note_run(call.run)
        arguments = Arguments(self.python_callable, call, ancestors, options.partition_on)
        label = label_for(options.partition_on, self, arguments, call.run)
        check_against_other_parts(label, call.run)
        note_partition(call.run, label.partition)
        results = Results(self, call, label, arguments)
        if options.cache:
            from airflow_provider_barca.execution.caching import CachedStep  # Other steps need not load it.

            artifacts = CachedStep(self, options.cache, call.run, arguments, results).produce(context)
        else:
            artifacts = self.produce(context, arguments, results)
        results.artifacts = {key: call.run.store.compact(artifact) for key, artifact in artifacts.items()}
        return results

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
        context.pop(MAPPED_OVER, None)  # type: ignore[misc]
        return PythonOperator.execute(self, context)

    def execute_callable(self) -> Any:
        if inspect.isgeneratorfunction(self.python_callable):  # Airflow would drain it, and keep no frame.
            return frames_or_value(self.python_callable(*self.op_args, **self.op_kwargs), self._run.context)
        return super().execute_callable()

    def determine_kwargs(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        # An argument wins over the run's dimension of the same name. Airflow would call the pair a conflict.
        passed = list(inspect.signature(self.python_callable).parameters)[: len(self.op_args)]
        shadowed = self._current.partition.keys() & passed
        return super().determine_kwargs({key: value for key, value in context.items() if key not in shadowed})

    def render_template(
        self, content: Any, context: Context, jinja_env: jinja2.Environment | None = None, seen_oids: Any = None
    ) -> Any:
        if is_task_output(content):
            return resolve_by_reference(content, context)
        if isinstance(content, Input):
            return content.rendered(
                lambda values: self.render_template(values, context, jinja_env, seen_oids), self._run
            )
        return super().render_template(content, context, jinja_env, seen_oids)

    def _do_render_template_fields(
        self, parent: Any, template_fields: Iterable[str], context: Context, jinja_env: Any, seen_oids: set[int]
    ) -> None:
        # Mapped and plain tasks both pass through here, before any template or argument is looked at.
        if parent is not self:
            return super()._do_render_template_fields(parent, template_fields, context, jinja_env, seen_oids)
        require_backend(f"{self.custom_operator_name} {self.task_id}")
        self._run = run = StepContext(context)
        admit(run)
        self._blank_ordering_arguments()
        if run.is_test and not (run.events or isinstance(run.conf.get("partition"), Mapping)):
            run.partition = {**run.partition, **self._partition_of_test_inputs()}
        run.add_dimensions()
        given = [self.op_args, self.op_kwargs]
        self._upstream_tasks = [task for task, _ in XComArg.iter_xcom_references([given, expansion_of(run.task)])]
        if run.producer.map_index >= 0:  # Spares each index Airflow's check of its outlets. Few will emit an event.
            ours = self.step_options.datasets(self.dag_id, self.task_id).values()
            self.outlets = [outlet for outlet in self.outlets if getattr(outlet, "name", None) not in ours]
        args, kwargs = substitute(given, is_task_output, lambda each: Resolved(resolve_by_reference(each, context)))
        whole = Call(run, args, kwargs, list(context.get(MAPPED_OVER, {}).values()))  # type: ignore[attr-defined]

        def render(value: Any) -> Any:
            return self.render_template(value, context, jinja_env, seen_oids)

        if run.varied:
            self._calls = split(whole, self.python_callable, self.step_options, render)
        else:
            self._calls = [Call(run, render(args), render(kwargs), whole.mapped_over)]
        for call in self._calls[:1]:  # For Airflow to show.
            self.op_args = call.args
            self.op_kwargs = call.kwargs
        others = [name for name in template_fields if name not in ("op_args", "op_kwargs")]
        return super()._do_render_template_fields(parent, others, context, jinja_env, seen_oids)

    def _blank_ordering_arguments(self) -> None:
        """A task's output that is given to a parameter named `_like_this` only orders the tasks."""
        sources = self._run.expansion if isinstance(self._run.expansion, Mapping) else {}

        def passed(name: str, value: Any) -> Any:
            is_output = holds(value, is_task_output) or is_task_output(sources.get(name))
            return None if name.startswith("_") and is_output else value

        parameters = inspect.signature(self.python_callable).parameters.values()
        names = [each.name for each in parameters if each.kind <= inspect.Parameter.VAR_POSITIONAL]
        self.op_args = [passed(names[min(index, len(names) - 1)], value) for index, value in enumerate(self.op_args)]
        self.op_kwargs = {name: passed(name, value) for name, value in self.op_kwargs.items()}

    def _partition_of_test_inputs(self) -> Partition:
        run = self._run
        arguments = [self.op_args, self.op_kwargs]
        partitions = [source.test_partition(run) for source in find(arguments, is_input)]
        for upstream in self.upstream_task_ids:
            for pushed in newest_rows(self.dag_id, upstream, "return_value"):
                partitions += [item.partition for item in find(decode_row(pushed.row, lambda: run.store), is_unread)]
        return agreed(partitions)
