"""
Release 0.1.0 wrote this sample, by running the Dags of `reruns_dags.py` and their watchers on moto's S3.

| Dag | What it left |
|---|---|
| `old_daily` | 10, then 11, with no partition, exported to `latest.csv` |
| `old_sales` | Days 1 to 4, each exported. Day 2 was corrected to 20, and day 4 was run by hand |
| `old_merged`, `old_after_merged` | A merged result of days 1 and 2. The first also has day 3, and a Hive sink |
| `old_overtaken` | The same merged result, whose day 2 has since been replaced |
| `old_parts`, `old_day_parts` | Three parts, replaced by a second run: with no partition, and for a day |
| `old_sites` | Three indexes with a partition each, replaced by a second run |
| `old_cleared`, `old_failed`, `old_skipped` | Three parts, of which the second was cleared, failed or was skipped |
| `old_fragment`, `old_day_fragment` | A consumer's result that is made from only one part |
| `old_pending`, `old_pending_part` | A result and a part whose workers died before they were committed |
| `old_clean`, `old_each_file` | The results of a `{store}/{ds}.csv` drop and of a `*.csv` drop |
| `old_report` | The results and pins of runs that `when_complete` started |

Each drop's ledger has a corrected file, a file that came again with the same bytes, and an entry that Airflow never
got. The first also has an ignored file. `airflow/` holds events, XCom rows and ids from Airflow's database.

The tests use only what users do, so they hold however a later release reads the store.
"""

import json
import os
import re
import shutil
import uuid

import polars as pl
import pytest
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModelV2
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import task
from airflow.sdk.execution_time import supervisor
from airflow.utils.session import create_session
from sqlalchemy import update

from airflow_provider_barca import Artifact, BarcaDataset, BarcaError, barca_task, get
from tests.cli.running import in_a_pipe
from tests.gc.past import collect, set_state
from tests.lasting.opening import Archive
from tests.lasting.reruns_dags import BUCKET, SAMPLE, by_store, dag, loose, whole_days
from tests.local_airflow import day
from tests.watchers.driving import watching
from tests.watchers.fixtures import no_pauses, start  # noqa: F401

ARCHIVE = Archive(SAMPLE)
FILES = ARCHIVE.files
D1, D2, D3, D4 = (f"2024-01-0{number}" for number in (1, 2, 3, 4))

STANDING = [
    ("old_daily.make", None, [11]),
    ("old_sales.make", None, [1, 20, 3, 4]),
    ("old_sales.make", {"ds": D2}, [20]),
    ("old_merged.kept", None, [1, 2, 3]),
    ("old_merged.kept", {"ds": [D1, D2]}, [1, 2]),
    ("old_merged.total", {"ds": [D1, D2]}, [3]),
    ("old_merged.total", {"ds": D3}, [3]),
    ("old_after_merged.kept", None, [1, 2]),
    ("old_overtaken.kept", {"ds": D2}, [20]),
    ("old_parts.part", None, [10, 20, 30]),
    ("old_day_parts.part", None, [10, 20, 30, 4, 5, 6]),
    ("old_day_parts.part", {"ds": D1}, [10, 20, 30]),
    ("old_sites.part", None, [10, 20, 30]),
    ("old_sites.part", {"site": "b"}, [20]),
    ("old_cleared.part", None, [1, 20, 3]),
    ("old_failed.part", None, [1, 2, 3]),
    ("old_skipped.part", None, [1, 3]),
    ("old_pending.make", None, [1]),
    ("old_clean.kept", None, [10, 2, 3]),
    ("old_clean.kept", {"store": "north"}, [10, 3]),
    ("old_each_file.kept", None, [10]),
    ("old_report.total", {"ds": D1}, [12]),
]
REPLACED = [
    ("old_daily.make", "replaced", [10]),
    ("old_sales.make", "day 2", [2]),
    ("old_parts.part", "replaced", [1, 2, 3]),
    ("old_day_parts.part", "replaced", [1, 2, 3]),
    ("old_sites.part", "replaced", [1, 2, 3]),
    ("old_clean.kept", "north replaced", [1]),
    ("old_each_file.kept", "a replaced", [1]),
    ("old_report.total", "replaced", [3]),
]


class Bucket:
    def __init__(self, client):
        self.client = client

    def fill(self):
        """The delivered and exported files, as they were."""
        self.client.create_bucket(Bucket=BUCKET)
        for key in self.keys(""):
            if key not in FILES:
                self.client.delete_object(Bucket=BUCKET, Key=key)
        for key in FILES:
            if key.startswith(("in/", "exports/")):
                self.put(key, FILES[key])

    def keys(self, prefix):
        return [each["Key"] for each in self.client.list_objects_v2(Bucket=BUCKET, Prefix=prefix).get("Contents", [])]

    def put(self, key, content):
        self.client.put_object(Bucket=BUCKET, Key=key, Body=content)

    def exported(self, prefix):
        keys = [key for key in self.keys(f"exports/{prefix}") if not key.endswith("_SUCCESS")]
        files = {key: self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in keys}
        return [n for key in keys for n in (pl.read_csv if key.endswith(".csv") else pl.read_parquet)(files[key])["n"]]


@pytest.fixture
def bucket(s3_server):
    (bucket := Bucket(s3_server.client())).fill()
    return bucket


@pytest.fixture(autouse=True)
def sample(local, s3_server, tmp_path, monkeypatch):
    for name, content in FILES.items():
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        os.utime(path, (day(20).timestamp(),) * 2)  # `gc` gives some files at least a day.
    for name, value in s3_server.env("sample_s3").items():
        monkeypatch.setenv(name, value)
    yield tmp_path
    shutil.rmtree(tmp_path)


def kept(name):
    return json.loads(FILES[f"airflow/{name}.json"])


def run_of(dataset, note):
    return kept("runs")[f"{dataset.partition('.')[0]} {note}"]


def numbers(dataset, partition=None, run=None):
    return get(dataset, pl.DataFrame, partition, run and run_of(dataset, run))["n"].to_list()


def backfill(local, name, n, on):
    return local.run(dag(name), conf={"n": n}, logical_date=day(on), run_after=day(on)).succeeded()


def test_the_results_that_stood_still_stand():
    assert [(dataset, partition, numbers(dataset, partition)) for dataset, partition, _ in STANDING] == STANDING


def test_each_run_still_has_what_it_made():
    made = [
        *REPLACED,
        ("old_overtaken.kept", "merged", [1, 2]),
        ("old_cleared.part", "standing", [1, 20, 3]),
        ("old_skipped.part", "standing", [1, 3]),
        ("old_fragment.total", "fragment", [20]),
        ("old_day_fragment.total", "fragment", [20]),
        ("old_each_file.kept", "b", [2]),
    ]
    assert [(dataset, run, numbers(dataset, run=run)) for dataset, run, _ in made] == made
    assert numbers("old_sites.part", {"site": "c"}, "replaced") == [3]


def test_artifacts_say_what_they_are():
    south = get("old_clean.kept", Artifact, {"store": "south"})
    assert (south.partition, south.rows) == ({"ds": D1, "store": "south"}, 1)
    assert south.producer.run_id == run_of("old_clean", "south")
    parts = get("old_cleared.part", list[Artifact])
    assert [(part.producer.map_index, part.load()["n"][0]) for part in parts] == [(0, 1), (1, 20), (2, 3)]
    merged = get("old_merged.kept", Artifact, run_id=run_of("old_merged", "merged"))
    assert merged.load(pl.DataFrame).rows() == [(1, D1), (2, D2)]


@pytest.mark.parametrize(
    ("dataset", "partition"),
    [
        ("old_merged.total", {"ds": D1}),
        ("old_merged.total", None),
        ("old_overtaken.total", {"ds": D1}),
        ("old_overtaken.total", None),
    ],
)
def test_a_total_of_two_days_does_not_pass_for_one(dataset, partition):
    with pytest.raises(BarcaError, match="replay"):
        numbers(dataset, partition)


def test_some_parts_do_not_pass_for_all():
    with pytest.raises(BarcaError, match=re.escape("old_fragment.total")):
        numbers("old_fragment.total")
    with pytest.raises(BarcaError, match="no result"):
        numbers("old_failed.part", run="failed")


def test_a_result_is_not_whole_while_one_of_its_parts_is_pending():
    assert numbers("old_pending_part.part") in ([1, 2, 3], [10, 20, 30])


@pytest.mark.parametrize(
    ("dataset", "expected"), [("old_pending.make", [2]), ("old_pending_part.part", [10, 20, 30])], ids=["whole", "part"]
)
def test_a_pending_entry_counts_once_airflow_says_that_it_succeeded(local, dataset, expected):
    with local.dag() as other:
        EmptyOperator(task_id="attempt")
    local.run(other).succeeded()
    attempt = uuid.UUID(kept("pending_attempts")[dataset.partition(".")[0]])
    its_row = update(TaskInstance).filter_by(dag_id=other.dag_id)
    with create_session() as session:
        session.execute(its_row.values(id=attempt))
    try:
        assert numbers(dataset) == expected
    finally:
        with create_session() as session:  # The other tests need a database that does not know the attempt.
            session.execute(its_row.values(id=uuid.uuid4()))


def test_history_status_and_sql():
    def history(*arguments):
        return [(each["run_id"], each["rows"]) for each in in_a_pipe("history", *arguments)]

    assert history("old_parts.part") == [(run_of("old_parts", note), 3) for note in ("standing", "replaced")]
    assert history("old_failed.part") == [(run_of("old_failed", "whole"), 3)]
    days = [(run_of("old_overtaken", "day 2"), 1), (run_of("old_overtaken", "merged"), 2)]
    assert history("old_overtaken.kept", "--partition", f"ds={D2}") == days

    status = {each["dataset"]: each["run_id"] for each in in_a_pipe("status")}
    assert status.keys() >= {dataset for dataset, *_ in STANDING} | {"old_fragment.total"}
    assert status["old_daily.make"] == run_of("old_daily", "standing")
    assert in_a_pipe("status", "old_skipped.part")["rows"] == 2

    by_day = in_a_pipe("sql", "select ds, sum(n)::int as n from old_day_parts.part group by ds order by ds")
    assert by_day == [{"ds": D1, "n": 60}, {"ds": D2, "n": 15}]
    assert in_a_pipe("sql", "select sum(n)::int as n from old_merged.kept") == [{"n": 6}]


def test_files_lists_what_each_drop_saw():
    def seen(drop):
        files = in_a_pipe("files", drop)["files"]
        return sorted((each["path"].split("/", 5)[-1], bool(each["passed_over"])) for each in files)

    assert seen("old_loose") == [
        ("a.csv", False),
        ("a.csv", False),
        ("b.csv", False),
        ("b.csv", True),
        ("c.csv", False),
    ]
    assert seen("old_stores") == [
        ("north/2023-12-31.csv", True),
        *[(f"north/{ds}.csv", False) for ds in (D1, D1, D2)],
        *[(f"south/{D1}.csv", is_passed_over) for is_passed_over in (False, True)],
        (f"south/{D2}.csv", False),
    ]


@pytest.mark.parametrize(("row", "expected"), [("part", [20]), ("merged", [1, 2])])
def test_a_step_reads_an_old_xcom_row(local, monkeypatch, row, expected):
    def run_task_as_before_the_upgrade(ti, task):
        result = run_task(ti, task)
        if ti.task_id == "push":
            with create_session() as session:
                session.execute(update(XComModelV2).filter_by(task_instance_id=ti.id).values(value=kept(f"xcom/{row}")))
        return result

    def read(table: pl.DataFrame):
        return table

    run_task = supervisor.run_task_in_process
    monkeypatch.setattr(supervisor, "run_task_in_process", run_task_as_before_the_upgrade)
    with local.dag() as new:
        barca_task(read)(task(task_id="push")(lambda: 1)())
    outcome = local.run(new)
    set_state(TaskInstance, "failed", dag_id=new.dag_id)  # Or its row would keep the result from another test's `gc`.
    outcome.succeeded()
    assert numbers(f"{new.dag_id}.read") == expected


@pytest.mark.parametrize(("event", "expected"), [("ordinary", [11]), ("corrected_day", [20]), ("site", [20])])
def test_an_old_event_gives_its_result(local, event, expected):
    event = kept(f"events/{event}")
    assert local.receive(pl.DataFrame, BarcaDataset(event["asset"]), started_by=[event])["n"].to_list() == expected


def test_the_old_events_of_watchers_give_their_files_and_days(local, bucket):
    for name, event, total in [
        ("old_clean", "file", 2),
        ("old_each_file", "loose_file", 2),
        ("old_report", "whole_day", 12),
    ]:
        run_id = local.run(dag(name), started_by=[kept(f"events/{event}")]).succeeded().run_id
        assert get(f"{name}.total", pl.DataFrame, run_id=run_id)["n"].to_list() == [total]


def test_a_version_that_an_old_run_claimed_does_not_run_again(start, bucket):  # noqa: F811
    assert start(dag("old_clean"), kept("events/file")).states == {"kept": "skipped", "total": "skipped"}


def test_a_drop_goes_on_with_what_airflow_lacks_and_repeats_nothing(start, bucket):  # noqa: F811
    with watching(by_store()) as events:
        start(dag("old_clean"), events.next()).succeeded()
        bucket.put(f"in/stores/north/{D1}.csv", b"n\n100\n")
        start(dag("old_clean"), events.next()).succeeded()
        assert events.queue.empty()
    assert numbers("old_clean.kept") == bucket.exported("clean/") == [100, 2, 3, 4]


def test_a_drop_with_a_wildcard_goes_on_too(start, bucket):  # noqa: F811
    def total(event):
        run_id = start(dag("old_each_file"), event).succeeded().run_id
        return get("old_each_file.total", pl.DataFrame, run_id=run_id)["n"].item()

    with watching(loose()) as events:
        assert total(events.next()) == 3
        bucket.put("in/loose/d.csv", b"n\n4\n")
        assert total(events.next()) == 4
        assert events.queue.empty()


def test_when_complete_goes_on_with_the_day_that_lacked_a_part(start, bucket):  # noqa: F811
    start(dag("old_clean"), kept("events/unannounced_file")).succeeded()
    with watching(whole_days()) as events:
        start(dag("old_report"), events.next()).succeeded()
        assert events.queue.empty()
    assert (numbers("old_report.total"), bucket.exported("report/")) == ([12, 7], [10, 2, 3, 4])


def test_an_old_parts_event_gives_the_whole_result(local, bucket):
    local.run(dag("old_fragment"), started_by=[kept("events/part")]).succeeded()
    local.run(dag("old_day_fragment"), started_by=[kept("events/day_part")]).succeeded()
    assert numbers("old_fragment.total") == numbers("old_day_fragment.total") == [60]
    assert bucket.exported("fragment.csv") == [10, 20, 30]


def test_an_old_merged_results_event_says_to_replay(local):
    outcome = local.run(dag("old_after_merged"), started_by=[kept("events/merged")])
    assert outcome.states["kept"] == "failed"
    assert "replay" in outcome.error


def test_a_replay_gives_each_day_of_a_merged_result_its_own(local, bucket):
    first, second = kept("events/days")[0], kept("events/corrected_day")
    local.run(dag("old_overtaken"), started_by=[first]).succeeded()
    for event in (first, second):
        local.run(dag("old_merged"), started_by=[event]).succeeded()
    assert numbers("old_overtaken.total") == bucket.exported("overtaken/") == [1, 20]
    assert numbers("old_merged.total") == bucket.exported("merged/") == [1, 20, 3]


def test_a_manual_run_displaces_an_old_daily_result(local, bucket):
    assert len(local.run(dag("old_daily"), conf={"n": 12}).succeeded().events) == 1
    assert numbers("old_daily.make") == bucket.exported("latest.csv") == [12]


def test_a_backfill_of_an_earlier_day_does_not(local, bucket):
    events = backfill(local, "old_daily", 5, on=5).events
    assert (numbers("old_daily.make"), bucket.exported("latest.csv"), events) == ([11], [11], [])


def test_a_backfill_displaces_the_old_result_of_its_own_day(local, bucket):
    backfill(local, "old_sales", 100, on=1)
    backfill(local, "old_sales", 400, on=4)
    assert numbers("old_sales.make") == bucket.exported("sales/") == [100, 20, 3, 400]


def test_a_new_mapped_result_displaces_an_old_one(local):
    local.run(dag("old_parts"), conf={"n": [7, 8, 9]}).succeeded()
    local.run(dag("old_day_parts"), conf={"n": [7, "skip", 9], "partition": {"ds": D1}}).succeeded()
    local.run(dag("old_sites"), conf={"n": [7, "skip", 9]}).succeeded()
    assert numbers("old_parts.part") == [7, 8, 9]
    assert numbers("old_day_parts.part") == [7, 9, 4, 5, 6]
    assert numbers("old_sites.part") == [7, 20, 9]


def test_gc_removes_what_was_replaced_and_keeps_what_stands_whole(local, bucket, sample):
    local.run(dag("old_daily"), conf={"n": 12}).succeeded()
    local.run(dag("old_parts"), conf={"n": [7, 8, 9]}).succeeded()
    for event in (kept("events/days")[0], kept("events/corrected_day")):
        local.run(dag("old_overtaken"), started_by=[event]).succeeded()
    set_state(TaskInstance, "failed", state="running")  # What other tests left would hold on to results.
    for state in ("queued", "running"):
        set_state(DagRun, "failed", state=state)
    replaced = [(dataset, run) for dataset, run, _ in REPLACED]
    replaced += [("old_daily.make", "standing"), ("old_parts.part", "standing"), ("old_overtaken.kept", "merged")]
    paths = {each.path for name, run in replaced for each in get(name, list[Artifact], run_id=run_of(name, run))}

    assert paths <= collect("--yes", "--sole-deployment")

    assert not any(map(os.path.exists, paths))
    for dataset, run in replaced:
        with pytest.raises(BarcaError, match="airflow barca gc"):
            numbers(dataset, run=run)
    newer = {"old_daily.make": [12], "old_parts.part": [7, 8, 9]}
    standing = [(dataset, partition, newer.get(dataset, old)) for dataset, partition, old in STANDING]
    assert [(dataset, partition, numbers(dataset, partition)) for dataset, partition, _ in standing] == standing
    assert [name for name in FILES if name.startswith("store/pins/") and (sample / name).exists()] == []


def test_it_names_no_machine():
    ARCHIVE.assert_names_no_machine()
