"""
The parts of a mapped step become whole results, each with one event.

A task that follows the step does that. It is a teardown, so it has no say in the run's state. Where an index is cleared
without it, the last index to finish does its work.
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, TriggerRule
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_provider_barca.compat.internals import index_states
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.parts import (
    COLLECTOR_SUFFIX,
    ENDED_WELL,
    FAILED,
    Made,
    made_by_indexes,
    options_of,
    parts_row,
    whole_of,
)
from airflow_provider_barca.datasets.publication import Publication
from airflow_provider_barca.decorators.graph import step_of
from airflow_provider_barca.decorators.lifecycle import emit_events, hook_endings, step_context
from airflow_provider_barca.decorators.mapped_results import made_by, wholes_of
from airflow_provider_barca.execution.step import Attempt
from airflow_provider_barca.sinks.export import empty_exports
from airflow_provider_barca.storage.locks import lock
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.batch import Batch
from airflow_provider_barca.store.integrity import check_size
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.partitions import PERIODS

if TYPE_CHECKING:
    from airflow.sdk import Context

_WHERE_IT_RUNS = ("owner", "queue", "executor", "executor_config", "run_as_user", "start_date", "end_date")
_WHATEVER_THE_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(["pre_execute", "post_execute", "map_index_template"]),
    **dict.fromkeys(["on_execute_callback", "on_success_callback", "on_skipped_callback"]),
    **dict.fromkeys(["depends_on_past", "wait_for_downstream", "multiple_outputs"], False),
    "trigger_rule": "all_success",
    "do_xcom_push": True,
}


class BarcaCollector(BaseOperator):
    custom_operator_name = "barca collect"
    ui_color = "#eef5fa"

    def execute(self, context: Context) -> Any:
        run = step_context(context)
        step = context["dag"].get_task(self.task_id.removesuffix(COLLECTOR_SUFFIX))
        if run.is_test:
            raise AirflowSkipException(f"A tested index of {step.task_id} is a result by itself.")
        run.add_dimensions()
        hook_endings(self, run)
        made = made_by(step, run)
        publication = Publication(run, options_of(step).emit)
        results = _collect(step, made, publication, run)
        if not results and FAILED & set(made.states.values()):
            # It fails, so that clearing what failed clears it too. The step has already raised the alarm.
            self.on_failure_callback = []
            self.email_on_failure = False
            raise AirflowFailException(f"{step.task_id} has failed, so it has no whole result.")
        if not results and "success" not in made.states.values():
            raise AirflowSkipException(f"{step.task_id} was skipped, so it has no result.")
        emit_events(self, context, publication.announce(list(step_of(step).datasets.values())))
        return Batch(results)


def add_collector(step: Any, outlets: list[Any]) -> None:
    """At the Dag's root, because inside a mapped task group it would be mapped too."""
    dag = step.get_dag()
    collector = BarcaCollector(
        task_id=step.task_id + COLLECTOR_SUFFIX,
        dag=dag,
        task_group=dag.task_group,
        doc_md=f"Publishes the results of `{step.task_id}` once they have all their parts.",
        **{name: getattr(step, name) for name in _WHERE_IT_RUNS},
        **_WHATEVER_THE_DEFAULTS,
        outlets=outlets,
        inlets=[],
    )
    step >> collector.as_teardown()
    # If the indexes can have different partitions, one that fails must hold back only its own.
    if set(options_of(step).partition_on or ()) <= set(PERIODS):
        collector.trigger_rule = TriggerRule.NONE_FAILED


def collect_if_last(attempt: Attempt) -> None:
    """For a map index that is about to succeed: do the collector's work, if that will not follow."""
    run = attempt.run
    if (others := _states_if_last(run)) is not None:
        own = parts_row(run.producer, attempt.artifacts, [partition for partition, _ in attempt.skips])
        made = made_by_indexes(run.task, others | {run.producer.map_index: "success"}, run, own)
        _collect(run.task, made, attempt.publication, run)


def refuse_late_skip(run: StepContext) -> None:
    if run.producer.map_count > 1 and _states_if_last(run) is not None:
        raise AirflowFailException(
            "This index is skipped, which changes the step's result, and a skipped task cannot publish that. "
            f"Clear it together with {run.producer.task_id}{COLLECTOR_SUFFIX}."
        )


def _collect(step: Any, made: Made, publication: Publication, run: StepContext) -> list[Artifact]:
    """Stage the results that the step's indexes make together."""
    wholes = [each for each in wholes_of(step, made, run, is_publishing=True) if not each.is_published]
    for part in (part for whole in wholes for part in whole.parts) if run.producer.clears else ():
        check_size(part)  # `gc` may have removed the parts from before the clear.
    results = publication.stage([whole_of(label, parts, run.store) for label, parts in wholes])
    sinks = options_of(step).sinks
    outputs = {dataset: output for output, dataset in step_of(step).datasets.items()}
    for result in (result for result in results if sinks and not result.read_parts()):
        names = {**run.context, **result.partition, "output": outputs[result.dataset or ""]}
        empty_exports(sinks, result, names, step.dag.get_template_env(force_sandboxed=True))
    return results


def _states_if_last(run: StepContext) -> dict[int, str | None] | None:
    """
    Give the states of the other indexes, if this is the last to end and the collector has already run.

    Such indexes end one at a time, or two that finish together would each see the other running.
    """
    ours = run.producer
    if run.is_test or not (ours.clears or run.context["ti"].try_number > 1):
        return None
    if not any(index_states(ours.dag_id, ours.run_id, ours.task_id + COLLECTOR_SUFFIX).values()):
        return None
    (held := ExitStack()).enter_context(lock(run.store.objects, f"{run.pins.folder}locks/{slug(ours.task_id)}/"))
    for ending in run.endings:
        ending.callback(held.close)
    others = index_states(ours.dag_id, ours.run_id, ours.task_id)
    others.pop(ours.map_index, None)
    return others if set(others.values()) <= ENDED_WELL | FAILED else None
