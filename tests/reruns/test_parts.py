"""One event for each whole result of a mapped step."""

import pytest
from airflow.sdk import task

from airflow_provider_barca import Artifact, barca_task, get
from tests.reruns.operating import at

pytestmark = pytest.mark.in_memory


def test_three_indexes_that_share_a_day_start_one_run_that_reads_them_all(operate):
    mapped, report = operate("parts_whole"), operate("parts_whole_report")
    run_id = mapped.run([10, 10, 10], logical_date=at(5))
    assert mapped.announced("part") == [run_id]
    report.finished(1)
    assert (report.by_day("total"), report.export("total.json")) == ({"2024-01-05": 30}, 30)


def test_a_step_in_a_mapped_task_group_makes_one_result_too(operate):
    mapped, report = operate("parts_grouped"), operate("parts_grouped_report")
    run_id = mapped.run([1, 2, 3])
    assert mapped.announced("group.part") == [run_id]
    report.finished(1)
    assert report.export("total.json") == 6


def test_one_index_that_is_cleared_without_its_downstream_updates_the_result_with_one_event(operate):
    mapped, report = operate("parts_cleared"), operate("parts_cleared_report")
    run_id = mapped.run([10, 10, 10], logical_date=at(5))
    mapped.set_source([0, 20, 0])
    mapped.clear(run_id, ("part", 1))
    assert (mapped.get("part"), mapped.announced("part")) == ([10, 20, 10], [run_id, run_id])
    report.finished(2)
    assert report.export("total.json") == 40


def test_no_reader_sees_some_of_the_parts(operate):
    mapped = operate("parts_held")
    first = mapped.run([1, 2, 3], logical_date=at(5, hour=1))
    mapped.hold_next()
    second = mapped.run([10, "hold", 10], logical_date=at(5, hour=2), state=None)
    mapped.cluster.wait(lambda: list(mapped.states(second).values()).count("success") == 2, "two indexes")
    meanwhile = mapped.get("part"), mapped.announced("part")
    mapped.wait_until_held()
    mapped.release()
    mapped.ended(second)

    assert meanwhile == ([1, 2, 3], [first])
    assert (mapped.get("part"), mapped.announced("part")) == ([10, 10, 10], [first, second])


def test_an_index_that_is_a_partition_of_its_own_emits_at_once(operate):
    mapped = operate("parts_apart")
    mapped.hold_next()
    run_id = mapped.run([1, "hold"], state=None)
    mapped.cluster.wait(lambda: mapped.states(run_id).get("part[0]") == "success", "the first index")
    meanwhile = [extra["partition"] for extra in mapped.events("part")]
    mapped.wait_until_held()
    mapped.release()
    mapped.ended(run_id)

    assert meanwhile == [{"index": 0}]
    assert [extra["partition"] for extra in mapped.events("part")] == [{"index": 0}, {"index": 1}]


def test_a_failed_index_fails_the_run_and_the_result_is_whole_once_it_is_mended(operate):
    mapped = operate("parts_failed")
    run_id = mapped.run([1, "fail", 3], logical_date=at(5), state="failed")
    assert mapped.events("part") == []

    mapped.set_source([0, 2, 0])
    mapped.clear(run_id, ("part", 1))
    assert (mapped.get("part"), mapped.announced("part")) == ([1, 2, 3], [run_id])


def test_a_skipped_index_is_left_out_and_a_wholly_skipped_step_makes_no_result(operate):
    mapped = operate("parts_skipped")
    first = mapped.run([1, 2, "skip"], logical_date=at(5, hour=1))
    assert (mapped.get("part"), mapped.announced("part")) == ([1, 2], [first])

    mapped.run(["skip"] * 3, logical_date=at(5, hour=2))
    assert (mapped.get("part"), mapped.announced("part")) == ([1, 2], [first])


@pytest.mark.parametrize("lister", [barca_task, task], ids=["step", "task"])
def test_a_mapping_over_an_empty_list_is_an_empty_result(anywhere, lister):
    with anywhere.dag() as dag:
        items = lister(task_id="items")(lambda dag_run=None: dag_run.conf["items"])()
        barca_task(task_id="each")(lambda item: item).expand(item=items)
    anywhere.run(dag, conf={"items": [1, 2]}).succeeded()
    empty = anywhere.run(dag, conf={"items": []}).succeeded()

    assert get(f"{dag.dag_id}.each", list[Artifact]) == []
    assert [event["asset"] for event in empty.events].count(f"{dag.dag_id}.each") == 1


def test_returning_none_drops_an_item_as_it_does_for_a_plain_task(local):
    def given_to_the_next_mapping(decorator):
        seen = []
        with local.dag() as dag:
            odd = decorator(task_id="odd")(lambda n: n if n % 2 else None).expand(n=[1, 2, 3])
            decorator(task_id="use")(lambda n: seen.append(n)).expand(n=odd)
        local.run(dag).succeeded()
        return sorted(seen, key=str)

    assert given_to_the_next_mapping(barca_task) == given_to_the_next_mapping(task) == [1, 3]
