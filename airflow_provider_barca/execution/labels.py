"""The label of a call's artifacts: their rank, what they were made from, and by which code."""

from __future__ import annotations

import inspect
from contextlib import suppress
from pathlib import Path
from typing import Any

from airflow_provider_barca.datasets.context import StepContext
from airflow_provider_barca.execution.arguments import Arguments
from airflow_provider_barca.execution.calls import Step
from airflow_provider_barca.store.artifact import Label
from airflow_provider_barca.store.names import short_hash
from airflow_provider_barca.store.partitions import Partition


def label_with(partition: Partition, step: Step, arguments: Arguments, run: StepContext) -> Label:
    provenance = arguments.provenance
    bundle = getattr(run.context["ti"], "bundle_instance", None)
    code = getattr(inspect.unwrap(getattr(step.function, "func", step.function)), "__code__", None)
    return Label(
        run.producer,
        partition=partition,
        rank=provenance.rank(partition),
        lineage=provenance.lineage(partition, names_dimensions=step.options.partition_on is not None),
        code_version="+".join(filter(None, [getattr(bundle, "version", None), code and _digest_of_file(code)])),
    )


def _digest_of_file(code: Any) -> str:
    """Hash the whole file, which has the step's helpers and constants too."""
    with suppress(OSError):
        return short_hash(Path(code.co_filename).read_bytes().hex(), str(code.co_firstlineno))
    return short_hash(code.co_code.hex())
