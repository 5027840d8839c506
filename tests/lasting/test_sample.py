"""The store that an earlier release wrote still opens. It is unpacked into a folder, so it has also been moved."""

import shutil
import time
from pathlib import Path

import polars as pl
import pytest

from airflow_provider_barca import Artifact, BarcaError, File, get
from airflow_provider_barca.cache.records import TaskRecords, remembered
from airflow_provider_barca.compat.xcom_rows import decode_row
from airflow_provider_barca.datasets.context import StartingEvent
from airflow_provider_barca.datasets.events import event_artifact
from airflow_provider_barca.datasets.lookup import find_results
from airflow_provider_barca.datasets.producer_runs import ProducerRuns
from airflow_provider_barca.formats.model import EXTENSIONS
from airflow_provider_barca.gc.activity import Activity
from airflow_provider_barca.gc.plan import held_by_tasks
from airflow_provider_barca.sinks.records import HiveLayout, SinkRecords, Written
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.reading import read_as
from airflow_provider_barca.watchers.claims import Header
from airflow_provider_barca.watchers.file_drop.history import History
from airflow_provider_barca.xcom.tested import newest_rows
from tests.cli.running import refusal
from tests.lasting.contents import BUCKET, DAY, SAMPLE, URL, deliveries, pushed, results, small, whole_days
from tests.lasting.opening import Archive, assert_same, first_event, kept, numbers
from tests.local_airflow import day
from tests.stores import label, open_catalog, open_directory, open_store, record

ARCHIVE = Archive(SAMPLE)
opens = ARCHIVE.opens


@pytest.fixture(scope="module")
def bucket(s3_server):
    ARCHIVE.fill_bucket(s3_server.client(), BUCKET)
    return s3_server.env("sample_s3")


@pytest.fixture
def sample(bucket, airflow_db, tmp_path, monkeypatch):
    ARCHIVE.unpack(tmp_path)
    for name, value in (bucket | {"AIRFLOW__BARCA__STORE": str(tmp_path / "store")}).items():
        monkeypatch.setenv(name, value)
    yield tmp_path
    shutil.rmtree(tmp_path)


@opens(*(f"store/artifacts/*{ending}" for ending in (".parquet", ".arrow", ".csv", ".json", ".pkl", ".txt")))
@opens("store/artifacts/*/" + "[0-9a-f]" * 32, "store/pickles/*", "store/catalog/v1/*/history/*")
def every_format(sample):
    artifacts = {name: get(f"sample_formats.{name}", Artifact) for name in results()}
    assert {each.format for each in artifacts.values()} == set(EXTENSIONS)
    for name, (expected, _) in results().items():
        assert_same(artifacts[name].load(type(expected) if artifacts[name].table_type else None), expected)
    assert ((file := get("sample_formats.file", File)).name, file.read_text()) == ("note.txt", "é")
    assert ((several := get("several"))["count"], several["table"]["n"].tolist()) == (1, [3])
    assert (get("sample_formats.duckdb")["huge"][0], get("total")) == (1 << 100, 3)


@opens("store/catalog/v1/*/partitions/*", "store/catalog/v1/*/runs/*")
def the_indexes(sample):
    assert numbers("sample_sales.clean", partition={"ds": DAY}) == [1, 2]
    assert numbers("sample_sales.clean", partition={"store": "south"}) == [2]
    assert get("remnant", run_id="run2") == [[2], [2]]


@opens("store/catalog/v1/*/skipped/*", "store/catalog/v1/*/sealed/*")
def mapped_results_with_a_part_missing(sample):
    assert (numbers("sample_mapped.part"), numbers("sealed")) == ([1, 3], [5])


@opens("store/catalog/v1/*/pending/*")
def a_result_that_does_not_count_yet(sample):
    (artifact,) = open_catalog("pending").pending()
    assert artifact.load(pl.DataFrame).equals(small(6)) and open_catalog("pending").newest() is None


@opens("store/catalog/v1/*/changes/*")
def the_changes(sample):
    changes = open_catalog("sample_sales.clean").changes
    assert [each.partition["store"] for each in changes.read(changes.keys_since(day(1)))] == ["south", "south", "north"]


@opens("store/gc/v1/removed/*", "store/catalog/v1/*/remnants/*")
def what_gc_removed(sample):
    with pytest.raises(BarcaError, match="has removed some partitions"):
        get("thinned", run_id="run1")
    with pytest.raises(BarcaError, match="was removed by `airflow barca gc` on 2027-01-04"):
        get("remnant", run_id="run1")


@opens("store/gc/v1/hits/*")
def what_gc_took_from_a_cache(sample):
    running = Activity(set(), set(), set(), {(slug("sample_collected"), slug("step")): 0})
    held = held_by_tasks(open_store().objects, running, time.time() + 60)
    assert len([key for key in held if "/sample_collected.step-" in key]) == 1


@opens("store/cache/v1/tasks/*/last/*", "store/cache/v1/tasks/*/results/*", "store/cache/v1/facts/*")
@opens("store/cache/v1/tasks/*/failures/*")
def the_cache(sample):
    hit = get("sample_sales.clean", Artifact, partition={"store": "south"})
    records = TaskRecords(open_store(), hit.producer)
    (original,) = records.result(records.last_key().parts).artifacts(open_store()).values()
    assert (original.key, original.producer) == (hit.key, hit.cached_from)
    event = kept(sample, "events/watcher")["extra"]["file"]
    question = f"the digest of s3://{BUCKET}/in/{event['key']} {event['stamp']}"
    assert remembered(open_store(), question, lambda: None) == event["digest"]
    failed = label(dag_id="sample_failed", task_id="step", run_id=kept(sample, "failed_run")).producer
    assert TaskRecords(open_store(), failed).has_failure(1)


@opens("store/pins/v1/*", "airflow/*_run.json")
def what_an_unfinished_run_was_given(sample):
    """`gc` spares it. The run itself reads again."""
    run = slug("sample_report"), slug(kept(sample, "report_run"))
    held = held_by_tasks(open_store().objects, Activity(set(), {run}, {run}, {}), time.time() + 60)
    assert {each.key for each in get("sample_sales.clean", list[Artifact])} <= held


@opens("store/makers/v1/*")
def who_made_which_partition(sample):
    makers = ProducerRuns(open_store().objects, "sample_report")
    ((maker,), run_id) = makers.of({"ds": DAY}), kept(sample, "report_run")
    assert (maker.run_id, maker.partition, makers.knows(run_id)) == (run_id, {"ds": DAY}, True)


@opens("store/sinks/v1/*/written.json", "store/sinks/v1/*/layout.json")
def what_sinks_wrote(sample):
    records, place, scope = SinkRecords(open_store(), None), f"s3://{BUCKET}/exports", f"ds={DAY}/store=north"
    assert records.read(f"{place}/sales", HiveLayout) == HiveLayout(("ds", "store"), ("paid",), "parquet")
    present = {info.key: info.version for info in open_object_store(f"{URL}/exports/sales").scan(f"{scope}/")}
    assert records.read(f"{place}/sales/{scope}", Written).files == present != {}
    assert records.read(f"{place}/north.csv", Written).writers[""].dataset == "sample_sales.clean"


@opens("store/tested/v1/catalog/*/history/*", "store/tested/v1/catalog/*/runs/*", "store/tested/v1/xcom/*")
def what_tasks_test_left(sample):
    (newest,), (row,) = find_results("tested", tested=True), newest_rows("sample_rows", "tested", "return_value")
    assert find_results("tested", run_id=newest.producer.run_id, tested=True) == [newest]
    assert decode_row(row.row, open_store) == newest and newest.load(pl.DataFrame).equals(small(4))


@opens("store/watchers/v1/*/claims/*", "store/watchers/v1/*/pages/*", "store/watchers/v1/*/volumes/*")
def the_history_of_drops(sample):
    history = History("sample_deliveries")
    seen = sorted(history.entries(), key=lambda each: each.path)
    assert [Path(each.path).stem for each in seen] == [DAY, "ignored", DAY, "late"]
    north, ignored, *_ = history.fates("sample_sales", seen)
    assert (north.run_id, ignored) == (get("clean", Artifact, partition={"store": "north"}).producer.run_id, None)
    assert [each.path for each in History("sample_busy").entries()] == [f"{n}.parquet" for n in range(100)]


@opens(*(f"store/watchers/v1/drop_*/{name}" for name in ("start.json", "announced.json", "returns/*")))
def a_drop_goes_on_with_the_file_that_was_handed_back(sample):
    event = first_event(deliveries())
    assert (event["file"]["key"], event["only_dag"]) == ("west/late.csv", "sample_sales")


@opens(*(f"store/watchers/v1/sample_days-*/{name}.json" for name in ("announced", "progress")))
def when_complete_goes_on_with_the_next_day(sample):
    for store in ("north", "south"):
        record(open_catalog("sample_sales.clean"), small(8), partition={"ds": "2024-02-01", "store": store})
    assert first_event(whole_days())["partition"] == {"ds": "2024-02-01"}


@opens("store/watchers/v1/sample_days-*/start.json")
def when_complete_finishes_a_first_look_that_was_cut_short(sample):
    next(sample.glob("store/watchers/v1/sample_days-*/progress.json")).unlink()
    when_complete_goes_on_with_the_next_day(sample)


@opens(*(f"airflow/xcom/{name}.json" for name in ("artifact", "file", "batch", *pushed())))
def xcom_rows(sample):
    def pulled(name, as_type=None):
        return read_as(decode_row(kept(sample, f"xcom/{name}"), open_store), as_type)

    for name in ("small", "large", "lookalike"):
        assert_same(pulled(name), pushed()[name])
    assert_same(pulled("artifact"), results()["json"][0])
    assert_same(pulled("table", pl.DataFrame), pushed()["table"])
    assert (pulled("nested")["at"], pulled("nested")["tables"][0]["n"].tolist()) == (pushed()["nested"]["at"], [2])
    assert pulled("batch", pl.DataFrame).rows() == [(1, True, "north"), (2, False, "south")]
    assert pulled("file", File).read_bytes() == ARCHIVE.files[f"in/north/{DAY}.csv"]


@opens("airflow/events/dataset.json", "airflow/events/watcher.json")
def events(sample):
    assert event_artifact(kept(sample, "events/dataset"), open_store()).load() == results()["json"][0]
    assert Header.of(StartingEvent(**kept(sample, "events/watcher"))).subject == f"s3://{BUCKET}/in/north/{DAY}.csv"


# `gc` looks in its notes of hits only for the keys of files, which needs no version.
RECORDS = [kind for kind in ARCHIVE.kinds_of_record() if "/hits/" not in kind]


@pytest.mark.parametrize("check", dict.fromkeys(ARCHIVE.checks.values()), ids=lambda check: check.__name__)
def test_it_opens(check, sample):
    check(sample)


def test_every_result_loads(sample):
    catalogs = map(open_catalog, open_directory().names())
    loaded = [part.load() for catalog in catalogs for result in catalog.results() for part in result.read_parts()]
    assert len(loaded) == 28


def test_every_file_is_of_a_kind_that_is_opened():
    assert ARCHIVE.unopened() == []


@pytest.mark.parametrize("kind", [kind for kind in ARCHIVE.checks if kind not in RECORDS])
def test_a_check_needs_the_files_that_it_claims_to_open(kind, sample):
    for name in ARCHIVE.files_of(kind):
        (sample / name).unlink()
    with pytest.raises((AssertionError, BarcaError, FileNotFoundError, pytest.fail.Exception)):
        ARCHIVE.checks[kind](sample)


@pytest.mark.parametrize("kind", RECORDS)
def test_a_record_of_a_later_version_says_to_upgrade(kind, sample, caplog):
    ARCHIVE.assert_later_version_says_to_upgrade(kind, sample, caplog)


@pytest.mark.parametrize("folder", ["catalog", "pins", "tested", "cache", "gc"])
def test_gc_says_to_upgrade_where_a_later_release_has_a_folder(folder, sample):
    shutil.copytree(sample / "store" / folder / "v1", sample / "store" / folder / "v2")
    assert "Upgrade airflow-provider-barca" in refusal("gc", "--older-than", "0s", "--yes")


def test_it_names_no_machine():
    ARCHIVE.assert_names_no_machine()
