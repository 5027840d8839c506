"""What Airflow happened to batch makes no difference."""

import pytest

from airflow_provider_barca import Artifact
from tests.reruns.operating import Operated, on

FIRST, SECOND = "2024-01-01", "2024-01-02"


@pytest.fixture(scope="module")
def batch(cluster, deployed):
    """A Dag after its one run, which the events of two days started. One of the days came twice."""
    batch = Operated(cluster, "batch")
    for day, rate in [(1, 10), (2, 100)]:
        batch.publish(rate, "batch_rates", on(day))
    for day, amounts in [(1, [7]), (2, [3, 4, 5]), (1, [1, 2])]:
        batch.publish(amounts, "batch_days", on(day))
    (go,) = cluster.api("GET", "/assets", params={"name_pattern": "batch_go"})["assets"]
    cluster.api("POST", "/assets/events", json={"asset_id": go["id"]})
    cluster.wait_for_runs("batch")
    return batch


@pytest.mark.parametrize(
    ("task_id", "first", "second"),
    [
        pytest.param("add", 3, 12, id="given the Dataset"),
        pytest.param("label", [FIRST, 3], [SECOND, 12], id="further down a chain"),
        pytest.param("priced", 30, 1200, id="with a selector"),
        pytest.param("to_date", 10, 110, id="with only a selector"),
        pytest.param("add_doubled", 6, 24, id="after a mapping"),
    ],
)
def test_a_step_is_called_once_for_each_partition_with_an_event_each(batch, task_id, first, second):
    (run_id,) = batch.run_ids()
    assert batch.states(run_id)[task_id] == "success", batch.errors(run_id)
    assert batch.by_day(task_id) == {FIRST: first, SECOND: second}
    assert sorted(extra["partition"]["ds"] for extra in batch.events(task_id)) == [FIRST, SECOND]


def test_a_mapping_over_each_partitions_list_makes_a_result_for_each(batch):
    assert [batch.get("double", partition=on(day)) for day in (1, 2)] == [[2, 4], [6, 8, 10]]
    assert sorted(extra["partition"]["ds"] for extra in batch.events("double")) == [FIRST, SECOND]


def test_a_step_that_names_no_dimension_gets_the_whole_batch_in_one_call(batch):
    assert (batch.get("whole"), batch.get("whole", Artifact).partition) == ([[1, 2], [3, 4, 5]], {})
    assert len(batch.events("whole")) == 1


def test_each_partition_is_exported_and_starts_its_own_run_of_a_consumer(batch, operate):
    batch.finished(1)
    assert [batch.export(f"{ds}.json") for ds in (FIRST, SECOND)] == [[FIRST, 3], [SECOND, 12]]
    (report := operate("batch_report")).finished(2)
    assert report.by_day("echo") == {FIRST: [FIRST, 3], SECOND: [SECOND, 12]}


def test_a_rollup_reads_every_hour_that_started_it_and_is_filed_under_the_days_key(operate):
    hours, daily = operate("rollup_hours"), operate("rollup_day")
    hours.run(1, partition_key="2024-01-05T09:00:00")
    hours.run(10, partition_key="2024-01-05T10:00:00")
    daily.finished(1)
    assert (daily.get("total"), daily.get("total", Artifact).partition) == (11, {"partition_key": "2024-01-05"})


def test_under_and_files_of_different_days_fail_the_step(operate):
    paired = operate("paired")
    paired.deliver("orders", f"{FIRST}.csv", "1")
    paired.deliver("rates", f"{FIRST}.csv", "10")
    paired.finished(1)
    paired.deliver("rates", f"{FIRST}.csv", "11")
    paired.deliver("orders", f"{SECOND}.csv", "2")

    _, mixed = paired.cluster.wait_for_runs("paired", 2)
    assert mixed["state"] == "failed"
    assert "when_complete" in paired.errors(mixed["dag_run_id"])
    assert paired.by_day("convert") == {FIRST: 10}


def test_when_complete_pairs_the_days_of_two_drops_that_no_dag_is_scheduled_on(operate):
    paired = operate("whole_pairs")
    paired.write(f"orders/{SECOND}.csv", "2")
    paired.write(f"orders/{FIRST}.csv", "1")
    paired.write(f"rates/{FIRST}.csv", "10")
    paired.finished(1)
    assert paired.by_day("convert") == {FIRST: 10}

    paired.write(f"rates/{FIRST}.csv", "11")
    paired.finished(2)
    paired.write(f"rates/{SECOND}.csv", "100")
    paired.finished(3)
    assert paired.by_day("convert") == {FIRST: 11, SECOND: 200}
