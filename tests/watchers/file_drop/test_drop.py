"""What a step makes of a drop, in real runs."""

import json
import os
from argparse import Namespace
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest
from airflow.sdk import DAG, Asset
from airflow.serialization.serialized_objects import LazyDeserializedDAG

from airflow_provider_barca import BarcaError, File, FileDrop, barca_task, get
from airflow_provider_barca.cli import files
from airflow_provider_barca.watchers.file_drop.history import History
from tests.cli.running import in_a_pipe
from tests.watchers.driving import until, watching

pytestmark = pytest.mark.in_memory


def consumer(local, drop, meanwhile=lambda: None, schedule=None):
    """A Dag whose step `read` takes the drop, and the list of the tables that it was given."""
    seen = []
    with local.dag(schedule=schedule or [drop]) as dag:

        @barca_task
        def read(table: pl.DataFrame):
            seen.append(table.to_dicts())
            meanwhile()
            return table

        read(drop)
    return dag, seen


def announced(drop, count=1):
    with watching(drop) as events:
        return events.take(count)


def test_a_file_arrives_as_its_own_table_and_its_path_partitions_the_result(local, start, inbox):
    inbox.put("north/2024-01-31.csv", "a\n1\n")
    drop = inbox.drop("{store}/{ds}.csv")
    dag, seen = consumer(local, drop)
    start(dag, *announced(drop)).succeeded()
    assert seen == [[{"a": 1}]]
    assert get(f"{dag.dag_id}.read").to_dict("records") == [{"a": 1, "ds": "2024-01-31", "store": "north"}]


def test_each_dag_processes_a_version_once_and_a_replay_does_so_again(local, start, folder):
    folder.put("a.csv", "a\n1\n")
    (event,) = announced(drop := folder.drop())
    (first, seen), (second, seen_by_second) = consumer(local, drop), consumer(local, drop)
    assert [start(dag, event).states["read"] for dag in (first, first, second)] == ["success", "skipped", "success"]
    assert local.run(first, started_by=[event]).states == {"read": "success"}
    assert (len(seen), len(seen_by_second)) == (2, 1)


def test_a_retry_and_later_steps_of_the_claiming_run_go_on(local, start, folder):
    folder.put("a.csv", "a\n1\n")
    drop = folder.drop()
    with local.dag(schedule=[drop]) as dag:

        @barca_task(retries=1, retry_delay=0)
        def flaky(file: File, ti=None):
            assert ti.try_number > 1
            return file.name

        @barca_task
        def later(name, table: pd.DataFrame):
            return [name, len(table)]

        later(flaky(drop), drop)
    start(dag, *announced(drop)).succeeded()
    assert get(f"{dag.dag_id}.later") == ["a.csv", 1]


@pytest.mark.database
def test_a_file_that_was_changed_touched_or_removed_is_read_as_it_came(local, start, folder):
    for name in "abc":
        folder.put(f"{name}.csv", "a\n1\n")
    events = announced(drop := folder.drop(), 3)
    folder.put("a.csv", "a\n2\n")
    os.utime(f"{folder.url}/b.csv", (1, 1))
    os.remove(f"{folder.url}/c.csv")
    dag, seen = consumer(local, drop)
    outcomes = [start(dag, event) for event in events]
    assert [outcome.states["read"] for outcome in outcomes] == ["success"] * 3
    assert seen == [[{"a": 1}]] * 3
    history = History(folder.name)
    assert [fate.state for fate in history.fates(dag.dag_id, history.entries())] == ["success"] * 3


def test_a_change_during_the_step_does_not_reach_its_result(local, start, inbox):
    inbox.put("a.csv", "a\n1\n")
    dag, _ = consumer(local, drop := inbox.drop(), lambda: inbox.put("a.csv", "a\n2\n"))
    outcome = start(dag, *announced(drop))
    assert (outcome.states, len(outcome.events)) == ({"read": "success"}, 1)
    assert get(f"{dag.dag_id}.read")["a"].tolist() == [1]


@pytest.mark.parametrize("reader", [pl.LazyFrame, duckdb.DuckDBPyRelation, pd.DataFrame])
def test_a_parquet_file_that_is_cut_short_under_a_step_is_read_whole(local, start, folder, reader):
    pl.DataFrame({"a": range(10_000)}).write_parquet(path := f"{folder.url}/a.parquet", compression="uncompressed")
    with local.dag(schedule=[drop := folder.drop("*.parquet")]) as dag:

        @barca_task
        def read(table: reader):
            os.truncate(path, 100)
            return table

        read(drop)
    start(dag, *announced(drop)).succeeded()
    assert get(f"{dag.dag_id}.read")["a"].tolist() == list(range(10_000))


@pytest.mark.database
def test_a_file_that_was_caught_being_rewritten_with_the_same_bytes_is_not_lost(local, start, folder):
    folder.put("a.csv", "a\n1\n2\n")
    (event,) = announced(drop := folder.drop())
    (quick, seen_by_quick), (slow, seen_by_slow) = consumer(local, drop), consumer(local, drop)
    start(quick, event).succeeded()
    Path(folder.url, "a.csv").write_text("a\n1\n")
    assert [start(dag, event).states["read"] for dag in (quick, slow, slow)] == ["skipped", "success", "skipped"]
    assert seen_by_quick == seen_by_slow == [[{"a": 1}, {"a": 2}]]
    history = History(folder.name)
    assert [fate.state for fate in history.fates(slow.dag_id, history.current_versions())] == ["success"]


def test_a_batch_takes_each_unclaimed_file_once_in_its_newest_version(local, start, folder):
    with watching(drop := folder.drop("{store}.csv")) as watched:
        events = []
        for name, value in [("claimed", 0), ("north", 1), ("north", 2), ("south", 3), ("west", 4)]:
            folder.put(f"{name}.csv", f"a\n{value}\n")
            events.append(watched.next())
    folder.put("west.csv", "a\n5\n")
    dag, seen = consumer(local, drop)
    start(dag, events[0]).succeeded()
    start(dag, *reversed(events), events[3]).succeeded()
    assert seen[1:] == [[{"a": 2}], [{"a": 3}], [{"a": 4}]]
    assert get(f"{dag.dag_id}.read", pl.DataFrame).rows() == [(0, "claimed"), (2, "north"), (3, "south"), (4, "west")]


def test_two_files_that_come_to_one_partition_are_refused(local, start, folder):
    folder.put("north-morning.csv", "a\n1\n")
    folder.put("north-evening.csv", "a\n2\n")
    first, second = announced(drop := folder.drop("{store}-*.csv"), 2)
    dag, _ = consumer(local, drop)
    start(dag, first).succeeded()
    assert "Add a dimension" in start(dag, second).error


@pytest.mark.parametrize("size", [2, 21])
def test_two_batches_of_other_files_for_the_same_partitions_are_refused(local, start, folder, size):
    for number in range(size):
        folder.put(f"monday/{number}/a.csv", "a\n1\n"), folder.put(f"monday/{number}/b.csv", "a\n2\n")
    events = announced(drop := folder.drop("{ds}/{store}/*.csv"), 2 * size)
    first, second = ([event for event in events if name in str(event)] for name in ("/a.csv", "/b.csv"))
    dag, _ = consumer(local, drop)
    start(dag, *first).succeeded()
    assert "Add a dimension" in start(dag, *second).error
    local.run(dag, started_by=first).succeeded()
    assert get(f"{dag.dag_id}.read")["a"].tolist() == [1] * size


@pytest.mark.parametrize("size", [2, 21])
def test_batches_for_other_partitions_are_both_kept_and_may_replace_a_files_own_result(local, start, folder, size):
    for number in range(2 * size):
        folder.put(f"monday/{number}.csv", "a\n1\n")
    events = announced(drop := folder.drop("{ds}/{store}.csv"), 2 * size)
    dag, _ = consumer(local, drop)
    for batch in (events[1:2], events[:size], events[size:]):
        local.run(dag, started_by=batch).succeeded()
    assert sorted(map(int, get(f"{dag.dag_id}.read")["store"])) == list(range(2 * size))
    local.run(dag, started_by=events[1:2]).succeeded()
    assert sorted(map(int, get(f"{dag.dag_id}.read")["store"])) == list(range(2 * size))


def test_a_step_that_splits_a_batch_by_store_takes_the_correction_of_one(local, start, folder):
    for store in ("north", "south"):
        folder.put(f"{store}.csv", "a\n1\n")
    north, south = announced(drop := folder.drop("{store}.csv"), 2)
    with local.dag(schedule=[drop]) as dag:
        barca_task(task_id="pick", partition_on="store")(lambda store, files: store)("north", drop)
    start(dag, north, south).succeeded()
    assert local.run(dag, started_by=[north]).states == {"pick": "success"}


def test_the_one_file_that_is_left_of_a_batch_keeps_its_dimensions(local, start, folder):
    for store in ("north", "south"):
        folder.put(f"{store}.csv", "a\n1\n")
    north, south = announced(drop := folder.drop("{store}.csv"), 2)
    dag, _ = consumer(local, drop)
    start(dag, north).succeeded()
    run_id = start(dag, north, south).succeeded().run_id
    assert get(f"{dag.dag_id}.read", run_id=run_id).to_dict("records") == [{"a": 1, "store": "south"}]


def test_tasks_test_takes_the_newest_file_and_claims_nothing(local, start, folder):
    folder.put("north.csv", "a\n1\n")
    folder.put("south.csv", "a;b\n2;007\n")
    os.utime(f"{folder.url}/north.csv", (1, 1))
    drop, seen = folder.drop("{store}.csv", read_options={"types": {"a": "text"}}), []
    with local.dag(schedule=[drop]) as dag:

        @barca_task
        def read(table: pl.DataFrame, store=None):
            seen.append((store, table.to_dicts()))

        read(drop)
    local.test_task(dag, "read").succeeded()
    assert start(dag, announced(drop, 2)[1]).states == {"read": "success"}
    assert seen == [("south", [{"a": "2", "b": "007"}])] * 2


def test_a_run_that_no_file_started_needs_a_partition_to_choose_by(local, folder):
    dag, seen = consumer(local, folder.drop("{store}.csv"))
    assert "no file matches" in local.run(dag, conf={"partition": {"store": "north"}}).error
    folder.put("north.csv", "a\n1\n")
    folder.put("south.csv", "a\n2\n")
    assert '{"partition": {"store": ...}}' in local.run(dag).error
    local.run(dag, conf={"partition": {"store": "north"}}).succeeded()
    assert seen == [[{"a": 1}]]


def test_a_step_is_skipped_when_the_other_of_two_drops_started_the_run(local, start, folder):
    folder.put("a.txt", "")
    tables, texts = folder.drop(), folder.drop("*.txt", name="texts")
    dag, _ = consumer(local, tables, schedule=tables | texts)
    assert start(dag, *announced(texts)).states == {"read": "skipped"}


def test_only_a_dag_that_watchers_alone_start_is_made_to_catch_up(local, folder):
    drop = folder.drop()
    schedules = [[drop], drop | folder.drop(name="other"), drop | Asset("other"), "@daily"]
    assert [consumer(local, drop, schedule=each)[0].catchup for each in schedules] == [True, True, False, False]


def test_a_dag_serializes_the_same_each_time(folder):
    def parsed():
        with DAG("same", schedule=[drop := folder.drop()]) as dag:
            barca_task(len)(drop)
        return LazyDeserializedDAG.from_dag(dag).hash

    assert parsed() == parsed()


@pytest.mark.database
def test_files_tells_what_became_of_each_version(local, start, folder, capsys):
    with watching(drop := folder.drop("*")) as watched:
        dag, _ = consumer(local, drop)
        folder.put("done.csv", "a\n1\n")
        run_id = start(dag, watched.next()).run_id
        for name, text in [("done.csv", "a\n1\n"), ("edited.csv", "a\n1\n"), ("edited.csv", "a\n2\n"), ("x.pq", "")]:
            before = len(History(folder.name).entries())
            folder.put(name, text)
            until(lambda before=before: len(History(folder.name).entries()) > before)
    capsys.readouterr()
    files.run(Namespace(name=folder.name, path=None, json=True))
    told = json.loads(capsys.readouterr().out)["files"]
    assert [(Path(each["path"]).name, each["passed_over"] or each["dags"][dag.dag_id]) for each in told] == [
        ("done.csv", {"state": "success", "run_id": run_id}),
        ("done.csv", "the same bytes"),
        ("edited.csv", {"state": "superseded", "run_id": None}),
        ("edited.csv", {"state": "missed", "run_id": None}),
        ("x.pq", "has no parquet footer"),
    ]
    history = History(folder.name)
    (missed,) = history.missed_by(dag.dag_id, history.current_versions())
    assert [run["subject"] for run in in_a_pipe("replay", folder.name, "--missed", "--dry-run")["runs"]] == [
        missed.path
    ]
    local.run(dag, started_by=[missed.event]).succeeded()
    assert history.missed_by(dag.dag_id, history.current_versions()) == []
    with pytest.raises(SystemExit, match=f"those that have are {folder.name}"):
        files.run(Namespace(name="misspelt", path=None, json=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "a b?"}, "letters, digits"),
        ({"existing": "skip"}, '"process" or "ignore"'),
        ({"poke_interval": 0}, "more than 0 seconds"),
        ({"settle": "2"}, "0 or more seconds"),
        ({"marker": "a/b"}, "name of a file"),
        ({"read_options": {"delimeter": ";"}}, "delimiter"),
        ({"path": "/in/{run_id}.csv"}, "key of Airflow's context"),
        ({"path": "/in/{{ ds }}.csv"}, "takes no template"),
        ({"path": Path(__file__).parent}, "is a folder"),
    ],
)
def test_a_bad_option_fails_when_the_dag_is_parsed(options, message):
    with pytest.raises(BarcaError, match=message):
        FileDrop(**{"path": "/in/*.csv", "name": "in", **options})
