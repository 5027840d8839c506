"""What a Dataset yields is fixed for a run, until a clear."""

from tests.reruns.operating import at, on


def test_a_cleared_run_sums_its_new_attempt(operate):
    daily = operate("own_window")
    daily.run(1, logical_date=at(1))
    second = daily.run(10, logical_date=at(2))
    assert daily.get("total", run_id=second) == 11

    daily.set_source(20)
    daily.clear(second)
    assert (daily.get("total", run_id=second), daily.export("total.json")) == (21, 21)


def test_a_step_that_adds_to_its_own_dataset_adds_once_however_often_it_is_cleared(operate):
    daily = operate("adds_up")
    daily.publish(100, "adds_up.balance", on(1))
    run_id = daily.run(1, logical_date=at(2))
    daily.set_source(5)
    for _ in range(2):
        daily.clear(run_id)
        assert daily.by_day("balance") == {"2024-01-01": 100, "2024-01-02": 105}


def test_after_a_clear_a_dataset_that_the_run_made_yields_what_it_made(operate):
    daily = operate("own_result")
    first = daily.run(1, logical_date=at(5, hour=1))
    daily.run(2, logical_date=at(5, hour=2))
    daily.clear(first, "total")
    assert (daily.get("total", run_id=first), daily.get("total")) == (1, 2)


def test_two_spellings_of_a_selector_and_a_retry_read_one_version(operate):
    reader = operate("spellings")
    reader.publish(1, "spellings_grid", {"a": 1, "b": 2})
    reader.hold_next()
    run_id = reader.run(state=None)
    reader.wait_until_held()
    reader.publish(2, "spellings_grid", {"a": 1, "b": 2})
    reader.release(failing=True)
    reader.ended(run_id)
    assert [reader.get(task_id) for task_id in ("before", "unsteady", "after")] == [1, 1, 1]


def test_a_clear_reads_again_but_the_starting_dataset_keeps_its_events_result(operate):
    consumer = operate("reread")
    consumer.publish(1, "reread_rate")
    consumer.publish(10, "reread_orders", on(5))
    (first,) = consumer.finished(1)
    consumer.publish(2, "reread_rate")
    consumer.publish(20, "reread_orders", on(5))
    consumer.finished(2)

    consumer.clear(first, "echo")
    assert (consumer.get("echo", run_id=first), consumer.get("echo")) == ([10, 2], [20, 2])


def test_parts_that_read_different_versions_fail_and_name_what_to_clear(operate):
    mapped = operate("mixed_parts")
    mapped.publish(10, "mixed_parts_rate")
    run_id = mapped.run()
    mapped.publish(100, "mixed_parts_rate")

    mapped.clear(run_id, ("convert", 1), downstream=True, state="failed")
    assert "clear" in mapped.errors(run_id).lower()
    assert "convert" in mapped.errors(run_id)
    assert (mapped.get("convert"), mapped.announced("convert")) == ([10, 20], [run_id])

    mapped.clear(run_id, "convert", downstream=True)
    assert mapped.get("convert") == [100, 200]
