"""Features that are each right alone must be right together, and what Airflow batched must make no difference."""

import os
import time

import polars as pl
import pytest
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.sdk import TaskGroup, task, task_group
from airflow.sdk.definitions.timetables.assets import AssetTriggeredTimetable
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca import Artifact, BarcaDataset, barca_sensor, barca_task, get, sink
from airflow_provider_barca.datasets.lookup import find_results
from tests.cli.running import in_a_pipe
from tests.gc.past import set_state
from tests.local_airflow import day

pytestmark = pytest.mark.in_memory

FIRST, SECOND = "2024-01-01", "2024-01-02"


class Feed:
    """A Dataset with a list for each day."""

    def __init__(self, local):
        self.local = local
        with local.dag("feed") as self._dag:
            barca_task(task_id="days", partition_on="ds")(lambda dag_run=None: dag_run.conf["items"])()
        self.days = BarcaDataset(f"{self._dag.dag_id}.days")

    def event(self, ds, items):
        (event,) = self.local.run(self._dag, conf={"partition": {"ds": ds}, "items": items}).succeeded().events
        return event

    def consumer(self):
        return self.local.dag(schedule=AssetTriggeredTimetable(self.days, batch_asset_events=True))

    def listed(self):
        return barca_task(task_id="listed")(lambda items: items)(self.days)

    def run(self, dag, first, second, *, batched=True):
        events = [self.event(FIRST, first), self.event(SECOND, second)]
        for started_by in [events] if batched else [[event] for event in events]:
            outcome = self.local.run(dag, started_by=started_by)
        return outcome


@pytest.fixture
def feed(local):
    return Feed(local)


def parts(dag, task_id, dimension="ds"):
    """The values of each standing result's parts."""
    results = find_results(f"{dag.dag_id}.{task_id}")
    return {each.partition.get(dimension): [part.load() for part in each.read_parts()] for each in results}


def add(items):
    return sum(items)


def double(n):
    return 2 * n


def odd(n):
    return n if n % 2 else None


def from_conf(dag_run=None):
    return dag_run.conf["barca_items"]  # Any other key would say that the run is for some items only.


def visits(site):
    return pl.DataFrame({"visits": [len(site)]})


def sites_in(export):
    return sorted(path.parent.name for path in export.rglob("*.parquet"))


# A run for several partitions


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


# Partitions that vanish from a day


def test_a_site_that_vanishes_from_a_day_leaves_the_dataset_and_the_hive_export(feed, tmp_path):
    with feed.consumer() as dag:
        exported = sink(f"{tmp_path}/out/")(visits)
        barca_task(exported, partition_on=("ds", "site")).expand(site=feed.listed())
    feed.run(dag, ["a", "bb"], ["ccc", "dddd"]).succeeded()
    feed.run(dag, ["a"], []).succeeded()
    assert get(f"{dag.dag_id}.visits", pl.DataFrame).rows() == [(1, FIRST, "a")]
    assert sites_in(tmp_path / "out") == ["site=a"]


def test_a_site_that_a_correction_lacks_does_not_come_back_with_the_version_before(feed):
    with feed.consumer() as dag:
        barca_task(visits, partition_on=("ds", "site")).expand(site=feed.listed())
    original, correction = feed.event(FIRST, ["a", "bb"]), feed.event(FIRST, ["a"])
    for event in (correction, original):
        feed.local.run(dag, started_by=[event]).succeeded()
    assert get(f"{dag.dag_id}.visits", pl.DataFrame)["site"].to_list() == ["a"]


def test_a_site_whose_index_is_skipped_keeps_its_result_while_one_that_vanishes_does_not(feed):
    def counted(site, items):
        if site == "bb" and len(items) < 3:
            raise AirflowSkipException
        return visits(site)

    with feed.consumer() as dag:
        barca_task(counted, partition_on=("ds", "site")).partial(items=feed.days).expand(site=feed.listed())
    for sites in (["a", "bb", "ccc"], ["a", "bb"]):
        feed.local.run(dag, started_by=[feed.event(FIRST, sites)]).succeeded()
    assert get(f"{dag.dag_id}.counted", pl.DataFrame)["site"].to_list() == ["a", "bb"]


def test_the_total_of_an_empty_mapping_has_the_day_and_the_rank_of_its_list(feed):
    with feed.consumer() as dag:
        barca_task(add, trigger_rule="none_failed")(barca_task(double).expand(n=feed.listed()))
    original, correction, emptied = feed.event(FIRST, []), feed.event(FIRST, [7]), feed.event(FIRST, [])
    for event, total in ((correction, 14), (original, 14), (emptied, 0)):
        feed.local.run(dag, started_by=[event]).succeeded()
        assert parts(dag, "add") == {FIRST: [total]}


# A Dataset that a mapped step of the same run makes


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


# Mapped steps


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
