"""Which versions the watcher announces."""

import os
import random
import threading
from pathlib import Path

import pytest
from airflow.triggers.shared_stream import AdvanceItem, AdvanceOutcome

from airflow_provider_barca import BarcaError
from airflow_provider_barca.errors import StoreRefusedError
from airflow_provider_barca.watchers.claims import first_number
from airflow_provider_barca.watchers.file_drop import copies, watcher
from airflow_provider_barca.watchers.file_drop.history import History
from airflow_provider_barca.watchers.ledger import Ledger
from tests.stores import open_store
from tests.watchers.driving import until, watching


def key_of(event):
    return event["extra"]["file"]["key"]


def notes(inbox):
    entries = Ledger(open_store().objects, f"drop:{inbox.name}").entries()
    return [(Path(entry.subject).name, entry.passed_over) for entry in entries if entry.passed_over]


def wait_until_airflow_has(inbox, event):
    ledger = Ledger(open_store().objects, f"drop:{inbox.name}")
    number = first_number(event["extra"]["_barca_watcher"]["id"])
    until(lambda: (ledger.load("announced", dict) or {}).get("through") == number)


def before_each_read(monkeypatch, act):
    read_still = copies.read_still

    def read(root, info, *copy):
        act(info)
        return read_still(root, info, *copy)

    for module in (copies, watcher):
        monkeypatch.setattr(module, "read_still", read)


@pytest.fixture
def hashed(monkeypatch):
    keys = []
    before_each_read(monkeypatch, lambda info: keys.append(info.key))
    return keys


def test_new_files_and_changed_bytes_are_announced_and_the_same_bytes_are_not(inbox):
    with watching(inbox.drop()) as events:
        for key, text, is_news in [
            *[("a.csv", "1", True), ("b.csv", "1", True), ("c.csv", "", True)],
            *[("a.csv", "2", True), ("b.csv", "1", False), ("a.csv", "1", True)],
            *[("archive/old.csv", "1", False), ("d.csv.part", "1", False), ("d.csv", "1", True)],
        ]:
            inbox.put(key, text)
            if is_news:
                assert key_of(events.next()) == key
    assert len([each for each in History(inbox.name).entries() if each.entry.payload]) == 6


def test_a_restart_repeats_what_airflow_lacks_catches_up_and_rereads_nothing(inbox, hashed):
    inbox.put("a.csv", "1")
    with watching(inbox.drop()) as events:
        wait_until_airflow_has(inbox, events.next())
    inbox.put("b.csv", "1")
    with watching(inbox.drop(), confirms=False) as events:
        lost = events.next()
    inbox.put("c.csv", "1")
    with watching(inbox.drop()) as events:
        assert (events.next(), key_of(lost), key_of(events.next())) == (lost, "b.csv", "c.csv")
    assert hashed == ["a.csv", "b.csv", "c.csv"]


def test_an_event_that_airflow_failed_to_record_is_not_confirmed(folder):
    trigger = folder.drop().watchers[0].trigger
    producer = trigger.create_shared_stream_producer(trigger.serialize()[1])
    with pytest.raises(BarcaError, match="sent again"):
        producer.advance([AdvanceItem(None, AdvanceOutcome(acked=0, failed=1))]).send(None)


def test_existing_files_can_be_ignored_until_they_change(inbox):
    inbox.put("a.csv", "1")
    inbox.put("b.csv", "1")
    with watching(inbox.drop(existing="ignore")):
        until(lambda: len(notes(inbox)) == 2)
    inbox.put("a.csv", "1")
    inbox.put("b.csv", "2")
    inbox.put("c.csv", "1")
    with watching(inbox.drop(existing="ignore")) as events:
        assert sorted(map(key_of, events.take(2))) == ["b.csv", "c.csv"]


def test_a_file_waits_for_its_marker_and_a_new_marker_rereads_nothing(inbox, hashed):
    inbox.put("day/a.csv", "1")
    with watching(inbox.drop("*/*.csv", marker="_SUCCESS")) as events:
        assert until(lambda: notes(inbox)) == [("a.csv", "has no _SUCCESS beside it")]
        inbox.put("day/_SUCCESS", "")
        assert key_of(events.next()) == "day/a.csv"
        inbox.put("day/_SUCCESS", "again")
        inbox.put("day/b.csv", "1")
        assert key_of(events.next()) == "day/b.csv"
    assert hashed == ["day/a.csv", "day/b.csv"]


def test_two_drops_on_one_folder_that_does_not_exist_yet_both_fire(folder):
    with watching(folder.drop("new/*.csv")) as first, watching(folder.drop("new/*.csv", name="second")) as second:
        folder.put("new/a.csv", "1")
        assert key_of(first.next()) == key_of(second.next()) == "a.csv"


def test_a_small_file_does_not_wait_for_a_large_one_and_a_change_during_hashing_is_not_taken(folder, monkeypatch):
    is_reading, may_go_on = threading.Event(), threading.Event()

    def slowly(info):
        if info.size > 5:
            is_reading.set()
            may_go_on.wait(30)

    monkeypatch.setattr(watcher, "_LARGE_BYTES", 5)
    before_each_read(monkeypatch, slowly)
    folder.put("large.csv", "123456")
    with watching(folder.drop()) as events:
        assert is_reading.wait(30)
        folder.put("large.csv", "1234567")
        folder.put("small.csv", "1")
        assert key_of(events.next()) == "small.csv"
        may_go_on.set()
        assert events.next()["extra"]["file"]["size_bytes"] == 7


def test_a_file_that_cannot_be_read_or_named_holds_up_no_other(folder, monkeypatch):
    locked = {"locked.csv"}

    def unless_locked(info):
        if info.key in locked:
            raise StoreRefusedError("Permission denied")

    before_each_read(monkeypatch, unless_locked)
    for name in (os.fsdecode(b"caf\xe9.csv"), "locked.csv", "plain.csv"):
        folder.put(name, "1")
    with watching(folder.drop("{store}.csv")) as events:
        assert key_of(events.next()) == "plain.csv"
        locked.clear()
        assert key_of(events.next()) == "locked.csv"
    assert sorted(notes(folder)) == [
        ("caf\\udce9.csv", "cannot be taken. Its name is not UTF-8. Rename it."),
        ("locked.csv", "could not be read: Permission denied"),
    ]


def test_a_missing_bucket_is_on_record_and_does_not_count_as_empty(folder, s3_server, s3_url):
    folder.url = s3_url.replace("@bucket-", "@absent-")
    with watching(folder.drop(existing="ignore")):
        ((_, reason),) = until(lambda: notes(folder))
    assert "absent-" in reason
    assert not History(folder.name).exists()


def test_a_burst_is_announced_oldest_first_and_no_faster_than_airflow_confirms(folder):
    for number in range(230):
        Path(folder.url, f"{number}.csv").write_text("1")
        os.utime(Path(folder.url, f"{number}.csv"), (number, number))
    with watching(folder.drop(), confirms=False) as events:
        events.take(200)
        until(lambda: len(History(folder.name).entries()) == 230)
        assert events.queue.empty()
    with watching(folder.drop()) as events:
        assert list(map(key_of, events.take(230))) == [f"{number}.csv" for number in range(230)]


@pytest.mark.parametrize("seed", range(3))
def test_whatever_the_edits_and_restarts_each_version_gets_one_id(folder, seed):
    chance, contents, by_id, expected = random.Random(seed), {}, {}, []
    for _ in range(6):
        with watching(folder.drop(), confirms=chance.random() < 0.5) as events:
            for _ in range(4):
                key, text = f"{chance.choice('abc')}.csv", "x" * chance.randrange(3)
                folder.put(key, text)
                if contents.get(key) != text:
                    contents[key] = text
                    expected.append((key, len(text)))
                while len(by_id) < len(expected):
                    extra = events.next()["extra"]
                    version = extra["file"]["key"], extra["file"]["size_bytes"]
                    assert by_id.setdefault(extra["_barca_watcher"]["id"], version) == version
    assert list(by_id.values()) == expected
