import datetime as dt
import random

import pytest
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca import Artifact, BarcaDataset, BarcaError, barca_task, when_complete
from airflow_provider_barca.compat.task_states import AirflowTaskStates
from airflow_provider_barca.storage.local import LocalObjectStore
from airflow_provider_barca.watchers.ledger import Ledger
from airflow_provider_barca.watchers.when_complete import watcher
from tests.stores import label, open_catalog, record, record_format1
from tests.watchers.driving import until, watching

LAST = "9999"


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    monkeypatch.setattr(watcher, "_LOCAL_INTERVAL", 0.005)
    monkeypatch.setattr(watcher, "_REMOTE_INTERVAL", 0.005)
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", str(tmp_path / "store"))


def whole_days(*datasets, stores=("north", "south"), **options):
    return when_complete(*datasets or ["sales"], per="ds", expect={"store": stores}, name="whole_days", **options)


def sell(ds, *stores, value=0, **labelled):
    for store in stores:
        record(open_catalog("sales"), value, partition={"ds": ds, "store": store}, **labelled)


def announced(events):
    """Every entry that started a run, once the watcher has caught up."""
    marker = f"{LAST}-{random.random()}"
    sell(marker, "east", "north", "south")  # The watcher takes days in order, and this one sorts last.
    until(lambda: (extra := events.next()["extra"])["partition"]["ds"] == marker and "failure" not in extra)
    entries = Ledger(open_catalog("sales").objects, "whole_days").entries()
    return [
        entry.payload.get("failure") or entry.payload["partition"]["ds"]
        for entry in entries
        if not entry.passed_over and LAST not in entry.subject
    ]


def test_a_day_is_announced_when_whole_and_again_when_its_content_changes(store_url, monkeypatch):
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", store_url)
    sell("1", "north", "south")
    sell("2", "north")
    with watching(whole_days()) as events:
        assert events.next()["extra"]["partition"] == {"ds": "1"}
        sell("1", "south")  # The same content.
        sell("2", "south")
        assert announced(events) == ["1", "2"]
        sell("1", "south", value=1)
        assert announced(events) == ["1", "2", "1"]


def test_a_merged_result_of_format_1_counts_for_each_partition_that_it_covers():
    def merge(*pairs, **partition):
        covers = [{"ds": ds, "store": store} for ds, store in pairs]
        record_format1(open_catalog("sales"), 0, partition=partition, covers=covers)

    merge(("1", "north"), ("1", "south"), ds="1")
    sell("2", "north")
    with watching(whole_days()) as events:
        assert announced(events) == ["1"]
        merge(("2", "south"), ("3", "south"), store="south")
        assert announced(events) == ["1", "2"]
        sell("2", "south")  # The same bytes, but now the day can be read by itself.
        assert announced(events) == ["1", "2", "2"]


def test_clearing_an_old_run_is_noticed_and_a_superseded_result_is_not():
    long_ago = dt.datetime(2020, 1, 1, tzinfo=dt.UTC)
    sell("1", "north", "south", run_after=long_ago)
    sell("2", "north", "south")
    with watching(whole_days()) as events:
        assert announced(events) == ["1", "2"]
        sell("1", "north", value=1, run_after=long_ago)
        sell("2", "north", value=1, run_after=long_ago)
        assert announced(events) == ["1", "2", "1"]


def test_what_changed_while_it_was_down_is_announced_even_a_change_and_back():
    for day in "123":
        sell(day, "north", "south")
    with watching(whole_days()) as events:
        announced(events)
    sell("1", "north", value=1)
    sell("2", "north", value=1)  # Day 2's run may have read this.
    sell("2", "north")
    sell("3", "north")
    for _ in range(2):
        with watching(whole_days()) as events:
            assert announced(events) == ["1", "2", "3", "1", "2"]


def test_editing_expect_starts_nothing_for_days_that_are_done():
    sell("1", "north", "south")
    sell("2", "north")
    with watching(whole_days()) as events:
        assert announced(events) == ["1"]
    with watching(whole_days(stores=["north", "south", "east"])) as events:
        assert announced(events) == ["1"]
        sell("1", "north", value=1)
        assert announced(events) == ["1", "1"]
    with watching(whole_days(stores="north")) as events:
        assert announced(events) == ["1", "1", "2"]


def test_existing_days_can_be_ignored_until_they_change():
    sell("1", "north", "south")
    sell("2", "north")
    with watching(whole_days(existing="ignore", timeout=1e-6)) as events:
        ledger = Ledger(open_catalog("sales").objects, "whole_days")
        until(lambda: ledger.load("progress", dict))
        assert announced(events) == []
        sell("1", "north", value=1)
        sell("2", "south")
        assert announced(events) == ["1", "2"]


def test_each_dataset_needs_the_expected_values_of_the_dimensions_that_it_has():
    sell("1", "north")
    with watching(whole_days("sales", BarcaDataset("weather"), timeout=1e-6)) as events:
        assert "sales lacks store=south; weather has nothing for it." in events.next()["extra"]["failure"]
        sell("1", "south")
        record(open_catalog("weather"), 0, partition={"ds": "1"})
        assert "failure" not in events.next()["extra"]


def test_a_misspelt_dimension_does_not_make_every_day_whole():
    sell("1", "north")
    with watching(when_complete("sales", per="ds", expect={"shop": ["north"]}, timeout=1e-6, name="days")) as events:
        assert "none of the Datasets has the dimension 'shop'" in events.next()["extra"]["failure"]


def test_a_timeout_fails_a_run_once_and_the_late_part_completes_the_day(local, start):
    seen = []
    with local.dag(schedule=[asset := whole_days(timeout=0.2)]) as dag:

        @barca_task(retries=2)
        def report(parts: list[Artifact], ds=None):
            seen.append((ds, [part.partition["store"] for part in parts]))

        report(BarcaDataset("sales"))
    sell("1", "north")
    with watching(asset) as events:
        assert "ds=1 was still not complete" in start(dag, events.next()).error
    with watching(asset) as events:
        sell("1", "south")
        event = until(lambda: "failure" not in (each := events.next())["extra"] and each)
        failure, day = announced(events)
    assert "sales lacks store=south" in failure and day == "1"
    assert [start(dag, event).states["report"] for _ in range(2)] == ["success", "skipped"]
    assert seen == [("1", ["north", "south"])]


def test_a_result_counts_once_its_task_has_succeeded_even_if_the_worker_died(monkeypatch):
    catalog = open_catalog("sales")
    sell("1", "north")
    catalog.stage(catalog.store.save(0, label("sales", partition={"ds": "1", "store": "south"})))
    monkeypatch.setattr(AirflowTaskStates, "succeeded", lambda *_: None)
    with watching(whole_days()) as events:
        assert announced(events) == []
        monkeypatch.setattr(AirflowTaskStates, "succeeded", lambda *_: True)
        assert events.next()["extra"]["partition"] == {"ds": "1"}


def test_a_mapped_result_whose_last_index_is_skipped_completes_the_day(local):
    with local.dag() as dag:

        @barca_task(dataset="sales", partition_on=("ds", "store"))
        def part(n, dag_run):
            if n:
                raise AirflowSkipException if dag_run.conf["skip"] else ValueError
            return n

        part.expand(n=[0, 1])
    south = {"partition": {"ds": "1", "store": "south"}}
    sell("1", "north")
    with watching(whole_days()) as events:
        local.run(dag, conf=south | {"skip": False})
        assert announced(events) == []
        local.run(dag, conf=south | {"skip": True}).succeeded()
        assert events.next()["extra"]["partition"] == {"ds": "1"}


def test_a_change_from_a_host_whose_clock_is_behind_is_noticed():
    sell("1", "north")
    with watching(whole_days()) as events:
        announced(events)
        catalog = open_catalog("sales")
        catalog.changes._place_of = lambda now, place=catalog.changes._place_of: place(now - dt.timedelta(minutes=5))
        record(catalog, 0, partition={"ds": "1", "store": "south"})
        assert events.next()["extra"]["partition"] == {"ds": "1"}


def test_a_restart_and_a_correction_read_only_the_day_that_changed(monkeypatch):
    monkeypatch.setattr(watcher, "_LONG_LOOK_BACK", dt.timedelta(0))
    monkeypatch.setattr(watcher, "_SHORT_LOOK_BACK", dt.timedelta(0))
    for day in range(40):
        sell(str(day), "north", "south")
    with watching(whole_days()) as events:
        events.take(40)
        until(lambda: Ledger(open_catalog("sales").objects, "whole_days").load("progress", dict))
    sell("7", "north", value=1)
    read, get = [], LocalObjectStore.get
    monkeypatch.setattr(LocalObjectStore, "get", lambda self, key: read.append(key) or get(self, key))
    with watching(whole_days()) as events:
        until(lambda: events.next()["extra"]["_barca_watcher"]["id"].startswith("41-"))
    assert len({key for key in read if "/history/" in key}) == 2


def test_a_step_that_is_given_the_asset_is_told_what_to_take_instead(local):
    with pytest.raises(BarcaError, match=r"give the step BarcaDataset\('sales'\)"):
        local.receive(None, whole_days())


@pytest.mark.parametrize(
    ("datasets", "options", "message"),
    [
        ((), {}, "one or more whole BarcaDatasets"),
        ((BarcaDataset("a").last("ds"),), {}, "one or more whole BarcaDatasets"),
        (("days",), {}, "one of its own"),
        (("a",), {"per": []}, "per= of days is empty"),
        (("a",), {"expect": ["north"]}, "is a dict"),
        (("a",), {"expect": {"store": []}}, "one or more values"),
        (("a",), {"expect": {"ds": ["1"]}}, "no dimension that per= names"),
        (("a",), {"expect": {"a": range(1000), "b": range(1000)}}, "over 100,000"),
        (("a",), {"timeout": -1}, "more than 0 seconds"),
    ],
)
def test_a_bad_option_fails_when_the_dag_is_parsed(datasets, options, message):
    with pytest.raises(BarcaError, match=message):
        when_complete(*datasets, **{"per": "ds", "name": "days", **options})
