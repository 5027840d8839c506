"""A mapped step's whole result, in chains, task groups and loops, and for readers in its own run."""

import os
import time

import polars as pl
import pytest
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.sdk import TaskGroup, task, task_group

from airflow_provider_barca import Artifact, BarcaDataset, barca_task, get
from airflow_provider_barca.datasets.lookup import find_results
from tests.cli.running import in_a_pipe
from tests.gc.past import set_state
from tests.local_airflow import day
from tests.reruns.feeding import FIRST, add, double, from_conf, odd, parts

pytestmark = pytest.mark.in_memory


@pytest.mark.parametrize(
    ("partition_on", "items"),
    [
        pytest.param("ds", [3, 4], id="parts"),
        pytest.param(("ds", "n"), [1, 2, 3], id="a partition is new"),
        pytest.param(("ds", "n"), [1], id="a partition has vanished"),
        pytest.param("ds", [], id="an empty list"),
    ],
)
def test_a_dataset_yields_what_a_mapped_step_made_even_before_it_is_collected(local, partition_on, items):
    with local.dag() as dag:
        doubled = barca_task(double, partition_on=partition_on).expand(n=barca_task(from_conf)())

        @barca_task(trigger_rule="none_failed")
        def total(given: list[int]):
            return sum(given)

        # A scheduler starts the two together, so either may be first.
        reader = total(BarcaDataset(f"{dag.dag_id}.double").partition(ds=FIRST))
        doubled >> reader
        if "double__collect" not in reader.operator.upstream_task_ids:
            reader >> dag.get_task("double__collect")
    for its_items in ([1, 2], items):
        local.run(dag, conf={"partition": {"ds": FIRST}, "barca_items": its_items}).succeeded()
    assert get(f"{dag.dag_id}.total") == 2 * sum(items)


def test_a_chain_of_mappings_over_nothing_is_empty_throughout(local):
    with local.dag() as dag:
        barca_task(double, task_id="again").expand(n=barca_task(double).expand(n=barca_task(from_conf)()))
    local.run(dag, conf={"barca_items": [1, 2]}).succeeded()
    events = local.run(dag, conf={"barca_items": []}).succeeded().events
    assert (parts(dag, "double"), parts(dag, "again")) == ({None: []}, {None: []})
    assert sorted(event["asset"].partition(".")[2] for event in events) == ["again", "double", "from_conf"]


@pytest.mark.parametrize("partition_on", ["ds", ("ds", "n")], ids=str)
def test_indexes_over_two_mapped_steps_joined_by_concat_all_count(local, partition_on):
    with local.dag() as dag:
        step = barca_task(double, partition_on=partition_on)
        both = step.expand(n=[1]).concat(step.override(task_id="other").expand(n=[1, 20]))
        barca_task(task_id="each", partition_on=partition_on)(lambda item: item).expand(item=both)
    local.run(dag, logical_date=day(1)).succeeded()
    assert sorted(get(f"{dag.dag_id}.each", list[int])) == [2, 2, 40]


@pytest.mark.parametrize("items", [[2], [2, 4]], ids=str)
def test_an_index_that_returns_none_is_no_part_even_if_it_is_the_only_one(local, items):
    with local.dag() as dag:
        barca_task(odd).expand(n=items)
    local.run(dag).succeeded()
    assert get(f"{dag.dag_id}.odd", list[Artifact]) == []


def test_in_a_mapped_task_group_a_failed_index_holds_back_only_its_own_partition(local):
    with local.dag() as dag:

        @task_group
        def group(n):
            barca_task(task_id="inverse", partition_on="n")(lambda n: 1 / n)(n)

        group.expand(n=[0, 1, 2])
    outcome = local.run(dag)
    assert sorted(event["extra"]["partition"]["n"] for event in outcome.events) == [1, 2]


@pytest.mark.parametrize("is_last", [False, True], ids=["then added up", "last in the loop"])
@pytest.mark.database
def test_a_mapped_step_in_a_loop_makes_a_result_of_its_last_pass(local, is_last):
    with local.dag() as dag:

        @task_group
        def passes():
            scaled = barca_task(task_id="scale")(lambda n, *, loop: n * 10**loop.index).expand(n=[1, 2])
            if not is_last:
                barca_task(add)(scaled)

        passes.loop(max_iterations=2)
    local.run(dag).succeeded()
    assert get(f"{dag.dag_id}.passes.scale") == [100, 200]


@pytest.mark.database
def test_a_mapping_in_a_loop_whose_last_pass_has_no_items_is_empty(local):
    with local.dag() as dag:

        @task_group
        def passes():
            left = barca_task(task_id="left")(lambda *, loop: [1, 2] if loop.index == 1 else [])()
            barca_task(add, trigger_rule="none_failed")(barca_task(double).expand(n=left))

        passes.loop(max_iterations=2)
    local.run(dag).succeeded()
    assert (get(f"{dag.dag_id}.passes.double"), get(f"{dag.dag_id}.passes.add")) == ([], 0)


@pytest.mark.database
def test_an_item_that_an_earlier_pass_of_a_loop_dropped_counts_in_the_last(local):
    with local.dag() as dag:

        @task_group
        def passes():
            barca_task(task_id="found")(lambda n, *, loop: n if n <= loop.index else None).expand(n=[1, 2])

        passes.loop(max_iterations=2)
    local.run(dag).succeeded()
    assert get(f"{dag.dag_id}.passes.found", list[int]) == [1, 2]


@pytest.mark.database
def test_each_pass_of_a_loop_that_has_a_partition_of_its_own_makes_its_result(local):
    with local.dag() as dag:

        @task_group
        def passes():
            page = barca_task(task_id="page")(lambda *, loop: loop.index)()
            fetch = barca_task(task_id="fetch", partition_on="page")(lambda page, n: page * n)
            fetch.partial(page=page).expand(n=[10, 20])

        passes.loop(max_iterations=2)
    local.run(dag).succeeded()
    assert parts(dag, "passes.fetch", "page") == {1: [10, 20], 2: [20, 40]}


@pytest.mark.database
def test_a_step_after_a_loop_reads_the_dataset_of_its_last_pass(local):
    with local.dag() as dag:

        @task_group
        def passes():
            barca_task(task_id="scale")(lambda n, *, loop: n * 10**loop.index).expand(n=[1, 2])

        passes.loop(max_iterations=2) >> barca_task(add)(BarcaDataset(f"{dag.dag_id}.passes.scale"))
    local.run(dag).succeeded()
    assert get(f"{dag.dag_id}.add") == 300


@pytest.mark.database
def test_gc_keeps_the_parts_schema_and_inputs_that_a_cache_hit_has_from_an_older_run(local, tmp_path):
    with local.dag() as dag:

        @barca_task(cache=True)
        def wide(n):
            return pl.DataFrame({f"column_{number}": [n] for number in range(400)})

        wide.expand(n=barca_task(double).expand(n=[1, 2]))
    for _ in range(2):
        local.run(dag).succeeded()
    for path in (tmp_path / "store").rglob("*"):
        os.utime(path, (time.time() - 2 * 86400,) * 2)
    set_state(TaskInstance, "failed", state="running")  # Other tests leave these, and gc spares what they may read.
    for state in ("queued", "running"):
        set_state(DagRun, "failed", state=state)
    in_a_pipe("gc", "--older-than", "0s", "--yes")

    (whole,) = find_results(f"{dag.dag_id}.wide")
    assert [(bool(part.cached_from), len(part.schema)) for part in whole.read_parts()] == [(True, 400)] * 2
    assert (len(whole.schema), len(whole.inputs)) == (400, 2)
    assert get(f"{dag.dag_id}.wide", pl.DataFrame)["column_399"].to_list() == [2, 4]


def test_a_mapped_step_works_under_fail_fast_default_args_and_between_a_setup_and_its_teardown(local):
    defaults = {"retries": 1, "do_xcom_push": False}
    with local.dag(fail_fast=True, default_args=defaults) as dag, TaskGroup("group"):
        opened, closed = task(task_id="open")(lambda: 1)(), task(task_id="close")(lambda: 1)()
        with closed.as_teardown(setups=opened):
            barca_task(double).expand(n=[1, 2])
    outcome = local.run(dag).succeeded()
    assert (get(f"{dag.dag_id}.group.double"), len(outcome.events)) == ([2, 4], 1)


@pytest.mark.parametrize("role", ["as_setup", "as_teardown"])
def test_a_mapped_step_may_be_a_setup_or_a_teardown(local, role):
    with local.dag() as dag:
        step, work = getattr(barca_task(double).expand(n=[1, 2]), role)(), task(task_id="work")(lambda: 1)()
        step >> work if role == "as_setup" else work >> step
    local.run(dag).succeeded()
    assert get(f"{dag.dag_id}.double") == [2, 4]


@pytest.mark.parametrize("gate", [task.branch, task.short_circuit], ids=["branch", "short circuit"])
def test_a_mapping_over_nothing_that_is_ruled_out_leaves_the_result_before(local, gate):
    with local.dag() as dag:
        is_open = gate(task_id="gate")(lambda dag_run=None: "double" if dag_run.conf["barca_items"] else None)()
        is_open >> barca_task(double).expand(n=barca_task(from_conf)())
    local.run(dag, conf={"barca_items": [1, 2]}).succeeded()
    local.run(dag, conf={"barca_items": []}).succeeded()
    assert get(f"{dag.dag_id}.double") == [2, 4]
