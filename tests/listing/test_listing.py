import os
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_provider_barca.errors import StoreRefusedError
from airflow_provider_barca.listing import listing as listing_module
from airflow_provider_barca.listing import seeking
from airflow_provider_barca.listing.listing import Listing
from airflow_provider_barca.listing.patterns import Pattern
from airflow_provider_barca.listing.watch import Watch
from airflow_provider_barca.storage.local import LocalObjectStore
from airflow_provider_barca.storage.schemes import open_object_store


def put(url, *keys, data=b"x"):
    for key in keys:
        open_object_store(url).put(key, data)


def test_a_refresh_tells_what_came_changed_and_went(store_url, monkeypatch):
    monkeypatch.setattr(listing_module, "_CPU_SHARE", float("inf"))
    listing, patterns = Listing(store_url), [Pattern.parse(f"{store_url}/**")]
    assert listing.refresh(patterns) == []
    put(store_url, "a", "x/b", "x/c")
    assert listing.refresh(patterns) == ["a", "x/b", "x/c"]
    assert listing.refresh(patterns) == []
    put(store_url, "x/b", data=b"other")
    open_object_store(store_url).delete(["a"])
    assert listing.refresh(patterns) == ["a", "x/b"]
    assert listing.ordered_keys() == ["x/b", "x/c"]


def test_patterns_that_come_and_go_do_not_disturb_the_others_files(store_url):
    put(store_url, "a", "x/b")
    listing, flat, deep = Listing(store_url), Pattern.parse(f"{store_url}/*"), Pattern.parse(f"{store_url}/*/*")
    assert listing.refresh([flat]) == ["a"]
    assert listing.refresh([flat, deep]) == ["x/b"]
    assert listing.refresh([flat]) == ["x/b"]
    assert listing.ordered_keys() == ["a"]


@pytest.fixture
def scanned(monkeypatch):
    folders, scan = [], LocalObjectStore.scan
    monkeypatch.setattr(
        LocalObjectStore, "scan", lambda self, name, **how: folders.append(name) or scan(self, name, **how)
    )
    return folders


def test_only_folders_that_can_hold_a_match_are_read(tmp_path, scanned):
    put(str(tmp_path), "top", "day-1/in/a", "day-1/out/a", "day-1/in/deep/a", "archive/in/a")
    assert Listing(str(tmp_path)).refresh([Pattern.parse(f"{tmp_path}/day-*/in/*")]) == ["day-1/in/a"]
    assert scanned == ["day-1/in/"]


def test_only_names_that_begin_like_a_match_or_a_marker_are_kept(store_url):
    put(store_url, "a1", "ab2", "b", "DONE", "a/nested")
    patterns = [Watch(Pattern.parse(f"{store_url}/{glob}"), settle=0, marker="DONE").pattern for glob in ("a1", "ab*")]
    listing = Listing(store_url)
    assert listing.refresh(patterns) == ["DONE", "a1", "ab2"]
    assert listing.refresh([*patterns, Pattern.parse(f"{store_url}/b")]) == ["b"]


def test_a_folder_too_costly_to_reread_still_shows_new_files_at_once_and_edits_in_time(tmp_path, scanned, monkeypatch):
    monkeypatch.setattr(listing_module, "_CPU_SHARE", 1e-9)
    monkeypatch.setattr(time, "time", lambda clock=time.time: clock() + 5)
    (tmp_path / "a").write_text("1")
    listing, patterns = Listing(str(tmp_path)), [Pattern.parse(f"{tmp_path}/*")]
    assert (listing.refresh(patterns), listing.refresh(patterns), scanned) == (["a"], [], [""])
    time.sleep(0.02)
    (tmp_path / "b").write_text("1")
    assert listing.refresh(patterns) == ["b"]
    (tmp_path / "a").write_text("22")
    listing._reread_at = 0
    assert listing.refresh(patterns) == ["a"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    put(str(tmp_path), "in/x/a", "elsewhere/b")
    os.symlink(tmp_path / "in", tmp_path / "in/x/up")
    os.symlink(tmp_path / "elsewhere", tmp_path / "in/linked")
    os.symlink(tmp_path / "nothing", tmp_path / "in/broken")
    assert Listing(f"{tmp_path}/in").refresh([Pattern.parse(f"{tmp_path}/in/**")]) == ["linked/b", "x/a"]


def test_an_unreadable_folder_fails_only_the_watches_that_reach_it(tmp_path, monkeypatch):
    put(str(tmp_path), "a", "closed/b")
    scandir = os.scandir

    def refuse_one(path):  # Permissions do not stop root, who often runs these tests.
        if "closed" in path:
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse_one)
    flat, deep = (Watch(Pattern.parse(f"{tmp_path}/{glob}"), settle=0) for glob in ("*", "*/*"))
    listing = Listing(str(tmp_path))
    changed = listing.refresh([flat.pattern, deep.pattern])
    assert flat.update(listing, changed) == {"a"}
    with pytest.raises(StoreRefusedError, match="closed/: Permission denied"):
        deep.update(listing, changed)


def test_a_large_prefix_is_paged_for_a_wide_pattern_and_not_for_a_narrow_one(proxied_s3):
    url, proxy = proxied_s3
    objects = open_object_store(url)
    keys = [f"{number:04}.csv" for number in range(1100)]
    objects.put_many(dict.fromkeys(keys, b"x"))
    assert Listing(url).refresh([Pattern.parse(f"{url}/*.csv")]) == keys
    listing, narrow = Listing(url), [Pattern.parse(f"{url}/1099*")]
    assert listing.refresh(narrow) == ["1099.csv"]
    proxy.requests.clear()
    assert listing.refresh(narrow) == []
    assert proxy.bytes_fetched < 10_000


@settings(derandomize=True, deadline=None, max_examples=200)
@given(*[st.sets(st.text("0a.é~", min_size=1, max_size=3), min_size=1, max_size=15)] * 2)
def test_seeking_finds_what_a_full_listing_would(keys, starts):
    class Sorted:
        def keys(self, folder, start_after):
            return (key for key in sorted(keys) if key > start_after)

        def stat(self, key):
            return key

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(seeking, "PAGE", 2)
        assert seeking.seek(Sorted(), "", starts) == sorted(key for key in keys if key.startswith(tuple(starts)))
