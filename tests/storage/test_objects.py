"""What `ObjectStore` promises, checked on a folder and on S3 alike."""

import io
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import polars as pl
import pytest

from airflow_provider_barca.errors import MissingObjectError, StoreRefusedError
from airflow_provider_barca.storage.schemes import open_object_store

ODD_KEYS = ["k=a%2Fb/part", "k=a/b/part", "a#b", "a?b=1", "a[1]", "a1", "a*", "a+b", "a b", "a%20b", "é/ü&<x>", "a\\b"]


@pytest.fixture
def objects(store_url):
    return open_object_store(store_url)


def fill(objects, *keys):
    for key in keys:
        objects.put(key, key.encode())


def parquet(**columns):
    buffer = io.BytesIO()
    pl.DataFrame(columns).write_parquet(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("data", [b"", b"\x00\xff"])
def test_put_replaces_and_every_reader_agrees(objects, data):
    objects.put("a/b", b"older")
    objects.put("a/b", data)

    assert objects.get("a/b") == data
    assert objects.source("a/b").read() == data
    assert objects.source("a/b", len(data)).read() == data
    assert objects.source("a/b").read().readonly
    with objects.source("a/b").open() as stream:
        assert stream.read() == data
    assert [(info.key, info.size) for info in objects.scan("")] == [("a/b", len(data))]


@pytest.mark.parametrize("key", ["absent", "folder", "folder/file/below"])
def test_what_is_not_an_object_is_missing(objects, key):
    fill(objects, "folder/file")

    assert objects.stat(key) is None
    with pytest.raises(MissingObjectError, match=key):
        objects.get(key)
    with pytest.raises(MissingObjectError):
        objects.get_many(["folder/file", key])


def test_get_many_keeps_the_order(objects):
    keys = [f"k{number}" for number in random.Random(0).sample(range(20), 20)]
    fill(objects, *keys)

    assert objects.get_many(keys) == [key.encode() for key in keys]
    assert objects.get_many([]) == []


def test_exactly_one_of_many_creates_wins(objects):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda number: objects.create("claim", b"%d" % number), range(8)))

    assert sum(won) == 1
    assert objects.get("claim") == b"%d" % won.index(True)
    assert not objects.create("claim", objects.get("claim"))


@pytest.mark.parametrize("size", [0, 1000, 17 << 20])
def test_upload_shows_nothing_until_it_is_whole(objects, size):
    data = random.Random(size).randbytes(size)
    with objects.scratch() as path:
        assert not path.exists()
        path.write_bytes(data)
        assert list(objects.keys("")) == []
        objects.upload(path, "big")

    assert not path.exists()
    assert objects.source("big").read() == data
    assert objects.source("big", size).read() == data


def test_scratch_is_removed_after_an_error(objects):
    with pytest.raises(ZeroDivisionError), objects.scratch() as path:
        path.write_bytes(b"half")
        raise ZeroDivisionError

    assert not path.exists()


def test_stat_agrees_with_scan_and_follows_the_bytes(objects):
    objects.put("a", b"one")
    before = objects.stat("a")
    assert list(objects.scan("")) == [before]
    assert before.modified == pytest.approx(time.time(), abs=600)

    time.sleep(0.01)  # A file system's clock moves in ticks.
    objects.put("a", b"two")
    assert objects.stat("a").version != before.version


def test_keys_come_in_order_from_any_point(objects):
    keys = sorted(["a/b", "a/c/d", "a-b", "a.b/c", "a0", "ab/c", "B", "é", "~", "a#b", "a%"])
    fill(objects, *keys)

    for after in ["", "a/", "a/c", "a/c/", "b", *keys]:
        assert list(objects.keys("", after)) == [key for key in keys if key > after]
    assert list(objects.keys("a/")) == ["a/b", "a/c/d"]
    assert list(objects.keys("a/", "a/b")) == ["a/c/d"]


def test_listings_stay_inside_their_folder(objects, store_url):
    fill(objects, "a/x", "a/b/y", "a/b-c/z", "ab/x", "top")
    fill(open_object_store(store_url + "-neighbour"), "a/other")

    assert sorted(info.key for info in objects.scan("a/")) == ["a/b-c/z", "a/b/y", "a/x"]
    assert [info.key for info in objects.scan("a/", recursive=False)] == ["a/x"]
    assert objects.folders("") == ["a", "ab"]
    assert objects.folders("a/") == ["b", "b-c"]
    for folder in ("absent/", "top/"):
        assert (list(objects.scan(folder)), list(objects.keys(folder)), objects.folders(folder)) == ([], [], [])


def test_delete_passes_over_what_is_gone(objects):
    fill(objects, "a", "b", "c")
    objects.delete(iter(["a", "absent", "c"]))
    objects.delete([])

    assert list(objects.keys("")) == ["b"]


def test_keys_and_prefixes_are_literal_text(store_url):
    objects = open_object_store(f"{store_url}/50% off?#+é")
    for key in ODD_KEYS:
        objects.put(key, parquet(key=[key]))
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})

    assert list(objects.keys("")) == sorted(ODD_KEYS)
    assert objects.folders("") == ["k=a", "k=a%2Fb", "é"]
    for key in ODD_KEYS:
        source = objects.source(key)
        assert source.location == objects.locate(key)
        assert source.location.endswith(f"/50% off?#+é/{key}")
        assert pl.read_parquet(bytes(source.read())).item() == key
        scan = pl.scan_parquet(source.location, glob=False, hive_partitioning=False, **source.polars_options())
        assert scan.collect().item() == key
        if not source.is_local:  # Escaping a local path is the reader's job.
            assert connection.read_parquet(source.duckdb_path(connection)).fetchall() == [(key,)]
    objects.delete(ODD_KEYS)
    assert list(objects.keys("")) == []


def test_a_key_that_is_too_long_is_refused(objects):
    with pytest.raises(StoreRefusedError, match="long"):
        objects.put("é" * 600, b"")


def test_a_stream_behaves_like_a_file(objects):
    generator = random.Random(1)
    data = generator.randbytes(200_000)
    objects.put("a", data)
    model = io.BytesIO(data)

    with objects.source("a").open() as stream:
        for _ in range(60):
            if generator.random() < 0.3:
                move = generator.choice(
                    [(generator.randrange(210_000),), (-generator.randrange(9000), os.SEEK_END), (7, os.SEEK_CUR)]
                )
                assert stream.seek(*move) == model.seek(*move)
            count = generator.choice([0, 1, 5000, 9000, 70_000, -1])
            assert stream.read(count) == model.read(count)
            assert stream.tell() == model.tell()
