"""The stage that hands a result to the step's sinks."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from dataclasses import replace
from tempfile import mkdtemp

from airflow_provider_barca.execution.calls import Step
from airflow_provider_barca.execution.results import Result
from airflow_provider_barca.sinks.export import SCRATCH_EXPORTS, export_all

log = logging.getLogger(__name__)


def export_result(step: Step, result: Result) -> None:
    arguments = result.arguments
    own = next(iter(result.artifacts.values())).partition
    partition = {name: own[name] for name in step.options.partition_on or sorted(own)}  # The order of its folders.
    parameters = arguments.signature.parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    names = {**defaults, **result.context, **partition, **arguments.by_name(arguments.given)}
    labelled = {key: replace(each, partition=partition) for key, each in result.members.items()}
    with ExitStack() as afterwards:
        if result.call.run.is_test:
            scratch = mkdtemp(prefix="barca-sinks-")
            log.info("This is a test, so its sinks go to the scratch folder %s", scratch)
            afterwards.callback(SCRATCH_EXPORTS.reset, SCRATCH_EXPORTS.set(scratch))
        export_all(step.options.sinks, labelled, names, result.context["dag"].get_template_env(force_sandboxed=True))
