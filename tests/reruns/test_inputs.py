"""Each result records its inputs, and its reference stays small."""

import json

import polars as pl
import pytest
from airflow.sdk.definitions.timetables.assets import AssetTriggeredTimetable

from airflow_provider_barca import Artifact, BarcaDataset, File, barca_task, get
from tests.cli.running import in_a_pipe
from tests.local_airflow import day
from tests.watchers.driving import watching

pytestmark = pytest.mark.in_memory

MOST_BYTES = 16_000


def recorded(name):
    inputs = get(name, Artifact).inputs
    return sorted(((each.dataset, each.partition, each.run_id, each.digest) for each in inputs), key=str)


def as_inputs(*artifacts):
    return sorted(((each.dataset, each.partition, each.producer.run_id, each.digest) for each in artifacts), key=str)


def assert_small(outcome, task_id):
    (event,) = (event for event in outcome.events if event["asset"].endswith(f".{task_id}"))
    assert len(json.dumps(event["extra"])) < MOST_BYTES
    assert len(json.dumps(outcome.row(task_id))) < MOST_BYTES


def test_a_result_names_the_exact_results_that_it_was_made_from(anywhere):
    values = iter(range(3))
    with anywhere.dag() as producer:
        barca_task(task_id="sales", partition_on="ds")(lambda: next(values))()
    sales = BarcaDataset(f"{producer.dag_id}.sales")
    with anywhere.dag() as dag:
        rate = barca_task(task_id="rate")(lambda: 10)()
        barca_task(task_id="total")(lambda days, rate: sum(days) * rate)(sales.all(), rate)
    for number in (1, 2):
        anywhere.run(producer, logical_date=day(number)).succeeded()
    anywhere.run(dag).succeeded()
    read = as_inputs(*get(sales.name, list[Artifact]), get(f"{dag.dag_id}.rate", Artifact))
    anywhere.run(producer, logical_date=day(1)).succeeded()

    assert recorded(f"{dag.dag_id}.total") == read
    assert recorded(f"{dag.dag_id}.rate") == []


def test_a_result_names_the_version_of_the_file_that_it_was_made_from(local, start, inbox):
    with local.dag(schedule=[drop := inbox.drop("{store}.csv")]) as dag:

        @barca_task
        def size(given: File):
            return given.size_bytes

        size(drop)
    inputs = []
    with watching(drop) as events:
        for text in ("wrong", "corrected"):
            inbox.put("north.csv", text)
            start(dag, events.next()).succeeded()
            inputs += get(f"{dag.dag_id}.size", Artifact).inputs

    assert [(each.dataset, each.partition) for each in inputs] == [(f"drop:{inbox.name}", {"store": "north"})] * 2
    assert [each.digest for each in inputs] == [file["digest"] for file in in_a_pipe("files", inbox.name)["files"]]


def test_the_code_version_changes_with_the_code_and_not_with_the_data(local):
    def version(function, argument):
        with local.dag() as dag:
            barca_task(task_id="step")(function)(argument)
        local.run(dag).succeeded()
        return get(f"{dag.dag_id}.step", Artifact).code_version

    def double(n):
        return n * 2

    def triple(n):
        return n * 3

    first = version(double, 1)
    assert first and isinstance(first, str)
    assert version(double, 2) == first != version(triple, 1)


def test_three_thousand_inputs_are_all_recorded_and_the_event_stays_small(local, start, folder):
    for number in range(3000):
        with open(f"{folder.url}/{number}.csv", "w") as file:
            file.write(str(number))
    drop = folder.drop("{n}.csv")
    with local.dag(schedule=AssetTriggeredTimetable(drop, batch_asset_events=True)) as dag:

        @barca_task(partition_on=())
        def count(files: list[File]):
            return len(files)

        count(drop)
    with watching(drop) as events:
        batch = events.take(3000)

    assert_small(start(dag, *batch).succeeded(), "count")
    inputs = get(f"{dag.dag_id}.count", Artifact).inputs
    assert sorted(int(each.partition["n"]) for each in inputs) == list(range(3000))


def test_five_thousand_columns_make_a_small_event_and_the_schema_is_still_whole(anywhere):
    columns, seen = [f"measurement_{number}" for number in range(5000)], []
    with anywhere.dag() as dag:

        @barca_task
        def wide():
            return pl.DataFrame({name: [1] for name in columns})

        @barca_task
        def describe(table: Artifact):
            seen.extend(table.schema)

        describe(wide())

    assert_small(anywhere.run(dag).succeeded(), "wide")
    assert list(get(f"{dag.dag_id}.wide", Artifact).schema) == seen == [(name, "int64") for name in columns]
