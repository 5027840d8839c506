import datetime as dt
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_provider_barca import BarcaError
from airflow_provider_barca.watchers import ledger as module
from airflow_provider_barca.watchers.claims import Claim
from airflow_provider_barca.watchers.ledger import Ledger, LedgerEntry


def opened(store):
    ledger = Ledger(store.objects, "drop:in")
    return ledger, [(entry.number, entry.subject) for entry in ledger.entries()]


def test_entries_keep_their_order_across_restarts_and_volumes(store, monkeypatch):
    monkeypatch.setattr(module, "_VOLUME_PAGES", 3)
    subjects = []
    for page in range(8):
        ledger, found = opened(store)
        assert found == list(enumerate(subjects, 1))
        subjects += [f"{page}a", f"{page}b"]
        ledger.append([LedgerEntry(subject) for subject in subjects[-2:]])
    store.objects.delete([ledger.key("volumes/000000")])  # As after a crash between a page and its volume.
    assert opened(store)[1] == list(enumerate(subjects, 1))


def test_the_gap_that_the_first_release_left_after_a_restore_jams_nothing(store):
    ledger, _ = opened(store)
    for page, number in [(0, 1), (3, 4), (2, 5)]:
        entry = LedgerEntry(str(page), id=f"{number}-x", number=number, at=dt.datetime.now(dt.UTC))
        ledger.save(f"pages/000000/{page:02}", {"entries": [entry]})
    opened(store)[0].append([LedgerEntry("new")])
    assert opened(store)[1] == [(1, "0"), (4, "3"), (5, "2"), (6, "new")]


def test_times_rise_though_the_clock_goes_back(store):
    ledger, _ = opened(store)
    ledger.date_after(ahead := dt.datetime.now(dt.UTC) + dt.timedelta(hours=1))
    ledger.append([first := LedgerEntry("a")])
    opened(store)[0].append([second := LedgerEntry("b")])
    assert ahead < first.at < second.at


@pytest.mark.parametrize("is_rewritten", [False, True])
def test_nothing_is_appended_after_a_page_that_was_lost_or_changed(store, is_rewritten):
    ledger, _ = opened(store)
    ledger.append([LedgerEntry("a")])
    store.objects.delete([ledger.key("pages/000000/00")])
    if is_rewritten:
        opened(store)[0].append([LedgerEntry("other")])
    with pytest.raises(BarcaError, match="restored from a backup"):
        ledger.append([LedgerEntry("b")])


def test_of_two_watchers_only_one_writes_a_page(store):
    (first, _), (second, _) = opened(store), opened(store)
    first.append([LedgerEntry("a")])
    with pytest.raises(BarcaError, match="Another watcher"):
        second.append([LedgerEntry("b")])
    assert opened(store)[1] == [(1, "a")]


def test_of_many_claims_at_once_one_stands(store):
    ledger = Ledger(store.objects, "drop:in")
    with ThreadPoolExecutor(8) as pool:
        owners = list(pool.map(lambda run: ledger.save_once("claims/dag/1", Claim("dag", str(run))).run_id, range(8)))
    assert len(set(owners)) == 1


def test_a_later_format_says_to_upgrade(store):
    store.objects.put(Ledger(store.objects, "drop:in").key("pages/000000/00"), b'{"version": 3}')
    with pytest.raises(BarcaError, match="Upgrade"):
        opened(store)
