"""A run for several days gives each what a run of its own would, and a clear gives what the first try did."""

import pytest
from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca import Artifact, BarcaDataset, barca_task, get
from airflow_provider_barca.testing import run
from tests.histories.simulated.scheduler import Scheduler
from tests.reruns.feeding import FIRST, SECOND, add, double, parts

pytestmark = pytest.mark.in_memory

apart_and_batched = pytest.mark.parametrize("batched", [False, True], ids=["apart", "batched"])


def unless_negative(items):
    if min(items) < 0:
        raise AirflowSkipException
    return items


def positive(n):
    return unless_negative([n])[0]


@apart_and_batched
def test_outputs_whose_keys_differ_by_day_reach_the_next_step(feed, batched):
    with feed.consumer() as dag:
        counts = barca_task(task_id="counts", multiple_outputs=True)(lambda items: dict(items))(feed.days)
        barca_task(task_id="total")(lambda counts: sum(counts.values()))(counts)
    feed.run(dag, [["north", 1]], [["north", 10], ["south", 20]], batched=batched).succeeded()
    assert parts(dag, "total") == {FIRST: [1], SECOND: [30]}


@apart_and_batched
@pytest.mark.parametrize("by", ["arrow", "argument"])
def test_a_day_that_a_step_skips_is_skipped_by_one_that_only_follows_it(feed, by, batched):
    with feed.consumer() as dag:
        gate = barca_task(unless_negative)(feed.days)
        total = barca_task(task_id="total")(lambda items, _after=None: sum(items))
        gate >> total(feed.days, gate if by == "argument" else None)
    feed.run(dag, [-1], [30], batched=batched).succeeded()
    assert parts(dag, "total") == {SECOND: [30]}


@apart_and_batched
def test_a_mapping_over_a_mapping_that_skipped_an_item_makes_nothing_for_that_day(feed, batched):
    with feed.consumer() as dag:
        barca_task(add)(barca_task(double).expand(n=barca_task(positive).expand(n=feed.listed())))
    feed.run(dag, [-1, 2], [30], batched=batched).succeeded()
    assert parts(dag, "add") == {SECOND: [60]}


@apart_and_batched
def test_a_mapping_over_the_dict_of_the_one_day_that_is_left_gets_its_items_or_fails(feed, batched):
    with feed.consumer() as dag:
        prices = barca_task(task_id="prices")(lambda items: {"tea": unless_negative(items)[0]})(feed.days)
        barca_task(task_id="price")(lambda item: item[1]).expand(item=prices)
    outcome = feed.run(dag, [-1], [30], batched=batched)
    assert outcome.errors or parts(dag, "price") == {SECOND: [30]}


@apart_and_batched
def test_none_skipped_leaves_out_a_day_that_one_step_skipped(feed, batched):
    with feed.consumer() as dag:
        either = barca_task(task_id="both", trigger_rule="none_skipped")(lambda one, other: [one, other])
        either(barca_task(unless_negative)(feed.days), feed.listed())
    feed.run(dag, [-1], [30], batched=batched).succeeded()
    assert list(parts(dag, "both")) == [SECOND]


@pytest.mark.parametrize("source", [task, barca_task], ids=["task", "step"])
def test_an_item_of_a_mapping_is_data_and_not_a_template(local, source):
    with local.dag() as dag:
        texts = source(task_id="texts")(lambda: ["Dear {{ 6 * 7 }}", "line\n"])()
        barca_task(task_id="echo")(lambda text: text).expand(text=texts)
    local.run(dag).succeeded()
    assert get(f"{dag.dag_id}.echo") == ["Dear {{ 6 * 7 }}", "line\n"]


def before_and_after_a_clear(dag, store, look):
    """Run the Dag for the second day, its tasks in the order of their ids. Then clear all of it."""
    seen = []
    with pytest.MonkeyPatch.context() as patch, Scheduler([dag]) as scheduler:
        patch.setenv("AIRFLOW__BARCA__STORE", str(store))
        dag_run = scheduler.create_run(dag.dag_id, "manual", conf={"partition": {"ds": SECOND}})
        for _ in range(2):
            while ready := scheduler.ready():
                scheduler.start(min(ready, key=lambda ti: (ti.task_id, ti.map_index)))
            assert dag_run.state == "success", [ti.error for ti in dag_run.instances]
            seen.append(look())
            scheduler.clear(dag_run, dag_run.instances)
    return seen


def test_a_cleared_running_total_adds_once_though_another_step_reads_it_first(tmp_path):
    own = BarcaDataset("balance")
    run(
        barca_task(task_id="opens", dataset=own, partition_on="ds")(lambda: 100),
        partition={"ds": FIRST},
        store=tmp_path,
    )
    with DAG("audited", schedule=None) as dag:
        barca_task(task_id="audit")(lambda before: before)(own.last("ds"))
        barca_task(task_id="balance", dataset=own, partition_on="ds")(lambda before: before + 5)(own.last("ds"))
    assert before_and_after_a_clear(dag, tmp_path, lambda: get("balance", list[Artifact])[-1].load()) == [105, 105]


def test_a_cleared_running_total_for_each_site_adds_once(tmp_path):
    own = BarcaDataset("balances")
    step = barca_task(dataset=own, partition_on=("ds", "site"), task_id="balance")
    with DAG("opening", schedule=None) as opening:
        step(lambda site: 100).expand(site=["a", "b"])
    run(opening, partition={"ds": FIRST}, store=tmp_path)

    def balance(site, before: list[Artifact]):
        return sum(each.load() for each in before if each.partition["site"] == site) + 5

    with DAG("sites", schedule=None) as dag:
        step(balance).partial(before=own.last("ds")).expand(site=["a", "b"])
    seen = before_and_after_a_clear(dag, tmp_path, lambda: [each.load() for each in get(own.name, list[Artifact])])
    assert seen == [[100, 100, 105, 105]] * 2
