"""What Airflow batched makes no difference to any feature's results."""

import pytest
from airflow.sdk import task, task_group
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca import BarcaDataset, barca_sensor, barca_task, get
from airflow_provider_barca.datasets.lookup import find_results
from tests.reruns.feeding import FIRST, SECOND, add, double, odd, parts

pytestmark = pytest.mark.in_memory


def test_a_step_after_a_plain_task_never_files_the_whole_batch_under_each_day(feed):
    with feed.consumer() as dag:
        barca_task(add, partition_on="ds")(task(task_id="plain")(lambda items: items)(feed.listed()))
    assert "a plain task between listed and add" in feed.run(dag, [1, 2], [30]).error


@pytest.mark.parametrize("names_the_day", [False, True])
def test_a_step_for_each_day_after_one_that_took_the_whole_batch_must_name_the_day(feed, names_the_day):
    with feed.consumer() as dag:
        whole = barca_task(task_id="whole", partition_on=())(lambda days: dict(zip([FIRST, SECOND], days, strict=True)))
        pick = (lambda days, ds=None: days[ds]) if names_the_day else (lambda days: days)
        barca_task(pick, task_id="pick", partition_on="ds")(whole(feed.days))
    outcome = feed.run(dag, [1], [30])
    if names_the_day:
        assert parts(dag, "pick") == {FIRST: [[1]], SECOND: [[30]]}
    else:
        assert "whole has taken them all in one call" in outcome.error


def test_a_step_after_two_that_each_skip_a_day_is_called_for_both_days(feed):
    def only(items, day, ds=None):
        if ds != day:
            raise AirflowSkipException
        return sum(items)

    with feed.consumer() as dag:
        one, other = (barca_task(only, task_id=f"only_{ds}")(feed.days, ds) for ds in (FIRST, SECOND))
        barca_task(task_id="either", trigger_rule="none_failed")(lambda one, other: [one, other])(one, other)
    feed.run(dag, [1, 2], [30]).succeeded()
    assert parts(dag, "either") == {FIRST: [[3, None]], SECOND: [[None, 30]]}


def test_zip_refuses_to_pair_the_items_of_two_days(feed):
    with feed.consumer() as dag:
        tails = barca_task(task_id="tails")(lambda items: items[1:])(listed := feed.listed())
        barca_task(task_id="rise")(lambda pair: pair[1] - pair[0]).expand(pair=listed.zip(tails))
    assert f"an item for ds={FIRST} with one for ds={SECOND}" in feed.run(dag, [1, 2], [10, 30, 70]).error


def test_zip_pairs_lists_that_are_as_long_on_each_day(feed):
    with feed.consumer() as dag:
        negated = barca_task(task_id="negated")(lambda items: [-n for n in items])(listed := feed.listed())
        barca_task(task_id="gap")(lambda pair: pair[0] - pair[1]).expand(pair=listed.zip(negated))
    feed.run(dag, [1, 2], [30]).succeeded()
    assert parts(dag, "gap") == {FIRST: [2, 4], SECOND: [60]}


def test_a_mapped_step_with_no_dimension_does_not_add_up_the_days_of_a_batch(feed):
    with feed.consumer() as dag:
        barca_task(task_id="fetch")(lambda site, ds=None: f"{site} {ds}").expand(site=["a", "b"])
    feed.run(dag, [], []).succeeded()
    assert get(f"{dag.dag_id}.fetch") == [f"a {SECOND}", f"b {SECOND}"]


@pytest.mark.parametrize("batched", [False, True], ids=["apart", "batched"])
def test_a_day_whose_items_are_all_dropped_is_added_up_to_nothing(feed, batched):
    with feed.consumer() as dag:
        barca_task(add, partition_on="ds")(barca_task(odd).expand(n=feed.listed()))
    feed.local.run(dag, started_by=[feed.event(FIRST, [7])]).succeeded()
    feed.run(dag, [2], [3], batched=batched).succeeded()
    assert parts(dag, "add") == {FIRST: [0], SECOND: [3]}


@pytest.mark.parametrize("batched", [False, True], ids=["apart", "batched"])
def test_a_day_with_an_empty_list_is_added_up_to_nothing_under_none_failed(feed, batched):
    with feed.consumer() as dag:
        barca_task(add, partition_on="ds", trigger_rule="none_failed")(barca_task(double).expand(n=feed.listed()))
    feed.local.run(dag, started_by=[feed.event(FIRST, [7])]).succeeded()
    feed.run(dag, [], [3], batched=batched).succeeded()
    assert parts(dag, "add") == {FIRST: [0], SECOND: [6]}


def test_a_day_with_an_empty_list_gets_an_empty_result_and_its_event(feed):
    with feed.consumer() as dag:
        barca_task(double).expand(n=feed.listed())
    feed.local.run(dag, started_by=[feed.event(FIRST, [7])]).succeeded()
    events = feed.run(dag, [], [3, 4]).succeeded().events
    assert parts(dag, "double") == {FIRST: [], SECOND: [6, 8]}
    assert sorted(e["extra"]["partition"]["ds"] for e in events if e["asset"].endswith("double")) == [FIRST, SECOND]


@pytest.mark.parametrize("second", [[], [3, 4]], ids=["both days", "one day"])
def test_a_chain_of_mappings_is_empty_for_a_day_with_an_empty_list(feed, second):
    with feed.consumer() as dag:
        barca_task(double, task_id="again").expand(n=barca_task(double).expand(n=feed.listed()))
    feed.local.run(dag, started_by=[feed.event(FIRST, [7])]).succeeded()
    feed.run(dag, [], second).succeeded()
    assert parts(dag, "again") == {FIRST: [], SECOND: [4 * n for n in second]}


def test_an_index_that_skips_for_one_day_does_not_skip_the_other_days_total(feed):
    def positive(n):
        if n < 0:
            raise AirflowSkipException
        return n

    with feed.consumer() as dag:
        barca_task(add)(barca_task(positive).expand(n=feed.listed()))
    feed.local.run(dag, started_by=[feed.event(SECOND, [7])]).succeeded()
    feed.run(dag, [-1, 2], [3, 4, 5]).succeeded()
    assert parts(dag, "add") == {SECOND: [12]}
    assert parts(dag, "positive") == {FIRST: [2], SECOND: [3, 4, 5]}


def test_a_running_total_reads_what_the_call_for_the_day_before_made(feed):
    with feed.consumer() as dag:

        @barca_task(partition_on="ds")
        def running(items, before):
            return before + sum(items)

        own = BarcaDataset(f"{dag.dag_id}.running")
        running(feed.days, own.partition(ds="{{ macros.ds_add(ds, -1) }}"))
    with feed.local.dag() as opening:
        barca_task(task_id="zero", dataset=own, partition_on="ds")(lambda: 0)()
    feed.local.run(opening, conf={"partition": {"ds": "2023-12-31"}}).succeeded()
    feed.local.run(dag, started_by=[feed.event(FIRST, [7])]).succeeded()
    feed.run(dag, [1], [10]).succeeded()
    assert parts(dag, "running")[SECOND] == [11]


def test_a_call_that_changes_a_plain_tasks_value_does_not_change_it_for_the_next(feed):
    with feed.consumer() as dag:

        @barca_task
        def total(items, fees):
            fees.extend(items)
            return sum(fees)

        total(feed.days, task(task_id="fees")(lambda: [100])())
    feed.run(dag, [1], [20]).succeeded()
    assert parts(dag, "total") == {FIRST: [101], SECOND: [120]}


def test_a_mapped_task_group_keeps_the_days_apart(feed):
    with feed.consumer() as dag:

        @task_group
        def group(n):
            return barca_task(double, task_id="again")(barca_task(double)(n))

        barca_task(add)(group.expand(n=feed.listed()))
    feed.run(dag, [1, 2], [30]).succeeded()
    assert parts(dag, "group.again") == {FIRST: [4, 8], SECOND: [120]}
    assert parts(dag, "add") == {FIRST: [12], SECOND: [120]}


def test_map_concat_and_expand_kwargs_keep_the_days_apart(feed):
    with feed.consumer() as dag:
        listed = feed.listed()
        barca_task(double, task_id="joined").expand(n=listed.concat(listed.map(lambda n: -n)))
        barca_task(double, task_id="keywords").expand_kwargs(listed.map(lambda n: {"n": n}))
    feed.run(dag, [1], [30]).succeeded()
    assert parts(dag, "joined") == {FIRST: [2, -2], SECOND: [60, -60]}
    assert parts(dag, "keywords") == {FIRST: [2], SECOND: [60]}


@pytest.mark.parametrize("options", [{"outputs": ("low", "high")}, {"multiple_outputs": True}], ids=str)
def test_cached_outputs_keep_the_days_apart(feed, options):
    with feed.consumer() as dag:

        @barca_task(cache=True, **options)
        def ends(items):
            return {"low": min(items), "high": max(items)}

        barca_task(double)(ends(feed.days)["high"])
    feed.run(dag, [1, 2], [30]).succeeded()
    feed.run(dag, [1, 2], [40]).succeeded()
    assert parts(dag, "double") == {FIRST: [4], SECOND: [80]}
    results = find_results(f"{dag.dag_id}.ends" + ".high" * ("outputs" in options))
    assert [bool(each.cached_from) for each in results] == [True, False]


def test_a_sensor_is_called_for_each_day(feed):
    with feed.consumer() as dag:
        barca_task(double)(barca_sensor(add)(feed.days))
    feed.run(dag, [1, 2], [30]).succeeded()
    assert parts(dag, "double") == {FIRST: [6], SECOND: [60]}


def test_templates_dict_is_rendered_for_each_day(feed):
    with feed.consumer() as dag:
        barca_task(task_id="dated", partition_on="ds", templates_dict={"day": "{{ ds }}"})(
            lambda templates_dict=None: templates_dict["day"]
        )()
    feed.run(dag, [], []).succeeded()
    assert parts(dag, "dated") == {FIRST: [FIRST], SECOND: [SECOND]}


def test_a_plain_task_in_a_mapped_task_group_does_not_mix_the_days(feed):
    with feed.consumer() as dag:

        @task_group
        def group(n):
            barca_task(double, partition_on="ds")(task(task_id="plain")(lambda n: n)(n))

        group.expand(n=feed.listed())
    errors = feed.run(dag, [1], [30]).errors
    assert errors and all("a plain task between listed and group.double" in str(each) for each in errors.values())


def test_a_step_that_names_no_dimension_gets_a_mappings_items_in_one_call(feed):
    with feed.consumer() as dag:
        barca_task(add, partition_on=())(barca_task(double).expand(n=feed.listed()))
    feed.run(dag, [1, 2], [30]).succeeded()
    assert get(f"{dag.dag_id}.add") == 66


def test_the_items_of_a_list_for_no_day_count_for_each_day(feed):
    with feed.consumer() as dag:
        fixed = barca_task(task_id="fixed")(lambda: [500])()
        doubled = barca_task(double).expand(n=feed.listed().concat(fixed))
        barca_task(add)(doubled)
    feed.run(dag, [1], [30]).succeeded()
    assert parts(dag, "add") == {FIRST: [1002], SECOND: [1060]}
