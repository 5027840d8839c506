"""What a step hands to its sinks: its outputs, and the names that their paths see."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from airflow_provider_barca.datasets.run import Run
from airflow_provider_barca.decorators.arguments import Arguments
from airflow_provider_barca.decorators.options import StepOptions
from airflow_provider_barca.sinks.export import export_all
from airflow_provider_barca.store.artifact import Artifact


def write_sinks(options: StepOptions, artifacts: Mapping[str | None, Artifact], arguments: Arguments, run: Run) -> None:
    if not (first := next(iter(artifacts.values()), None)):
        return
    partition = {name: first.partition[name] for name in options.partition_on or sorted(first.partition)}
    parameters = arguments.signature.parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    names = {**defaults, **run.context, **partition, **arguments.by_name(arguments.given)}
    labelled = {key: replace(each, partition=partition) for key, each in artifacts.items()}
    export_all(options.sinks, labelled, names, run)
