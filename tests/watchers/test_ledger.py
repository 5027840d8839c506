from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_provider_barca import BarcaError
from airflow_provider_barca.watchers import ledger as module
from airflow_provider_barca.watchers.claims import Claim
from airflow_provider_barca.watchers.ledger import Entry, Ledger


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
        ledger.append([Entry(subject) for subject in subjects[-2:]])
    store.objects.delete([ledger.key("volumes/000000")])  # As after a crash between a page and its volume.
    assert opened(store)[1] == list(enumerate(subjects, 1))


def test_of_two_watchers_only_one_writes_a_page(store):
    (first, _), (second, _) = opened(store), opened(store)
    first.append([Entry("a")])
    with pytest.raises(BarcaError, match="Another watcher"):
        second.append([Entry("b")])
    assert opened(store)[1] == [(1, "a")]


def test_of_many_claims_at_once_one_stands(store):
    ledger = Ledger(store.objects, "drop:in")
    with ThreadPoolExecutor(8) as pool:
        owners = list(pool.map(lambda run: ledger.save_once("claims/dag/1", Claim("dag", str(run))).run_id, range(8)))
    assert len(set(owners)) == 1


def test_a_later_format_says_to_upgrade(store):
    store.objects.put(Ledger(store.objects, "drop:in").key("pages/000000/00"), b'{"version": 2}')
    with pytest.raises(BarcaError, match="Upgrade"):
        opened(store)
