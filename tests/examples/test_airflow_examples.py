"""Airflow's own example Dags end as they do under the default backend."""

import importlib

import pytest
from airflow.sdk import DAG
from airflow.sdk.bases.xcom import BaseXCom
from airflow.sdk.definitions._internal.contextmanager import DagContext

from airflow_provider_barca.xcom.backend import BarcaXComBackend
from tests.local_airflow import day

EXAMPLES = [
    "example_xcom",
    "example_xcomargs",
    "tutorial_dag",
    "tutorial_taskflow_api",
    "example_dynamic_task_mapping",
    "example_dynamic_task_mapping_with_no_taskflow_operators",
    "example_task_group_decorator",
    "example_setup_teardown_taskflow",
    "example_branch_python_dop_operator_3",
    "example_nested_branch_dag",
    "example_task_loops",
]


def dags_of(name):
    module = f"airflow.example_dags.{name}"
    DagContext.current_autoregister_module_name = module
    try:
        imported = importlib.import_module(module)
        registered = {dag for dag, _ in DagContext.autoregistered_dags}
    finally:
        DagContext.current_autoregister_module_name = None
        DagContext.autoregistered_dags.clear()
    return sorted(registered | {dag for dag in vars(imported).values() if isinstance(dag, DAG)}, key=str)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_states_are_the_same_under_both_backends(local, monkeypatch, name):
    monkeypatch.setenv("AIRFLOW__BARCA__INLINE_MAX_BYTES", "10")  # Most values go to the store, and some do not.
    dags = dags_of(name)
    assert dags
    for dag in dags:
        dag.relative_fileloc, dag.start_date = f"{name}.py", None
        when = day(1).replace(year=2026)
        ours = local.run(dag, logical_date=when)
        with monkeypatch.context() as default:
            for hook in ("store_value", "load_value"):
                default.setattr(BarcaXComBackend, hook, vars(BaseXCom)[hook])
            theirs = local.run(dag, logical_date=when)

        assert ours.states == theirs.states
        assert "success" in ours.states.values() and not ours.errors
