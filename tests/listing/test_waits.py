import io
import os
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.listing import ages, completeness
from airflow_provider_barca.listing.listing import Listing
from airflow_provider_barca.listing.partitions import PartitionWait
from airflow_provider_barca.listing.waits import FileWait
from airflow_provider_barca.storage.schemes import open_object_store


@pytest.fixture(autouse=True)
def always_reread(monkeypatch):
    monkeypatch.setattr("airflow_provider_barca.listing.listing._CPU_SHARE", float("inf"))


def put(url, *keys, data=b"x"):
    for key in keys:
        open_object_store(url).put(key, data)


def looker(wait):
    """A function that takes one more look, as the triggerer does, and says what is missing."""
    listing, verdicts = Listing(wait.pattern.root), []

    def look():
        verdicts.append(wait.report(listing, listing.refresh([wait.pattern])) or verdicts[-1])
        return verdicts[-1].missing

    return look


def parquet():
    pq.write_table(pa.table({"a": [1]}), buffer := io.BytesIO())
    return buffer.getvalue()


def test_files_are_counted_in_a_folder_that_did_not_exist(store_url):
    look = looker(FileWait(f"{store_url}/in/*.csv", 2, None, 0))
    assert look() == "no file matches"
    put(store_url, "in/a.csv", "in/archive/old.csv", "in/.b.csv")
    assert look() == "only 1 of 2 files came: a.csv"
    put(store_url, "in/empty.csv", data=b"")
    assert look() is None


def test_a_growing_file_is_not_taken_even_with_an_old_time(tmp_path):
    look = looker(FileWait(f"{tmp_path}/*", 1, None, 0.05))
    for size in range(3):
        (tmp_path / "a").write_text("x" * size)
        os.utime(tmp_path / "a", (0, 0))
        time.sleep(0.06)
        assert look() == "a has not yet stood still for 0.05 s"
    time.sleep(0.06)
    assert look() is None


def test_a_long_settle_counts_the_time_before_the_first_look(tmp_path, monkeypatch):
    monkeypatch.setattr(completeness, "WATCHED_SECONDS", 0.01)
    (tmp_path / "a").write_text("x")
    os.utime(tmp_path / "a", (0, 0))

    def check():
        return FileWait(f"{tmp_path}/*", 1, None, 600).check(Listing(str(tmp_path)))

    assert check() == "a has not yet stood still for 600 s"
    monkeypatch.setattr(time, "time", lambda clock=time.time: clock() + 601)
    assert check() is None


@pytest.fixture
def later(tmp_path, monkeypatch):
    """Sets the clock forward, with `tmp_path` on a disk of this host's own."""
    monkeypatch.setattr(ages, "_own_devices", lambda second: {tmp_path.stat().st_dev})
    return lambda seconds: monkeypatch.setattr(time, "time", lambda clock=time.time: clock() + seconds)


def test_an_old_file_is_taken_at_once_only_from_this_hosts_own_disk(tmp_path, later, monkeypatch):
    put(str(tmp_path), "ds=1/a")
    os.utime(tmp_path / "ds=1/a", (0, 0))

    def first_looks():
        waits = FileWait(f"{tmp_path}/*/*", 1, None, 60), PartitionWait(str(tmp_path), [("ds", [1])], None, 60)
        return {looker(wait)() for wait in waits}

    assert first_looks() == {"ds=1/a has not yet stood still for 60 s"}
    later(62)
    assert first_looks() == {None}
    monkeypatch.setattr(ages, "_own_devices", lambda second: set())
    assert first_looks() == {"ds=1/a has not yet stood still for 60 s"}


def test_a_file_that_one_long_write_may_still_be_filling_is_watched(tmp_path, later):
    with (tmp_path / "a").open("wb") as file:
        file.truncate(500 << 20)
    later(100)
    assert "stood still" in looker(FileWait(f"{tmp_path}/*", 1, None, 2))()
    later(404)
    assert looker(FileWait(f"{tmp_path}/*", 1, None, 2))() is None


@pytest.mark.parametrize("bring", [os.rename, os.symlink])
@pytest.mark.parametrize("name", ["k=1", "k=1/a"])
def test_a_file_is_no_older_than_its_coming(tmp_path, later, bring, name):
    put(str(tmp_path), "staged/k=1/a")
    (target := tmp_path / "out/ds=1" / name).parent.mkdir(parents=True)
    time.sleep(0.05)
    bring(tmp_path / "staged" / name, target)
    later(100)
    objects = open_object_store(str(tmp_path / "out"))
    assert ages.proven_age(objects, objects.stat("ds=1/k=1/a")) <= time.time() - target.lstat().st_ctime - 1


def test_an_age_does_not_vouch_for_an_earlier_version(tmp_path, later):
    (tmp_path / "a").write_text("x")
    wait, listing = FileWait(f"{tmp_path}/*", 1, None, 60), Listing(str(tmp_path))
    changed = listing.refresh([wait.pattern])
    (tmp_path / "a").write_text("xx")
    later(100)
    listing.files["a"].since -= 100
    listing.files["a"].until -= 100
    assert "stood still" in wait.report(listing, changed).missing


def test_only_file_systems_that_this_host_stamps_are_trusted():
    mounts = """\
34 2 254:0 / / rw,relatime shared:1 - ext4 /dev/vda rw
35 34 0:31 / /mnt/a\\040-\\040ext4 rw - nfs4 files:/in rw
36 34 0:32 / /mnt/bucket rw - fuse.s3fs ext4 rw
37 34 0:33 / /mnt/host rw - virtiofs share rw
38 34 0:34 / /dev/shm rw - tmpfs tmpfs rw
"""
    assert ages.devices_in(mounts) == {os.makedev(254, 0), os.makedev(0, 34)}


def test_an_s3_object_is_complete_once_listed(s3_url):
    put(s3_url, "a")
    assert looker(FileWait(f"{s3_url}/*", 1, None, 600))() is None


@pytest.mark.parametrize("cut", [0, 4, -1, -8])
def test_a_parquet_file_needs_its_footer(store_url, cut):
    look = looker(FileWait(f"{store_url}/*", 1, None, 0))
    put(store_url, "a.PARQUET", data=parquet()[:cut])
    assert look() == "a.PARQUET has no parquet footer"
    put(store_url, "a.PARQUET", data=parquet())
    assert look() is None


def test_a_marker_must_be_beside_the_files_and_is_not_one_of_them(store_url):
    wait = FileWait(f"{store_url}/**", 1, "DONE", 0)
    look = looker(wait)
    put(store_url, "DONE", "x/a")
    assert look() == "there is no DONE beside x/a"
    put(store_url, "x/DONE")
    assert (look(), list(wait.complete)) == (None, ["x/a"])
    open_object_store(store_url).delete(["x/DONE"])
    assert look() == "there is no DONE beside x/a"


@pytest.mark.parametrize(("marker", "missing"), [(None, None), ("_SUCCESS", "b.parquet has no parquet footer")])
def test_with_a_marker_no_file_is_left_behind(tmp_path, marker, missing):
    put(str(tmp_path), "a.csv", "b.parquet", "_SUCCESS")
    assert looker(FileWait(f"{tmp_path}/*", 1, marker, 0))() == missing


@pytest.mark.parametrize("marker", ["", "x/_SUCCESS", True])
def test_a_marker_is_a_file_name(marker):
    with pytest.raises(BarcaError, match="must be the name of a file"):
        FileWait("/in/*", 1, marker, 0)


def test_a_fingerprint_vouches_only_for_the_same_versions(tmp_path):
    (tmp_path / "a").write_text("x")
    first, listing = FileWait(f"{tmp_path}/*", 1, None, 0), Listing(str(tmp_path))
    fingerprint = first.report(listing, listing.refresh([first.pattern])).fingerprint
    assert FileWait(f"{tmp_path}/*", 1, None, 600).check(Listing(str(tmp_path)), fingerprint) is None
    (tmp_path / "a").write_text("xx")
    assert "stood still" in FileWait(f"{tmp_path}/*", 1, None, 600).check(Listing(str(tmp_path)), fingerprint)


def test_each_combination_needs_its_own_marker(store_url):
    wait = PartitionWait(store_url, [("store", ["a", "b"]), ("ds", ["1"])], "_SUCCESS", 0)
    look = looker(wait)
    put(store_url, "_SUCCESS", "ds=1/_SUCCESS", "ds=1/store=a/p", "ds=1/store=c/p", "ds=10/store=b/p")
    assert look() == "store=a/ds=1 has no _SUCCESS, store=b/ds=1 has no files"
    put(store_url, "ds=1/store=a/_SUCCESS")
    assert look() == "store=b/ds=1 has no files"
    put(store_url, "ds=1/store=b/_SUCCESS")
    assert (look(), list(wait.complete)) == (None, ["ds=1/store=a/p"])


@pytest.mark.parametrize("markers", [["ds=1/_SUCCESS"], ["ds=1/k=x/_SUCCESS", "ds=1/k=y.tmp/_SUCCESS"]])
def test_levels_under_the_partition_are_part_of_it(store_url, markers):
    wait = PartitionWait(store_url, [("ds", [1])], "_SUCCESS", 0)
    look = looker(wait)
    put(store_url, "ds=1/k=x/p", "ds=1/k=y.tmp/p", "ds=1/_temporary/0/p", "ds=1/k=x/.p.crc")
    for marker in markers:
        assert look() == "ds=1 has no _SUCCESS"
        put(store_url, marker)
    assert look() is None
    assert [wait.partition_of(key) for key in sorted(wait.complete)] == [{"ds": 1, "k": "x"}, {"ds": 1, "k": "y.tmp"}]


@pytest.mark.parametrize(
    ("value", "spelling"),
    [
        (None, "__HIVE_DEFAULT_PARTITION__"),
        (True, "true"),
        ("007", "007"),
        ("a/b", "a%2Fb"),
        ("50%", "50%25"),
        ("São Paulo", "S%C3%A3o%20Paulo"),
        ("São 10:30", "São 10%3A30"),
        ("[*]", "%5B%2A%5D"),
    ],
)
def test_values_are_found_however_the_writer_spelled_them(store_url, value, spelling):
    wait = PartitionWait(store_url, [("k", [value])], "_SUCCESS", 0)
    put(store_url, f"k={spelling}/deep={spelling}/p", f"k={spelling}/_SUCCESS", "k=7/p")
    assert looker(wait)() is None
    assert [wait.partition_of(key) for key in wait.complete] == [
        {"k": value, "deep": "true" if value is True else value}
    ]


def test_without_a_marker_a_partition_settles_as_a_whole(store_url):
    look = looker(PartitionWait(store_url, [("ds", ["1"])], None, 0.05))
    for name in "ab":
        put(store_url, f"ds=1/{name}")
        assert look() == f"ds=1/{name} has not yet stood still for 0.05 s"
        time.sleep(0.06)
    assert look() is None
