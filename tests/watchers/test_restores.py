"""A watcher whose store goes back in time. Airflow starts a watcher again when it fails, and here the test does."""

import shutil
import time

import pytest

from airflow_provider_barca import BarcaError, FileDrop, when_complete
from airflow_provider_barca.watchers import watcher
from airflow_provider_barca.watchers.ledger import Ledger
from tests.stores import open_catalog, open_store, record
from tests.watchers.driving import until, watching
from tests.watchers.fixtures import no_pauses  # noqa: F401


@pytest.fixture(params=["drop", "when_complete"])
def source(request, tmp_path, monkeypatch):
    """An Asset, and a function that delivers a day to it."""
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", str(tmp_path / "store"))
    monkeypatch.setattr(watcher, "_CHECK_SECONDS", 0.2)
    if request.param == "drop":
        drop = FileDrop(tmp_path / "{ds}.csv", name="restored", poke_interval=0.02, settle=0.1)
        return drop, lambda ds: (tmp_path / f"{ds}.csv").write_text("n\n1\n")
    days = when_complete("sales", per="ds", name="restored")
    return days, lambda ds: record(open_catalog("sales"), 1, partition={"ds": ds})


def next_day(events):
    return events.next()["extra"]["partition"]["ds"]


def test_it_waits_out_a_restore_and_announces_only_what_the_backup_lacks(source, tmp_path):
    (asset, deliver), store, backup = source, tmp_path / "store", tmp_path / "backup"
    ledger = Ledger(open_store().objects, asset.name)
    with watching(asset) as events:
        deliver("a")
        assert next_day(events) == "a"
        until(lambda: ledger.announced() == 1)
        shutil.copytree(store, backup, ignore=shutil.ignore_patterns(".scratch"))
        deliver("b")
        assert next_day(events) == "b"
        until(lambda: ledger.announced() == 2)
        store.rename(tmp_path / "damaged")
        time.sleep(0.8)
        assert events.queue.empty()
        shutil.copytree(backup, store, dirs_exist_ok=True)
        with pytest.raises(BarcaError):
            events.next()
    if not isinstance(asset, FileDrop):
        deliver("b")  # As the run for the file would.
    with watching(asset) as events:
        assert next_day(events) == "b"
        deliver("c")
        assert next_day(events) == "c"


def test_a_cursor_that_is_ahead_of_the_backups_pages_hides_no_new_entry(source):
    asset, deliver = source
    Ledger(open_store().objects, asset.name).note_announced(7)
    deliver("a")
    for _ in range(2):
        with watching(asset, confirms=False) as events:
            assert next_day(events) == "a"
