"""What a Dataset yields to a run."""

import datetime as dt

import polars as pl
import pytest

from airflow_provider_barca import Artifact, BarcaDataset, BarcaError, barca_task, get, sink
from airflow_provider_barca.sensors import BarcaDatasetSensor
from tests.local_airflow import day

pytestmark = pytest.mark.in_memory


class Sales:
    """A producer of one-row tables, partitioned as its runs' conf says."""

    def __init__(self, airflow, *dimensions):
        self.airflow = airflow
        with airflow.dag("sales") as self.dag:

            @barca_task(partition_on=dimensions)
            def make(dag_run):
                return pl.DataFrame({"value": [dag_run.conf["value"]]})

            make()
        self.dataset = BarcaDataset(f"{self.dag.dag_id}.make")

    def make(self, value, **partition):
        return self.airflow.run(self.dag, conf={"value": value, "partition": partition}).succeeded().events


def values(airflow, argument, **run):
    return airflow.receive(pl.DataFrame, argument, **run)["value"].to_list()


def test_a_run_reads_the_very_artifact_that_started_it(anywhere):
    sales = Sales(anywhere)
    first = sales.make(1)
    sales.make(2)

    assert values(anywhere, sales.dataset, started_by=first) == [1]
    assert values(anywhere, sales.dataset) == [2]


def test_of_several_events_the_newest_of_each_partition_counts(local):
    sales = Sales(local, "store")
    events = [*sales.make(1, store="south"), *sales.make(2, store="north"), *sales.make(3, store="south")]

    with local.dag() as dag:
        barca_task(task_id="each")(lambda table: table)(sales.dataset)
        barca_task(task_id="whole", partition_on=())(lambda tables: list(map(len, tables)))(sales.dataset)
    local.run(dag, started_by=events[::-1]).succeeded()

    assert get(f"{dag.dag_id}.whole") == [1, 1]
    table = get(f"{dag.dag_id}.each", pl.DataFrame)
    assert table.to_dicts() == [{"value": 2, "store": "north"}, {"value": 3, "store": "south"}]


def test_the_runs_partition_fills_parameters_and_templates_and_is_kept(local):
    sales = Sales(local, "ds", "store")
    events = sales.make(1, ds="2024-01-02", store="north")
    with local.dag(schedule=[sales.dataset]) as dag:

        @barca_task
        def use(table, label, ds=None, store=None):
            return [label, ds, store]

        @barca_task
        def positional(store, table):
            return store

        use(sales.dataset, "{{ store }}/{{ ds_nodash }}"), positional("given", sales.dataset)
    local.run(dag, started_by=events).succeeded()

    assert dag.get_task("use").inlets == [sales.dataset]
    assert get(f"{dag.dag_id}.use") == ["north/20240102", "2024-01-02", "north"]
    assert get(f"{dag.dag_id}.use", Artifact).partition == {"ds": "2024-01-02", "store": "north"}
    assert get(f"{dag.dag_id}.positional") == "given"


def test_selectors(anywhere):
    sales = Sales(anywhere, "ds", "store")
    for value, (number, store) in enumerate([(2, "north"), (1, "north"), (3, "north"), (2, "south"), (2, "north")]):
        sales.make(value, ds=f"2024-01-0{number}", store=store)
    seen, dataset = {}, sales.dataset
    arguments = {
        "bare": dataset,
        "day": dataset.partition(ds="{{ ds }}"),
        "listed": dataset.partition(ds=[day(1).date(), "2024-01-03"], store="north"),
        "range": dataset.between(ds=("{{ macros.ds_add(ds, -1) }}", "{{ ds }}")),
        "last": dataset.last("ds"),
        "last_south": dataset.partition(store="south").last("ds"),
        "all": dataset.all(),
    }
    with anywhere.dag() as dag:

        @barca_task
        def use(name, table: pl.LazyFrame):
            seen[name] = table.collect()["value"].to_list()

        for name, argument in arguments.items():
            use.override(task_id=name)(name, argument)
    outcome = anywhere.run(dag, logical_date=day(2)).succeeded()

    assert seen == {
        "bare": [4, 3],
        "day": [4, 3],
        "listed": [1, 2],
        "range": [1, 4, 3],
        "last": [2],
        "last_south": [3],
        "all": [1, 4, 3, 2],
    }
    assert {event["extra"]["task_id"] for event in outcome.events if event["extra"]["partition"]} == {"bare", "day"}


def test_nothing_to_yield_is_an_error_that_says_what_to_do(local):
    sales = Sales(local, "store")
    sales.make(1, store="north")

    with pytest.raises(BarcaError, match=r"partitioned by store.*\.partition\(store=\.\.\.\).*\.all\(\)"):
        values(local, sales.dataset)
    with pytest.raises(BarcaError, match=r"no result for store=east. Its newest partition is store=north"):
        values(local, sales.dataset.partition(store="east"))
    with pytest.raises(BarcaError, match=f"Did you mean {sales.dataset.name}"):
        values(local, BarcaDataset(sales.dataset.name + "s"))


def test_what_a_dataset_yields_is_fixed_for_the_run(anywhere):
    from tests.stores import open_catalog, record

    sales, seen = Sales(anywhere), []
    sales.make(1)
    with anywhere.dag() as dag:

        @barca_task
        def use(table):
            seen.append(int(table["value"][0]))
            record(open_catalog(sales.dataset.name), pl.DataFrame({"value": [len(seen) + 1]}))

        use(sales.dataset) >> use(sales.dataset)
    anywhere.run(dag).succeeded()
    anywhere.run(dag).succeeded()

    assert seen == [1, 1, 3, 3]


def test_two_datasets_that_started_a_run_must_agree(local):
    a, b = Sales(local, "ds"), Sales(local, "ds")
    with local.dag(schedule=a.dataset & b.dataset) as dag:

        @barca_task
        def join(left, right):
            return [*map(int, left["value"]), *map(int, right["value"])]

        join(a.dataset, b.dataset)
    twice = [*a.make(1, ds="2024-01-01"), *a.make(2, ds="2024-01-01")]

    local.run(dag, started_by=[*twice, *b.make(3, ds="2024-01-01")]).succeeded()
    assert get(f"{dag.dag_id}.join") == [2, 3]
    assert "when_complete(..., per='ds')" in local.run(dag, started_by=[*twice, *b.make(4, ds="2024-01-02")]).error


def test_two_partitions_of_one_mapped_run_may_not_come_to_one_either(local):
    with local.dag() as stores:
        barca_task(task_id="load", partition_on=("ds", "store"))(lambda store: store).expand(store=["north", "south"])
    first, second = local.run(stores, logical_date=day(1)).events
    with local.dag() as dag:
        barca_task(task_id="use", partition_on="ds")(lambda part: part)(BarcaDataset(first["asset"]))

    local.run(dag, started_by=[first]).succeeded()
    assert "Add a dimension" in local.run(dag, started_by=[second]).error


def test_all_shards_reach_the_steps_exports_and_sensors_behind_their_one_event(local, tmp_path):
    with local.dag() as shards:
        barca_task(task_id="part")(lambda n: pl.DataFrame({"n": [n]})).expand(n=[1, 2])
    (event,) = local.run(shards).events
    with local.dag() as dag:

        @barca_task
        @sink(tmp_path / "total.json")
        def total(table: pl.DataFrame):
            return table["n"].sum()

        total(BarcaDataset(event["asset"]))
    local.run(dag, started_by=[event]).succeeded()
    with local.dag() as waiting:
        wait = BarcaDatasetSensor(task_id="wait", dataset=BarcaDataset(event["asset"]), newer_than=dt.timedelta(days=1))
        total(wait.output)

    assert (get(f"{dag.dag_id}.total"), (tmp_path / "total.json").read_text()) == (3, "3")
    local.run(waiting).succeeded()
    assert get(f"{waiting.dag_id}.total") == 3
