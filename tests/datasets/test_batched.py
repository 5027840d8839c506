"""Runs whose events differ in a dimension, and what readers get of their results."""

import json

import polars as pl
import pytest

from airflow_provider_barca import Artifact, BarcaDataset, BarcaError, barca_task, get, sink
from airflow_provider_barca.datasets.events import event_extra
from airflow_provider_barca.sensors import BarcaDatasetSensor
from airflow_provider_barca.store.partitions import joined
from tests.cli.running import in_a_pipe
from tests.datasets.test_consuming import Sales, values
from tests.local_airflow import day
from tests.stores import open_catalog, record_format1

pytestmark = pytest.mark.in_memory


class Report:
    """A consumer of daily sales. `kept` has its input's rows, and `total` one row without a day."""

    def __init__(self, airflow, **options):
        self.airflow, self.sales = airflow, Sales(airflow, "ds")
        with airflow.dag(schedule=[self.sales.dataset]) as self.dag:

            @barca_task(**options)
            def kept(table: pl.DataFrame):
                return table

            @barca_task
            def total(table: pl.DataFrame):
                return table.select(pl.sum("value"))

            total(kept(self.sales.dataset))
        self.kept, self.total = (BarcaDataset(f"{self.dag.dag_id}.{step}") for step in ("kept", "total"))

    def run(self, **days):
        events = [event for ds, value in days.items() for event in self.sales.make(value, ds=ds)]
        return self.airflow.run(self.dag, started_by=events).succeeded()

    def merge(self, **days):
        """Leave what format 1 did for a run with these days."""
        made_by = {"covers": [{"ds": ds} for ds in days], "dag_id": self.dag.dag_id, "run_id": "merged"}
        for ds, value in days.items():
            self.sales.make(value, ds=ds)
        table = pl.DataFrame({"value": days.values(), "ds": days.keys()})
        record_format1(open_catalog(self.total.name), table.select(pl.sum("value")), **made_by)
        return record_format1(open_catalog(self.kept.name), table, **made_by)


def use(table: pl.DataFrame):
    return table


def got(dataset, **partition):
    return get(dataset, pl.DataFrame, partition=partition)["value"].to_list()


def test_each_day_of_a_batch_is_a_result_of_its_own(local):
    report = Report(local)
    report.run(d0=1, d1=99)
    run_id = report.run(d1=2, d2=3).run_id

    assert got(report.kept) == got(report.total) == values(local, report.total.all()) == [1, 2, 3]
    assert values(local, report.kept.partition(ds="d1")) == [2]
    assert get(report.total, run_id=run_id)["value"].tolist() == [2, 3]
    assert get(report.total, partition={"ds": "d2"}, run_id=run_id)["value"].tolist() == [3]


@pytest.mark.database
def test_readers_get_all_of_a_merged_result_of_format_1_or_an_error_until_a_replay(local):
    report = Report(local)
    report.run(d0=1, d1=99)
    report.run(d0=1)
    report.merge(d1=2, d2=3)
    assert got(report.kept) == [1, 2, 3]
    report.run(d3=4)

    assert got(report.kept) == values(local, report.kept.all()) == [1, 2, 3, 4]
    assert got(report.total, ds=["d1", "d2"]) == values(local, report.total.between(ds=("d1", "d2"))) == [5]
    assert got(report.total, ds="d3") == [4]
    assert get(report.total, Artifact, run_id="merged").covers == [{"ds": "d1"}, {"ds": "d2"}]
    with pytest.raises(
        BarcaError, match=f"ds=d1, ds=d2 together.*no column 'ds'.*replay NAME --dag {report.dag.dag_id}"
    ):
        got(report.total)
    with pytest.raises(BarcaError, match=r"ds=d1, ds=d2 together.*cannot be taken out"):
        values(local, report.kept.partition(ds="d1"))

    assert in_a_pipe("replay", report.sales.dataset.name, "--partition", "ds=d1..d2", "--dry-run")["runs"] == [
        {"dag_id": report.dag.dag_id, "subject": subject, "run_id": None} for subject in ("ds=d1", "ds=d2")
    ]
    report.run(d1=2), report.run(d2=3)
    assert got(report.total) == [1, 2, 3, 4]


def test_a_run_that_several_batches_start_takes_each_days_best_result(local):
    report = Report(local)
    outcomes = report.run(d1=1, d2=2), report.run(d3=3, d4=4), report.run(d5=5), report.run(d1=6)
    events = [event for outcome in outcomes for event in outcome.events if event["asset"] == report.kept.name]
    with local.dag() as dag:
        barca_task(use)(report.kept)

    local.run(dag, started_by=events).succeeded()
    assert got(f"{dag.dag_id}.use") == [6, 2, 3, 4, 5]
    merged = {"asset": report.kept.name, "extra": event_extra(report.merge(d1=7, d2=8))}
    assert "airflow barca replay" in local.run(dag, started_by=[merged]).error


def test_a_step_that_names_its_dimensions_gets_the_whole_batch(local):
    report = Report(local, partition_on=())
    report.run(d1=1, d2=2), report.run(d2=3, d3=4)

    assert got(report.total) == [7]


def test_emit_changed_judges_each_day_of_a_batch_and_one_that_comes_back_from_a_merged_result(local):
    report = Report(local, emit="changed")

    def announced(**days):
        events = report.run(**days).events
        return sorted(event["extra"]["partition"]["ds"] for event in events if event["asset"] == report.kept.name)

    assert [announced(d1=1), announced(d1=5, d2=2), announced(d1=1, d2=2)] == [["d1"], ["d1", "d2"], ["d1"]]
    report.merge(d1=5, d2=2)
    assert [announced(d1=1), announced(d1=1)] == [["d1"], []]


def test_a_sensor_finds_a_merged_result_of_format_1_and_does_not_pass_on_what_it_replaced(local):
    report, seen = Report(local), []
    report.run(d1=99), report.merge(d1=1, d2=2)

    def awaiting(ds):
        with local.dag() as dag:
            wait = BarcaDatasetSensor(task_id="wait", dataset=report.total, partition={"ds": ds}, timeout=0)
            barca_task(task_id="use")(lambda table: seen.extend(table["value"]))(wait.output)
        return local.run(dag)

    awaiting(["d1", "d2"]).succeeded()
    assert seen == [3]
    assert "airflow barca replay" in awaiting("d1").error


@pytest.mark.parametrize("runs", [["1", "23", "2"], ["12", "23", "4"]])
def test_a_hive_sink_gets_each_day_of_a_batch(local, tmp_path, runs):
    sales, expected = Sales(local, "ds"), {}
    with local.dag() as dag:
        barca_task(sink(f"{tmp_path}/out/", "jsonl")(use))(sales.dataset)
    for value, days in enumerate(runs):
        local.run(dag, started_by=[sales.make(value, ds=ds)[0] for ds in days]).succeeded()
        expected |= {f"ds={ds}": {"value": value} for ds in days}
        assert {file.parent.name: json.loads(file.read_text()) for file in tmp_path.glob("out/**/*.jsonl")} == expected


@pytest.mark.parametrize("partition_on", [None, ()])
def test_a_dataset_that_did_not_start_the_run_gives_the_partitions_of_those_that_did(local, partition_on):
    sales, prices = Sales(local, "ds", "store"), Sales(local, "ds", "store")
    for value, (ds, store) in enumerate(["1n", "1s", "2n", "2s", "3n"]):
        prices.make(value, ds=ds, store=store)
    events = {place: sales.make(0, ds=place[0], store=place[1])[0] for place in ("1n", "2n", "2s", "4n")}

    seen = []
    with local.dag() as dag:

        @barca_task(partition_on=partition_on)
        def look(table: pl.DataFrame):
            seen.append(table["value"].to_list())

        look(prices.dataset)

    for other, value in [("2n", 2), ("2s", 3)]:
        seen.clear()
        local.run(dag, started_by=[events["1n"], events[other]]).succeeded()
        assert seen == ([[0], [value]] if partition_on is None else [[0, value]])
    assert "no result for ds=4, store=n" in local.run(dag, started_by=[events["1n"], events["4n"]]).error


def test_an_old_batch_does_not_displace_a_correction_further_down(local):
    sales = Sales(local, "ds")
    old, (new,) = [*sales.make(1, ds="d1"), *sales.make(2, ds="d2")], sales.make(3, ds="d2")
    with local.dag() as dag:
        barca_task(use)(sales.dataset)
    local.run(dag, started_by=[new], run_after=day(1)).succeeded()
    late = local.run(dag, started_by=old, run_after=day(2)).succeeded()

    assert [event["extra"]["partition"] for event in late.events] == [{"ds": "d1"}]
    assert got(f"{dag.dag_id}.use") == [1, 3]


def test_a_step_that_is_mapped_over_the_stores_of_a_batch_keeps_them(local):
    sales = Sales(local, "store")
    with local.dag() as dag:
        pick = barca_task(task_id="pick", partition_on="store")(lambda store: pl.DataFrame({"value": [len(store)]}))
        barca_task(use).expand(table=pick.expand(store=["a", "bb"]))
    local.run(dag, started_by=[*sales.make(0, store="a"), *sales.make(0, store="bb")]).succeeded()

    assert get(f"{dag.dag_id}.use", pl.DataFrame).rows() == [(1, "a"), (2, "bb")]


def test_a_runs_merged_result_of_format_1_is_found_by_its_partitions(local):
    report = Report(local)
    run_id = report.merge(d1=1, d2=2).producer.run_id

    assert get(report.total, partition={"ds": ["d1", "d2"]}, run_id=run_id)["value"].tolist() == [3]
    with pytest.raises(BarcaError, match="cannot be taken out"):
        get(report.total, partition={"ds": "d1"}, run_id=run_id)


def test_inputs_are_joined_on_the_dimensions_that_they_share():
    days, stores = [{"ds": 1}, {"ds": 2}], [{"store": "n"}, {"store": "s"}]
    both = [{"ds": 1, "store": "n"}, {"ds": 2, "store": "s"}]

    assert joined([days, both]) == both
    assert joined([days, stores]) == [day | store for day in days for store in stores]
    assert joined([days, [{"ds": 9}]]) == []


def test_the_values_of_a_cache_hit_are_this_runs_results_for_each_partition(local):
    sales = Sales(local, "ds")
    with local.dag() as dag:
        count = barca_task(task_id="count")(lambda tables: len(tables))
        named = barca_task(task_id="named", cache=True, multiple_outputs=True)(lambda n: {"n": n})
        barca_task(task_id="last")(lambda n: n)(named(count(sales.dataset))["n"])
    for days in ("34", "345"):
        run_id = local.run(dag, started_by=[sales.make(0, ds=ds)[0] for ds in days]).succeeded().run_id

    named, last = (get(f"{dag.dag_id}.{step}", list[Artifact], run_id=run_id) for step in ("named", "last"))
    assert [bool(each.cached_from) for each in named] == [True, True, False]
    assert [(each.partition["ds"], each.inputs[0].run_id) for each in last] == [(ds, run_id) for ds in "345"]
