"""The records of sinks, sensors and watchers."""

import socket
import threading

import polars as pl
import pytest
from airflow.models.asset import AssetEvent, AssetModel
from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session
from sqlalchemy import delete

from airflow_provider_barca import BarcaError, barca_task, sink
from airflow_provider_barca.gc import notes, plan
from airflow_provider_barca.storage import locks
from airflow_provider_barca.storage.locks import LOCK, lock
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.watchers import ledger as ledgers
from airflow_provider_barca.watchers.claims import Claim, claims_folder
from airflow_provider_barca.watchers.ledger import Ledger, LedgerEntry
from tests.gc.past import collect
from tests.stores import open_store


@pytest.fixture(autouse=True)
def no_day_of_grace(monkeypatch):
    monkeypatch.setattr(plan, "UNKNOWN_WRITER_SECONDS", 0)


def keys(folder):
    return list(open_store().objects.keys(folder))


def exporter(airflow, url, partition_on="store"):
    with airflow.dag() as dag:

        @barca_task(partition_on=partition_on)
        @sink(f"{url}/hive/")
        def step():
            return pl.DataFrame({"a": [1]})

        step()
    return lambda store: airflow.run(dag, conf={"partition": {"store": store}}).succeeded()


def remove(url, folder):
    exports = open_object_store(url)
    exports.delete(list(exports.keys(folder)))


def test_a_sinks_record_goes_once_its_files_have(anywhere, store_url):
    export = exporter(anywhere, url := f"{store_url}-out")
    export("north")
    of_north = keys("sinks/")
    export("south")
    collect()
    assert len(keys("sinks/")) > len(of_north)
    remove(url, "hive/store=south/")
    collect(older_than="1h")
    assert len(keys("sinks/")) > len(of_north)
    collect()
    assert keys("sinks/") == of_north
    export("north"), export("south")


def test_a_layout_goes_only_with_the_last_record_that_needs_it(local, tmp_path):
    whole, by_store = exporter(local, url := str(tmp_path / "out"), partition_on=()), exporter(local, url)
    whole("north"), remove(url, ""), collect()
    assert keys("sinks/") == []
    whole("north"), remove(url, ""), by_store("north"), collect()
    by_store("south")


def test_nothing_is_left_of_a_partitioned_export_that_was_removed_or_never_written(anywhere, store_url):
    export = exporter(anywhere, url := f"{store_url}-out")
    export("north"), export("south"), remove(url, "")
    open_store().objects.put(f"sinks/v1/failed/turn/{LOCK}", b"")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(locks, "LEASE_SECONDS", 0.3)
        collect()
    assert keys("sinks/") == []
    export("north"), export("south")


def test_the_marks_of_a_mapped_run_and_the_notes_of_removals_go_after_airflow_has_forgotten_it(local, monkeypatch):
    with local.dag() as dag:
        barca_task(task_id="step", partition_on="n")(lambda n: n).expand(n=[1, 2])
    old, _ = local.run(dag), local.run(dag)

    def left():
        collect()
        return [sum(folder in key for key in keys("")) for folder in ("/remnants/", "/removed/")]

    assert left() == [1, 1]
    monkeypatch.setattr(notes, "REMOVALS_KEPT_SECONDS", 0)
    assert left() == [1, 1]
    with create_session() as session:
        session.execute(delete(DagRun).filter_by(dag_id=dag.dag_id, run_id=old.run_id))
    assert left() == [0, 0]


def test_a_folder_that_gc_may_not_see_proves_nothing(local, tmp_path, monkeypatch):
    export = exporter(local, url := str(tmp_path / "out"))
    export("north"), export("south")
    before = keys("sinks/")
    monkeypatch.setattr(socket, "gethostname", lambda: "another-host")
    (tmp_path / "out").rename(tmp_path / "unmounted")
    collect()
    assert keys("sinks/") == before
    (tmp_path / "unmounted").rename(tmp_path / "out")
    remove(url, "hive/store=south/")
    collect()
    assert len(keys("sinks/")) == len(before) - 2


def test_a_record_that_a_sink_has_renewed_meanwhile_stays(local, tmp_path):
    export = exporter(local, url := str(tmp_path / "out"))
    export("north")
    remove(url, "")
    written, layout = notes.of_removed_exports(open_store().objects, float("inf"))
    export("north")
    for record in (written, layout):
        assert not notes.forget_export(open_store().objects, record) and record.key in keys("sinks/")


def test_whoever_waits_for_a_lock_that_is_removed_takes_a_new_one(tmp_path):
    objects, held = open_object_store(str(tmp_path)), []

    def wait():
        with lock(objects, "turn/"):
            held.append(objects.stat(f"turn/{LOCK}"))

    with lock(objects, "turn/"):
        (waiter := threading.Thread(target=wait)).start()
        waiter.join(0.1)
        objects.delete([f"turn/{LOCK}"])
    waiter.join()
    assert held[0]


def test_the_notes_of_a_run_go_once_airflow_has_forgotten_it(local, tmp_path):
    export = exporter(local, tmp_path / "out")
    export("north")
    of_north, deleted = keys("makers/"), export("south")
    collect()
    assert len(keys("makers/")) == 2 * len(of_north) > 0
    with create_session() as session:
        session.execute(delete(DagRun).filter_by(dag_id=deleted.dag_id, run_id=deleted.run_id))
    collect()
    assert keys("makers/") == of_north


def test_a_watcher_loses_only_repeated_pages_and_claims_that_nothing_can_ask_for(local, monkeypatch):
    monkeypatch.setattr(ledgers, "_VOLUME_PAGES", 2)
    name, objects = f"drop:{local.dag().dag_id}", open_store().objects
    ledger, stale = Ledger(objects, name), Ledger(objects, name)
    entries = [
        LedgerEntry(subject, f"digest {number}", payload={"partition": {}}) for number, subject in enumerate("aabaa")
    ]
    spent, still_an_event, *others = entries  # Then the newest of b, one that may be sent again, and the newest of a.
    for entry in entries:
        ledger.append([entry])
        ledger.save(f"{claims_folder('dag')}/{entry.id}", Claim("dag", "run"))
    ledger.note_announced(3)
    with create_session() as session:
        session.add(asset := AssetModel(name=name, uri=name))
        session.flush()
        session.add(AssetEvent(asset_id=asset.id, extra={"payload": still_an_event.event}))
    collect()

    claimed = [each.rpartition("/")[2] for each in ledger.names("claims")]
    assert claimed == [entry.id for entry in (still_an_event, *others)] and spent.id not in claimed
    assert ledger.names("pages") == ["pages/000002/00"]
    assert list(Ledger(objects, name).entries()) == entries
    with pytest.raises(BarcaError, match="Another watcher"):
        stale.append([LedgerEntry("c")])
