"""Each Dag ends with the same states and values under `run`'s scheduler as under Airflow's own."""

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, TriggerRule, task, task_group
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca import barca_task
from airflow_provider_barca.compat.in_memory.process import as_worker
from airflow_provider_barca.compat.in_memory.scheduler import create_run, run_to_end
from airflow_provider_barca.compat.in_memory.supervisor import Supervisor
from airflow_provider_barca.store.rank import now
from airflow_provider_barca.xcom import BarcaXComBackend

SEEN = []


@task
def end(how):
    if how == "skipped":
        raise AirflowSkipException
    if how == "failed":
        raise ValueError(how)
    return how


@task
def nothing():
    return []


@task
def note(value, ti=None):
    SEEN.append((ti.task_id, ti.map_index, str(value if isinstance(value, str | int | tuple) else list(value))))


def trigger_rules():
    ends = {how: end.override(task_id=how)(how) for how in ("success", "skipped", "failed")}
    ends["blocked"] = ends["failed"] >> EmptyOperator(task_id="blocked")
    # Airflow's verdict after both a skip and a failure depends on which comes first.
    for upstream in [*([how] for how in ends), ["success", "skipped"], ["success", "failed"]]:
        for rule in TriggerRule:
            after = EmptyOperator(task_id="-".join([rule.value, *upstream]), trigger_rule=rule)
            [ends[how] for how in upstream] >> after


def branches():
    left, right, far = (EmptyOperator(task_id=name) for name in ("left", "right", "far"))
    join = EmptyOperator(task_id="join", trigger_rule="none_failed_min_one_success")
    task.branch(task_id="pick")(lambda: "left")() >> [left, right] >> join
    right >> far
    for name, ignores in [("all", True), ("next", False)]:
        stop = task.short_circuit(task_id=f"stop_{name}", ignore_downstream_trigger_rules=ignores)(lambda: False)()
        stop >> EmptyOperator(task_id=f"a_{name}") >> EmptyOperator(task_id=f"b_{name}", trigger_rule="all_done")


def mapping():
    numbers = barca_task(task_id="numbers")(lambda: [1, 2, 3])()
    letters = task(task_id="letters")(lambda: ["a", "b"])()
    note.override(task_id="mapped").expand(value=numbers.map(lambda n: n * 2))
    note.override(task_id="zipped").expand(value=numbers.zip(letters))
    note.override(task_id="filled").expand(value=letters.zip(numbers, fillvalue=0))
    note.override(task_id="joined").expand(value=numbers.concat(letters))
    note.override(task_id="keywords").expand_kwargs([{"value": 1}, {"value": 2}])
    note.override(task_id="empty").expand(value=nothing())
    note(barca_task(task_id="product")(lambda n, letter: letter * n).expand(n=[1, 2], letter=letters))


def mapped_groups():
    @task_group
    def each(how):
        first = end(how)
        note(first)
        first >> EmptyOperator(task_id="rescue", trigger_rule="one_failed")
        first >> EmptyOperator(task_id="join", trigger_rule="none_failed_min_one_success")
        gate = task.short_circuit(task_id="gate")(lambda how: how == "failed")(how)
        gate >> EmptyOperator(task_id="near") >> EmptyOperator(task_id="far", trigger_rule="all_done")
        return first

    ends = each.expand(how=task(task_id="hows")(lambda: ["success", "skipped", "failed"])())
    note.override(task_id="gather", trigger_rule="all_done")(ends)
    each.override(group_id="none").expand(how=nothing())


def setups():
    for how in ("success", "skipped", "failed"):
        setup = end.override(task_id=f"setup_{how}")(how)
        work = end.override(task_id=f"work_{how}")("failed")
        last = EmptyOperator(task_id=f"last_{how}", trigger_rule="all_done")
        setup >> work >> last >> note.override(task_id=f"teardown_{how}")(how).as_teardown(setups=setup)


@pytest.mark.parametrize("build", [trigger_rules, branches, mapping, mapped_groups, setups])
def test_as_airflow_would(build, local):
    with DAG(f"in_memory_{build.__name__}", schedule=None) as dag:
        build()
    SEEN.clear()
    expected = local.run(dag).states
    seen = sorted(SEEN)

    SEEN.clear()
    with as_worker(supervisor := Supervisor(), BarcaXComBackend):
        run_to_end(supervisor, run := create_run(supervisor, dag, "manual", now()), {})
    states = {ti.task_id + f"[{ti.map_index}]" * (ti.map_index >= 0): ti.state for ti in run.instances}
    assert states == expected
    assert sorted(SEEN) == seen
