"""Which result stands."""

import datetime as dt

import pytest

from airflow_provider_barca import Artifact, barca_task, get
from tests.local_airflow import day
from tests.reruns.operating import at, on

pytestmark = pytest.mark.in_memory

each_schedule = pytest.mark.parametrize("schedule", ["cron", "timedelta", "interval"])


@each_schedule
def test_a_backfill_or_an_old_clear_leaves_today_and_its_consumer_alone(operate, schedule):
    daily, report = operate(f"today_{schedule}"), operate(f"today_{schedule}_report")
    today = daily.run_today(100)
    report.finished(1)

    old = daily.backfill(5, at(5))
    assert (daily.get("read"), daily.announced("read")) == (100, [today])
    assert "does not stand" in daily.warnings(old, "read")
    assert today in daily.warnings(old, "read")

    daily.clear(old)
    assert (daily.get("read"), daily.announced("read")) == (100, [today])
    assert daily.get("read", run_id=old) == 5
    assert (len(report.run_ids()), report.export("total.json")) == (1, 100)


def test_a_manual_run_for_a_past_date_leaves_today_alone(operate):
    daily = operate("past_date")
    today = daily.run_today("today")
    daily.run("old", logical_date=at(5))
    assert (daily.get("read"), daily.announced("read")) == ("today", [today])


@each_schedule
def test_a_manual_run_and_todays_scheduled_one_correct_each_other(operate, schedule):
    daily = operate(f"mutual_{schedule}")
    scheduled = daily.run_today("first")
    manual = daily.run("second")
    assert daily.get("read") == "second"

    daily.set_source("third")
    daily.clear(scheduled)
    assert (daily.get("read"), daily.announced("read")) == ("third", [scheduled, manual, scheduled])


def test_a_future_date_blocks_nothing(operate):
    daily = operate("future_date")
    scheduled = daily.run_today("first")
    # The scheduler holds back a run whose logical date is still to come, but not one whose data interval is.
    future = {"data_interval_start": "2099-01-01T00:00:00Z", "data_interval_end": "2099-01-02T00:00:00Z"}
    daily.run("future", logical_date=dt.datetime.now(dt.UTC).isoformat(), **future)
    daily.set_source("corrected")
    daily.clear(scheduled)
    assert daily.get("read") == "corrected"


def test_a_test_run_that_is_dated_in_the_future_blocks_nothing(anywhere):
    values = iter(["future", "today"])
    with anywhere.dag(schedule="@daily", start_date=day(1)) as dag:
        barca_task(task_id="read")(lambda: next(values))()
    anywhere.run(dag, logical_date=dt.datetime(2099, 1, 1, tzinfo=dt.UTC)).succeeded()
    anywhere.run(dag, logical_date=dt.datetime.now(dt.UTC)).succeeded()
    assert get(f"{dag.dag_id}.read") == "today"


def test_the_last_run_for_a_day_wins_be_it_manual_backfilled_or_cleared(operate):
    daily = operate("fixed_day")

    def standing():
        return daily.get("read", partition=on(5)), daily.export("2024-01-05.json")

    by_hand = daily.run(1, logical_date=at(5, hour=9))
    backfilled = daily.backfill(2, at(5))
    assert standing() == (2, 2)

    for value, run_id in [(3, by_hand), (4, backfilled)]:
        daily.set_source(value)
        daily.clear(run_id)
        assert standing() == (value, value)
    assert daily.announced("read") == [by_hand, backfilled] * 2


def test_the_last_run_for_a_partition_key_wins(operate):
    hourly, key = operate("fixed_key"), "2024-01-05T09:00:00"
    first = hourly.run(1, partition_key=key)
    hourly.run(2, partition_key=key)
    hourly.set_source(3)
    hourly.clear(first)
    assert (hourly.get("read"), hourly.get("read", Artifact).partition) == (3, {"partition_key": key})


def test_ts_gives_each_hour_a_partition_whose_last_run_wins(anywhere):
    values = iter(["nine", "ten", "nine, corrected"])
    with anywhere.dag(schedule="@hourly", start_date=day(1)) as dag:
        barca_task(task_id="read", partition_on="ts")(lambda: next(values))()
    nine, ten = day(5).replace(hour=9), day(5).replace(hour=10)
    anywhere.run(dag, logical_date=nine).succeeded()
    anywhere.run(dag, logical_date=ten).succeeded()
    anywhere.run(dag, logical_date=nine, run_after=nine).succeeded()

    results = {each.partition["ts"]: each.load() for each in get(f"{dag.dag_id}.read", list[Artifact])}
    assert results == {nine.isoformat(): "nine, corrected", ten.isoformat(): "ten"}


def test_in_an_hourly_dag_an_earlier_hour_does_not_displace_the_days_result(anywhere):
    with anywhere.dag(schedule="@hourly", start_date=day(1)) as dag:
        barca_task(task_id="read", partition_on="ds")(lambda logical_date=None: logical_date.hour)()
    for hour in (10, 9):
        anywhere.run(dag, logical_date=day(5).replace(hour=hour)).succeeded()
    assert get(f"{dag.dag_id}.read", partition=on(5)) == 10


@pytest.mark.parametrize("upstream", ["step", "task"])
def test_clearing_only_the_last_step_gains_nothing_and_a_full_clear_does(operate, upstream):
    daily = operate(f"last_after_{upstream}")
    first = daily.run("wrong", logical_date=at(5, hour=1))
    second = daily.run("corrected", logical_date=at(5, hour=2))

    daily.clear(first, "last")
    assert (daily.get("last"), daily.announced("last")) == ("corrected", [first, second])
    assert second in daily.warnings(first, "last")

    daily.set_source("corrected again")
    daily.clear(first)
    assert daily.get("last") == "corrected again"


def test_finishing_slowly_and_a_retry_gain_nothing(operate):
    daily = operate("retried_day")
    daily.hold_next()
    slow = daily.run("wrong", logical_date=at(5, hour=2), state=None)
    daily.wait_until_held()
    quick = daily.backfill("corrected", at(5))
    daily.release(failing=True)
    daily.ended(slow)

    assert daily.get("unsteady", run_id=slow) == "wrong"
    assert (daily.get("unsteady"), daily.announced("unsteady")) == ("corrected", [quick])


def test_without_a_timetable_clearing_an_old_run_displaces_nothing(operate):
    manual = operate("unscheduled")
    old, new = manual.run(1), manual.run(2)
    manual.set_source(3)
    manual.clear(old)
    assert (manual.get("read"), manual.announced("read")) == (2, [old, new])
    assert "does not stand" in manual.warnings(old, "read")
    assert new in manual.warnings(old, "read")

    manual.publish(4, "unscheduled.read")
    manual.clear(new)
    assert manual.get("read") == 4
    manual.run(5)
    assert manual.get("read") == 5


def test_a_correction_beats_the_version_before_whichever_runs_or_is_cleared_last(operate):
    consumer = operate("corrected")
    consumer.hold_next()
    consumer.publish(1, "corrected_prices", on(5))
    consumer.wait_until_held()
    consumer.publish(2, "corrected_prices", on(5))
    consumer.cluster.wait(lambda: consumer.events("unsteady"), "the correction's run")
    consumer.release()
    before, correction = consumer.finished(2)
    assert consumer.get("unsteady") == 2

    consumer.clear(correction)
    consumer.clear(before)
    assert (consumer.get("unsteady"), consumer.announced("unsteady")) == (2, [correction, correction])


def test_a_replay_beats_its_original_and_a_full_clear_beats_the_replay(operate):
    consumer = operate("replayed")
    consumer.set_source("first")
    consumer.publish(1, "replayed_prices", on(5))
    (original,) = consumer.finished(1)

    consumer.set_source("replayed")
    consumer.barca("replay", "replayed_prices")
    consumer.finished(2)
    assert consumer.get("with_source") == [1, "replayed"]

    consumer.set_source("cleared")
    consumer.clear(original)
    assert consumer.get("with_source") == [1, "cleared"]
