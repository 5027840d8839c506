"""The sample store of format 2 still opens. It is unpacked into a folder, so it has also been moved."""

import datetime as dt
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

from airflow_provider_barca import Artifact, BarcaError, File, get
from airflow_provider_barca.cache.records import TaskRecords, remembered
from airflow_provider_barca.catalog.entries import Entry
from airflow_provider_barca.compat.xcom_rows import decode_row
from airflow_provider_barca.datasets.context import StartingEvent
from airflow_provider_barca.datasets.events import event_artifact
from airflow_provider_barca.datasets.lookup import find_results
from airflow_provider_barca.datasets.pins import Pins
from airflow_provider_barca.datasets.producer_runs import ProducerRuns
from airflow_provider_barca.formats.model import EXTENSIONS
from airflow_provider_barca.gc.activity import Activity
from airflow_provider_barca.gc.plan import held_by_tasks
from airflow_provider_barca.sinks.records import HiveLayout, SinkRecords, Written
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.identity import existing_store_id
from airflow_provider_barca.store.lineage import StartingInput
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.reading import read_as
from airflow_provider_barca.watchers.claims import Claim, Header, claims_folder
from airflow_provider_barca.watchers.file_drop.history import History
from airflow_provider_barca.watchers.ledger import Ledger
from airflow_provider_barca.xcom.tested import newest_rows
from tests.lasting import format2_contents as given
from tests.lasting.contents import DAY, pushed, small
from tests.lasting.format2_contents import BUCKET, NEXT_DAY, URL, results
from tests.lasting.opening import Archive, assert_same, first_event, kept, numbers
from tests.local_airflow import LocalAirflow, day
from tests.stores import label, open_catalog, open_directory, open_store, record

ARCHIVE = Archive(given.SAMPLE)
opens = ARCHIVE.opens
NORTH = {"ds": DAY, "store": "north"}
SOUTH = {"ds": DAY, "store": "south"}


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


def row(sample, name):
    return decode_row(kept(sample, f"xcom/{name}"), open_store)


def sales(partition):
    return get("sample_sales.clean", Artifact, partition=partition)


@opens(*(f"store/artifacts/*.{ending}" for ending in ("parquet", "arrow", "csv", "json", "pkl", "txt", "npy")))
@opens("store/artifacts/*/" + "[0-9a-f]" * 32, "store/pickles/*", "store/catalog/v1/*/history/*")
def every_format(sample):
    artifacts = {name: get(f"sample_formats.{name}", Artifact) for name in results()}
    assert {each.format for each in artifacts.values()} == {*EXTENSIONS, "npy"}
    for name, (expected, _) in results().items():
        assert_same(artifacts[name].load(type(expected) if artifacts[name].table_type else None), expected)
    assert ((file := get("sample_formats.file", File)).name, file.read_text()) == ("note.txt", "é")
    assert ((several := get("several"))["count"], several["table"]["n"].tolist()) == (1, [3])
    assert (get("total"), get("of_batch"), get("of_many")) == (3, 2, given.MANY_FILES)


@opens("store/catalog/v1/*/partitions/*", "store/catalog/v1/*/runs/*")
def the_indexes(sample):
    assert numbers("sample_sales.clean", partition={"ds": DAY}) == [1, 2]
    assert numbers("sample_sales.clean", partition={"store": "south"}) == [2]
    assert get("thinned", run_id="run2") == [2]


@opens("store/catalog/v1/drop_*/history/*", "store/artifacts/drop_*")
def a_drops_copies_and_the_rank_and_lineage_of_what_they_made(sample):
    copy = open_catalog("drop:sample_deliveries").standing(NORTH)
    assert copy.load(File).read_bytes() == ARCHIVE.files[f"in/sales/north/{DAY}.csv"]
    result = sales(NORTH)
    assert (result.rank.rule, result.rank.position, result.rank.arrival.newest) == ("arrival", *[copy.came_at] * 2)
    assert copy.came_at < result.rank.read_at < result.stored_at < result.published_at
    (read,) = result.inputs
    assert (read.dataset, read.partition, read.digest) == (copy.dataset, NORTH, copy.digest)
    assert result.read_lineage().sources == [StartingInput(copy.dataset, NORTH, f"north/{DAY}.csv")]
    versions = open_catalog("drop:sample_rosters").results()
    assert [each.load(File).read_text().split()[-1] for each in versions] == ["north", "north", "west", "south"]


@opens("store/artifacts/sample_rows.of_many-*.meta")
def a_large_lineage(sample):
    paths = [f"s3://{BUCKET}/in/many/{number:02}.csv" for number in range(given.MANY_FILES)]
    assert [each.path for each in get("of_many", Artifact).inputs] == paths


@opens("store/artifacts/sample_formats.wide-*.meta", "airflow/events/dataset.json")
def a_large_schema(sample):
    announced = event_artifact(kept(sample, "events/dataset"), open_store())
    assert announced == get("wide", Artifact)
    assert announced.schema == tuple((name, "int64") for name in results()["wide"][0].columns)


@opens("store/artifacts/sample_mapped.*", "airflow/events/whole.json", "airflow/xcom/parts.json")
def mapped_results(sample):
    assert (numbers("sample_mapped.part"), numbers("sample_mapped.silent")) == ([1, 3], [7])
    whole = event_artifact(kept(sample, "events/whole"), open_store())
    assert (whole.rows, [part.producer.map_index for part in whole.read_parts()]) == (2, [0, 2])
    parts = row(sample, "parts")
    assert (parts["place"], parts["skipped"], [each.load() for each in parts["artifacts"]]) == ([0, 0], [], [None])


@opens("store/catalog/v1/sample_open.letters-*/history/*")
def a_partition_that_a_correction_emptied(sample):
    emptied = open_catalog("sample_open.letters").standing(SOUTH)
    assert (emptied.read_parts(), numbers("sample_open.letters")) == ([], [len("north")])


@opens("store/catalog/v1/*/scopes/*", "airflow/events/overtaken.json")
def a_late_run_brings_back_no_partition_that_the_correction_lacks(sample):
    with pytest.MonkeyPatch.context() as patch:
        LocalAirflow(patch).run(given.dag_of_open_stores(), started_by=[kept(sample, "events/overtaken")]).succeeded()
    assert open_catalog("sample_open.letters").standing({"ds": DAY, "store": "west"}).read_parts() == []
    assert numbers("sample_open.letters") == [len("north")]


@opens("store/catalog/v1/*/pending/*")
def a_result_that_does_not_count_yet(sample):
    (artifact,) = open_catalog("pending").pending()
    assert artifact.load(pl.DataFrame).equals(small(6)) and open_catalog("pending").newest() is None


@opens("store/catalog/v1/*/retracted/*")
def a_result_that_no_longer_counts(sample):
    (path,) = sample.glob("store/catalog/v1/*/retracted/*")
    retracted = Artifact.parse(path.read_bytes(), open_store())
    assert open_catalog("sample_retracted.step").is_retracted(Entry.of(retracted))
    assert (retracted.load(), get("sample_retracted.step")) == (["2024-01-02"], ["2024-01-01"])


@opens("store/catalog/v1/*/changes/*")
def the_changes(sample):
    changes = open_catalog("sample_sales.clean").changes
    last, *earlier = changes.read(changes.keys_since(day(1)))
    south = sales(SOUTH)
    assert (last.partition, last.digest, last.came_at) == (SOUTH, south.digest, south.came_at)
    assert (last.entry, [each.partition for each in earlier]) == (Entry.of(south), [SOUTH, NORTH])


@opens("store/gc/v1/removed/*", "store/catalog/v1/*/remnants/*", "airflow/xcom/removed.json")
def what_gc_removed(sample):
    with pytest.raises(BarcaError, match="has removed some partitions"):
        get("thinned", run_id="run1")
    with pytest.raises(BarcaError, match="was removed by `airflow barca gc` on 2027-01-05"):
        row(sample, "removed").load()


@opens("store/gc/v1/hits/*", "airflow/xcom/cached.json")
def what_gc_took_from_a_cache(sample):
    running = Activity(set(), set(), set(), {(slug("sample_collected"), slug("step")): 0})
    held = held_by_tasks(open_store().objects, running, time.time() + 60)
    assert [key for key in held if "/sample_collected.step-" in key] == [row(sample, "cached").key]


@opens("store/cache/v1/tasks/*/last/*", "store/cache/v1/tasks/*/results/*", "store/cache/v1/facts/*")
@opens("store/cache/v1/tasks/*/failures/*")
def the_cache(sample):
    hit = sales(SOUTH)
    records = TaskRecords(open_store(), hit.producer)
    (original,) = records.result(records.last_key().parts).artifacts(open_store()).values()
    assert (original.key, original.producer) == (hit.key, hit.cached_from)
    file = kept(sample, "events/watcher")["extra"]["file"]
    question = f"the digest of s3://{BUCKET}/in/sales/{file['key']} {file['stamp']}"
    assert remembered(open_store(), question, lambda: None) == file["digest"]
    failed = label(dag_id="sample_failed", task_id="step", run_id=kept(sample, "failed_run")).producer
    assert TaskRecords(open_store(), failed).has_failure(1)


def pins_of(result, start_date=None):
    run = SimpleNamespace(**vars(result.producer), start_date=start_date, clear_number=0)
    return Pins(open_store(), run)


@opens("store/pins/v1/*/00000000.json", "airflow/report_run.json")
def what_a_run_was_given(sample):
    total = get("total", Artifact)
    pins = pins_of(total, dt.datetime.fromisoformat(kept(sample, "report_run")["start_date"]))
    found, read_at = pins.fixed("sample_sales.clean", f"[[('ds', ['{DAY}'])], [], None]", list)
    assert (found, read_at) == ([(NORTH, sales(NORTH)), (SOUTH, sales(SOUTH))], total.rank.read_at)


@opens("store/pins/v1/*/started/*")
def when_a_task_began(sample):
    result = get("of_many", Artifact)
    assert result.producer.run_after < pins_of(result).start_of("many") == result.rank.read_at


@opens("store/makers/v1/*", "airflow/failed_run.json")
def who_made_which_partition(sample):
    makers = ProducerRuns(open_store().objects, "sample_report")
    (maker,) = makers.of({"ds": DAY})
    assert (maker.run_id, maker.partition) == (kept(sample, "report_run")["run_id"], {"ds": DAY})
    assert ProducerRuns(open_store().objects, "sample_failed").knows(kept(sample, "failed_run"))


@opens("store/sinks/v1/*/written.json", "store/sinks/v1/*/layout.json")
def what_sinks_wrote(sample):
    records = SinkRecords(open_store(), None)
    place = f"s3://{BUCKET}/exports"
    scope = f"ds={DAY}/store=north"
    assert records.read(f"{place}/sales", HiveLayout) == HiveLayout(("ds", "store"), ("paid",), "parquet")
    present = {info.key: info.version for info in open_object_store(f"{URL}/exports/sales").scan(f"{scope}/")}
    assert records.read(f"{place}/sales/{scope}", Written).files == present != {}
    single = records.read(f"{place}/north.csv", Written)
    assert open_object_store(single.root).stat("north.csv").version == single.files["north.csv"]
    assert (single.writers[""].partition, single.writers[""].entry) == (NORTH, Entry.of(sales(NORTH)))


@opens("store/tested/v1/catalog/*/history/*", "store/tested/v1/catalog/*/runs/*", "store/tested/v1/xcom/*")
def what_tasks_test_left(sample):
    (newest,) = find_results("tested", tested=True)
    (pushed_row,) = newest_rows("sample_rows", "tested", "return_value")
    assert find_results("tested", run_id=newest.producer.run_id, tested=True) == [newest]
    assert decode_row(pushed_row.row, open_store).key == newest.key and newest.load(pl.DataFrame).equals(small(4))


@opens("store/watchers/v1/drop_*/claims/*", "store/watchers/v1/drop_*/pages/*", "store/watchers/v1/*/volumes/*")
def the_history_of_drops(sample):
    history = History("sample_deliveries")
    seen = sorted(history.entries(), key=lambda each: each.path)
    assert [Path(each.path).stem for each in seen] == [DAY, "ignored", DAY]
    north, ignored, _ = history.fates("sample_sales", seen)
    assert (north.run_id, ignored) == (sales(NORTH).producer.run_id, None)
    assert [each.is_current for each in History("sample_rosters").entries()] == [False, False, True, True]
    assert [each.path for each in History("sample_busy").entries()] == [f"{n}.parquet" for n in range(100)]


@opens("store/watchers/v1/drop_*/start.json", "store/watchers/v1/drop_*/announced.json")
def a_drop_goes_on_with_the_next_file(sample):
    inbox = open_object_store(f"{URL}/in/sales")
    inbox.put(key := f"west/{DAY}.csv", b"n\n3\n")
    try:
        assert first_event(given.deliveries())["file"]["key"] == key
    finally:
        inbox.delete([key])


@opens(*(f"store/watchers/v1/sample_days-*/{name}" for name in ("announced.json", "progress.json", "pages/*")))
def when_complete_goes_on_with_the_day_that_waited(sample):
    for store in ("north", "south"):
        record(open_catalog("sample_sales.clean"), small(8), partition={"ds": NEXT_DAY, "store": store})
    assert first_event(given.whole_days())["partition"] == {"ds": NEXT_DAY}


@opens("store/watchers/v1/sample_days-*/start.json")
def when_complete_finishes_a_first_look_that_was_cut_short(sample):
    next(sample.glob("store/watchers/v1/sample_days-*/progress.json")).unlink()
    when_complete_goes_on_with_the_day_that_waited(sample)


@opens("store/watchers/v1/sample_days_drop_*", "store/watchers/v1/sample_late-*")
def the_ledgers_of_an_awaited_drop_and_of_a_timeout(sample):
    awaited = Ledger(open_store().objects, "sample_days/drop:sample_rosters")
    assert sorted(each.payload["partition"]["ds"] for each in awaited.entries()) == [DAY, NEXT_DAY]
    assert (awaited.announced(), awaited.load("start", dict)["ignored"]) == (2, {})
    late = Ledger(open_store().objects, "sample_late")
    (timeout,) = late.entries()
    assert "lacks store=east" in timeout.payload["failure"] and late.announced() == timeout.number
    for name, field in [("start", "at"), ("progress", "looked_at")]:
        assert abs(dt.datetime.fromisoformat(late.load(name, dict)[field]) - timeout.at) < dt.timedelta(minutes=1)


@opens(*(f"airflow/xcom/{name}.json" for name in ("artifact", "file", "batch", "calls", *pushed())))
def xcom_rows(sample):
    def pulled(name, as_type=None):
        return read_as(row(sample, name), as_type)

    for name in ("small", "large", "lookalike"):
        assert_same(pulled(name), pushed()[name])
    assert_same(pulled("artifact"), results()["json"][0])
    assert_same(pulled("table", pl.DataFrame), pushed()["table"])
    assert (pulled("nested")["at"], pulled("nested")["tables"][0]["n"].tolist()) == (pushed()["nested"]["at"], [2])
    assert pulled("batch", pl.DataFrame).rows() == [(1, True, "north"), (2, False, "south")]
    assert pulled("file", File).read_bytes() == ARCHIVE.files[f"in/sales/north/{DAY}.csv"]
    calls = [(partition, result.load(pl.DataFrame)["n"].item()) for partition, result in row(sample, "calls").calls]
    assert calls == [({"store": "north"}, 1), ({"store": "south"}, 2)]


@opens("airflow/events/watcher.json", "airflow/events/complete.json", "store/identity.json")
@opens("store/watchers/v1/sample_days-*/claims/*")
def events_of_watchers(sample):
    file, whole = (Header.of(StartingEvent(**kept(sample, f"events/{name}"))) for name in ("watcher", "complete"))
    assert (file.subject, whole.subject) == (f"s3://{BUCKET}/in/sales/north/{DAY}.csv", f"ds={DAY}")
    assert file.store == whole.store == existing_store_id(open_store().objects) != ""
    claim = Ledger(open_store().objects, "sample_days").load(f"{claims_folder('sample_report')}/{whole.id}", Claim)
    assert claim == Claim("sample_report", kept(sample, "report_run")["run_id"])


@pytest.mark.parametrize("check", dict.fromkeys(ARCHIVE.checks.values()), ids=lambda check: check.__name__)
def test_it_opens(check, sample):
    check(sample)


def test_every_result_loads(sample):
    catalogs = map(open_catalog, open_directory().names())
    loaded = [part.load() for catalog in catalogs for result in catalog.results() for part in result.read_parts()]
    assert len(loaded) == 37


def test_every_file_is_of_a_kind_that_is_opened():
    assert ARCHIVE.unopened() == []


@pytest.mark.parametrize("kind", ARCHIVE.kinds_of_record())
def test_a_record_of_a_later_version_says_to_upgrade(kind, sample, caplog):
    ARCHIVE.assert_later_version_says_to_upgrade(kind, sample, caplog)


def test_it_names_no_machine():
    ARCHIVE.assert_names_no_machine()
