"""Drops lose nothing."""

import os
import time
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.sdk.definitions.timetables.assets import AssetTriggeredTimetable

from airflow_provider_barca import Artifact, File, FileDrop, barca_task, get, sink
from airflow_provider_barca.watchers.claims import first_number
from airflow_provider_barca.watchers.ledger import Ledger
from tests.cli.running import in_a_pipe
from tests.gc.past import set_state
from tests.stores import open_store
from tests.watchers.driving import until, watching

pytestmark = pytest.mark.in_memory


def announced(drop, count=1):
    with watching(drop) as events:
        return events.take(count)


def reader(local, drop, **options):
    with local.dag(schedule=[drop]) as dag:

        @barca_task(**options)
        def text(given: File):
            return given.read_text()

        text(drop)
    return dag


def batching(local, drop):
    return local.dag(schedule=AssetTriggeredTimetable(drop, batch_asset_events=True))


def test_a_file_that_is_replaced_three_times_during_a_slow_run_gets_four_runs(operate):
    dag = operate("overwritten")
    dag.hold_next()
    dag.deliver("in", "north.csv", "1")
    dag.wait_until_held()
    for version in "234":
        dag.deliver("in", "north.csv", version)
    dag.release()

    runs = dag.finished(4)
    assert [dag.states(run_id) for run_id in runs] == [{"text": "success"}] * 4
    assert sorted(dag.get("text", run_id=run_id) for run_id in runs) == ["1", "2", "3", "4"]
    assert dag.get("text") == "4"


def test_a_file_that_was_removed_before_its_run_is_processed_cleared_and_replayed(operate):
    dag = operate("removed")
    dag.hold_next()
    dag.deliver("in", "north.csv", "holds the only slot")
    dag.wait_until_held()
    dag.deliver("in", "south.csv", "gone")
    (dag.folder / "in/south.csv").unlink()
    dag.release()
    _, run_id = dag.finished(2)
    assert dag.get("text", run_id=run_id) == "gone"

    dag.clear(run_id)
    assert (dag.states(run_id), dag.get("text", run_id=run_id)) == ({"text": "success"}, "gone")

    dag.barca("replay", "drop:removed_in", "--path", "south.csv")
    *_, replay = dag.finished(3)
    assert dag.get("text", run_id=replay) == "gone"
    assert dag.get("text", Artifact, partition={"store": "south"}).producer.run_id == replay


def test_a_cleared_run_reads_its_own_version_and_does_not_displace_the_correction(operate):
    dag = operate("redelivered")
    dag.deliver("in", "north.csv", "wrong")
    dag.finished(1)
    dag.deliver("in", "north.csv", "corrected")
    before, correction = dag.finished(2)

    dag.clear(before)
    assert (dag.states(before), dag.get("text", run_id=before)) == ({"text": "success"}, "wrong")
    assert (dag.get("text"), dag.announced("text")) == ("corrected", [before, correction])


def test_versions_that_run_in_reverse_order_each_read_their_bytes_and_the_last_stands(local, start, inbox):
    dag, versions = reader(local, drop := inbox.drop("{store}.csv")), {}
    with watching(drop) as events:
        for text in ("wrong", "corrected"):
            inbox.put("north.csv", text)
            versions[text] = events.next()
    for text in ("corrected", "wrong"):
        outcome = start(dag, versions[text])
        assert outcome.states == {"text": "success"}
        assert get(f"{dag.dag_id}.text", run_id=outcome.run_id) == text
    assert get(f"{dag.dag_id}.text") == "corrected"


def test_a_local_file_arrives_as_a_private_copy_on_the_local_disk(folder, anywhere, start):
    folder.put("north.csv", "delivered")
    original, drop, seen = Path(folder.url, "north.csv"), folder.drop("{store}.csv"), []
    with anywhere.dag(schedule=[drop]) as dag:

        @barca_task
        def scribble(given: File):
            seen.append((given, Path(given.path).read_text()))
            Path(given.path).write_text("scribbled")

        scribble(drop) >> scribble(drop)
    start(dag, *announced(drop)).succeeded()

    assert [text for _, text in seen] == ["delivered", "delivered"]
    assert original.read_text() == "delivered"
    assert {(file.name, file.stem, str(file.origin)) for file, _ in seen} == {("north.csv", "north", str(original))}


def test_a_file_keeps_its_name_and_origin_once_it_has_gone(local, start, inbox):
    inbox.put("north.csv", "delivered")
    with local.dag(schedule=[drop := inbox.drop("{store}.csv")]) as dag:

        @barca_task
        def describe(given: File):
            return [given.read_text(), given.name, given.stem, str(given.origin)]

        describe(drop)
    (event,) = announced(drop)
    inbox.objects.delete(["north.csv"])
    start(dag, event).succeeded()

    *facts, origin = get(f"{dag.dag_id}.describe")
    assert facts == ["delivered", "north.csv", "north"]
    assert origin.endswith("/in/north.csv")


def test_thirty_files_under_a_bare_wildcard_all_reach_a_hive_sink(local, start, folder, tmp_path):
    for number in range(30):
        folder.put(f"{number}.csv", f"n\n{number}\n")
    with local.dag(schedule=[drop := folder.drop("*.csv")]) as dag:

        @barca_task
        @sink(f"{tmp_path}/out/")
        def load(rows: pl.DataFrame):
            return rows

        load(drop)
    for event in announced(drop, 30):
        start(dag, event).succeeded()

    assert sorted(pl.read_parquet(f"{tmp_path}/out/**/*.parquet")["n"]) == list(range(30))
    assert sorted(get(f"{dag.dag_id}.load")["n"]) == list(range(30))


@pytest.mark.parametrize(
    ("partition_on", "standing"),
    [(None, [({"file": "a.csv"}, "a"), ({"file": "b.csv"}, "b")]), ((), [({}, "b")])],
    ids=["by default", "unless the step names no dimension"],
)
def test_each_file_under_a_bare_wildcard_is_a_partition(local, start, inbox, partition_on, standing):
    dag = reader(local, drop := inbox.drop("*.csv"), partition_on=partition_on)
    with watching(drop) as events:
        for name in "ab":
            inbox.put(f"{name}.csv", name)
            start(dag, events.next()).succeeded()
    assert [(each.partition, each.load()) for each in get(f"{dag.dag_id}.text", list[Artifact])] == standing


def test_and_never_compares_the_file_dimension(local, start, folder):
    folder.put("orders/monday.csv", "2")
    folder.put("rates/euro.csv", "10")
    orders, rates = (folder.drop(f"{each}/*.csv", name=f"{folder.name}_{each}") for each in ("orders", "rates"))
    with local.dag(schedule=orders & rates) as dag:

        @barca_task
        def convert(amount: File, rate: File):
            return int(amount.read_text()) * int(rate.read_text())

        convert(orders, rates)
    start(dag, *announced(orders), *announced(rates)).succeeded()
    assert get(f"{dag.dag_id}.convert") == 20


def test_a_dag_that_batches_files_gets_each_batch_in_one_call(local, start, folder, tmp_path):
    for number in range(3):
        folder.put(f"{number}.csv", f"n\n{number}\n")
    calls = []
    with batching(local, drop := folder.drop("*.csv")) as dag:

        @barca_task
        @sink(f"{tmp_path}/out/{{{{ run_id }}}}.parquet")
        def load(rows: pl.DataFrame):
            calls.append(rows.height)
            return rows.select("n")

        load(drop)
    *batch, last = announced(drop, 3)
    start(dag, *batch).succeeded()
    start(dag, last).succeeded()
    assert calls == [2, 1]
    assert sorted(pl.read_parquet(f"{tmp_path}/out/*.parquet")["n"]) == [0, 1, 2]


@pytest.mark.parametrize("target", ["all.parquet", "hive/"])
def test_a_dag_that_batches_files_is_refused_a_sink_that_would_replace_earlier_batches(
    local, start, folder, tmp_path, target
):
    for number in range(4):
        folder.put(f"{number}.csv", f"n\n{number}\n")
    with batching(local, drop := folder.drop("*.csv")) as dag:

        @barca_task
        @sink(f"{tmp_path}/out/{target}")
        def load(rows: pl.DataFrame):
            return rows.select("n")

        load(drop)

    def exported():
        return {path: path.read_bytes() for path in tmp_path.glob("out/**/*.parquet")}

    events = announced(drop, 4)
    start(dag, *events[:2])
    before = exported()
    second = start(dag, *events[2:])
    assert second.states == {"load": "failed"}
    assert "batch" in second.error
    assert exported() == before


@pytest.mark.parametrize("existing", ["process", "ignore"])
def test_moving_a_drops_folder_runs_nothing_again(local, start, folder, tmp_path, existing):
    folder.put("early.csv", "early")
    before = folder.drop("{store}.csv", existing=existing)

    def has_looked():
        with suppress(SystemExit):  # The command refuses a drop that has no history yet.
            return in_a_pipe("files", folder.name)["files"]

    with watching(before) as events:
        if existing == "process":
            events.next()
        else:
            until(has_looked)
        folder.put("later.csv", "later")
        number = first_number(events.next()["extra"]["_barca_watcher"]["id"])
        until(lambda: Ledger(open_store().objects, before.name).announced() >= number)

    moved = Path(folder.url).rename(tmp_path / "moved")
    after = FileDrop(f"{moved}/{{store}}.csv", name=folder.name, existing=existing, poke_interval=0.02, settle=0)
    dag = reader(local, after)
    with watching(after) as events:
        # Whatever ran again would come before the second of these.
        for name in ("new", "newer"):
            (moved / ".next").write_text(name)
            (moved / ".next").rename(moved / f"{name}.csv")
            run_id = start(dag, events.next()).succeeded().run_id
            assert get(f"{dag.dag_id}.text", run_id=run_id) == name


@pytest.mark.database
def test_gc_frees_the_copy_of_a_replaced_version_and_keeps_the_current_one(local, start, folder, tmp_path):
    with local.dag(schedule=[drop := folder.drop("{store}.csv")]) as dag:

        @barca_task
        def size(given: File):
            return given.size_bytes

        size(drop)
    versions = ["the replaced version", "the version that is current"]
    with watching(drop) as events:
        for text in versions:
            folder.put("north.csv", text)
            start(dag, events.next()).succeeded()

    def files():
        return [path for path in (tmp_path / "store").rglob("*") if path.is_file()]

    def copies():
        return [text for text in versions if any(path.read_bytes() == text.encode() for path in files())]

    assert copies() == versions
    for path in files():  # gc gives a watcher's files a day, whatever the age.
        os.utime(path, (time.time() - 2 * 86400,) * 2)
    set_state(TaskInstance, "failed", state="running")  # Other tests leave these, and gc spares what they may read.
    for state in ("queued", "running"):
        set_state(DagRun, "failed", state=state)
    in_a_pipe("gc", "--older-than", "0s", "--yes")
    assert copies() == versions[1:]
