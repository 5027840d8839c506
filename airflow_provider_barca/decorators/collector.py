"""
The parts of a mapped step become whole results, each with one event.

A task that follows the step does that. It is a teardown, so it has no say in the run's state. Where an index is cleared
without it, the last index to finish does its work.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, TriggerRule
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_provider_barca.compat.internals import index_states
from airflow_provider_barca.compat.xcom_rows import row_of
from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.datasets.parts import (
    COLLECTOR_SUFFIX,
    ENDED_WELL,
    FAILED,
    label_of_all,
    made_by_indexes,
    options_of,
    whole_groups,
)
from airflow_provider_barca.datasets.publication import ENDINGS, Publication
from airflow_provider_barca.decorators.empty_results import labels_of_empty_mappings, labels_of_vanished
from airflow_provider_barca.sinks.export import empty_exports
from airflow_provider_barca.storage.locks import lock
from airflow_provider_barca.store.artifact import Artifact, Label, as_whole
from airflow_provider_barca.store.batch import Batch
from airflow_provider_barca.store.integrity import check_size
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.partitions import PERIODS
from airflow_provider_barca.store.reading import is_none
from airflow_provider_barca.watchers.claims import admit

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
        run = StepContext(context)
        step = context["dag"].get_task(self.task_id.removesuffix(COLLECTOR_SUFFIX))
        if run.is_test:
            raise AirflowSkipException(f"A tested index of {step.task_id} is a result by itself.")
        admit(run)
        run.add_dimensions()
        states = index_states(step.dag_id, run.producer.run_id, step.task_id)
        publication = Publication(self, run, options_of(step).emit)
        results = collect(step, states, made_by_indexes(step, states, run), publication, run)
        if not results and FAILED & set(states.values()):
            # It fails, so that clearing what failed clears it too. The step has already raised the alarm.
            self.on_failure_callback = []
            self.email_on_failure = False
            raise AirflowFailException(f"{step.task_id} has failed, so it has no whole result.")
        if not results and "success" not in states.values():
            raise AirflowSkipException(f"{step.task_id} was skipped, so it has no result.")
        publication.announce(list(options_of(step).datasets(step.dag_id, step.task_id).values()))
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


def collect(
    step: Any, states: dict[int, str | None], artifacts: list[Artifact], publication: Publication, run: StepContext
) -> list[Artifact]:
    """Stage the results that the step's indexes make together."""
    groups = whole_groups(artifacts, states)
    made = [label_of_all(parts, run.producer, run.store) for parts in groups]
    results = [_whole(label, parts, run) for label, parts in zip(made, groups, strict=True) if parts[0].parts > 1]
    if set(states.values()) <= ENDED_WELL:
        empty = labels_of_empty_mappings(step, states, run)
        results += [_whole(label, [], run) for label in labels_of_vanished(step, made, empty, run)]
    results = publication.stage(results)
    options = options_of(step)
    outputs = {dataset: output for output, dataset in options.datasets(step.dag_id, step.task_id).items()}
    for result in (result for result in results if options.sinks and not result.read_parts()):
        names = {**run.context, **result.partition, "output": outputs[result.dataset]}
        empty_exports(options.sinks, result, names, step.dag.get_template_env(force_sandboxed=True))
    return results


def is_left_to_collect(operator: Any, run: StepContext) -> dict[int, str | None] | None:
    """
    For a map index that is about to end: the states of the others, if it is the last and the collector will not follow.

    Such indexes end one at a time, or two that finish together would each see the other running.
    """
    ours = run.producer
    if run.is_test or ours.map_index < 0 or not (ours.clears or run.context["ti"].try_number > 1):
        return None
    if not any(index_states(ours.dag_id, ours.run_id, ours.task_id + COLLECTOR_SUFFIX).values()):
        return None
    (held := ExitStack()).enter_context(lock(run.store.objects, f"{run.pins.folder}locks/{slug(ours.task_id)}/"))
    for ending in ENDINGS:
        setattr(operator, ending, [lambda _: held.close(), *getattr(operator, ending)])
    others = index_states(ours.dag_id, ours.run_id, ours.task_id)
    others.pop(ours.map_index, None)
    return others if set(others.values()) <= ENDED_WELL | FAILED else None


def collect_as_last_index(
    others: dict[int, str | None], own: Iterable[Artifact], publication: Publication, run: StepContext
) -> None:
    artifacts = sorted([*made_by_indexes(run.task, others, run), *own], key=lambda each: each.producer.map_index)
    collect(run.task, others | {run.producer.map_index: "success"}, artifacts, publication, run)


def _whole(label: Label, parts: Sequence[Artifact], run: StepContext) -> Artifact:
    for part in parts if run.producer.clears else ():
        check_size(part)  # `gc` may have removed the parts from before the clear.
    present = [replace(part, small_json=None) for part in parts if not is_none(part)]
    return as_whole(run.store.save_row(row_of(Batch(present), lambda part: part), label), present)
