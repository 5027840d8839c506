"""A step's way through its stages."""

import sys
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
from airflow.sdk import DAG

import airflow_provider_barca
from airflow_provider_barca import barca_task
from airflow_provider_barca.testing import run

ROOT = f"{Path(airflow_provider_barca.__file__).parent}/"
OF_FEATURES = {
    "partition_on": ("execution/dimensions", "execution/splitting", "execution/narrowing", "catalog/index.py:folders"),
    "cache": ("cache/", "execution/caching"),
    "drops": ("watchers/", "assets/file_drop", "ingest/", "listing/"),
    "mapping": ("decorators/collector", "decorators/sharing", "decorators/empty_mappings", "datasets/vanishing"),
    "sinks": ("sinks/", "execution/exports"),
}


@contextmanager
def calls_made():
    """List the package's functions that are entered in the block, in order, as `path:name`."""
    seen = []

    def note(frame, event, _):
        code = frame.f_code
        if event == "call" and code.co_filename.startswith(ROOT):
            seen.append(f"{code.co_filename.removeprefix(ROOT)}:{code.co_name}")

    sys.setprofile(note)
    try:
        yield seen
    finally:
        sys.setprofile(None)


def entered_by_a_chain(**options):
    def made():
        return pl.DataFrame({"n": [1, 2]})

    def summed(table: pl.DataFrame):
        return table["n"].sum()

    with DAG("chain", schedule=None) as dag:
        barca_task(summed)(barca_task(made, **options)())
    run(dag, partition={"ds": "2024-01-01"})  # Importing a module is not passing through it.
    with calls_made() as seen:
        result = run(dag, partition={"ds": "2024-01-01"})
    assert result["summed"].load() == 3
    return seen


def features_in(seen):
    return {feature for feature, places in OF_FEATURES.items() if any(call.startswith(places) for call in seen)}


@pytest.mark.parametrize("options", [{}, {"partition_on": "ds"}, {"cache": True}], ids=str)
def test_a_step_enters_the_code_of_only_the_features_that_it_uses(options):
    assert features_in(entered_by_a_chain(**options)) == set(options)


def test_the_stages_come_in_order():
    stages = {
        "execution/step.py:resolve_inputs": "resolve inputs",
        "execution/arguments.py:read": "read",
        "decorators/operator.py:invoke": "call",
        "execution/results.py:store": "store",
        "execution/step.py:check": "check",
        "execution/step.py:export": "export",
        "execution/step.py:announce": "announce",
    }
    assert list(dict.fromkeys(stages[call] for call in entered_by_a_chain() if call in stages)) == [*stages.values()]
