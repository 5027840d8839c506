import math
import os
import pickle
import shutil
import stat
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import xxhash
from polars.io.plugins import register_io_source

from airflow_provider_barca import Artifact, BarcaError, File, formats
from airflow_provider_barca.storage.growing import GrowingFile
from airflow_provider_barca.store.integrity import digest_of
from tests.stores import label, open_store

TABLE = pl.DataFrame({"n": range(1000)})
READS = [(TABLE, pl.DataFrame), (TABLE, pl.LazyFrame), (TABLE, duckdb.DuckDBPyRelation), ([1], None), ((1,), None)]


@pytest.mark.parametrize(("value", "as_type"), [*READS, (b"bytes", None), (b"bytes", File)])
@pytest.mark.parametrize("fault", ["is missing", "is damaged"])
def test_a_lost_or_truncated_artifact_names_its_producer_path_and_host(store, value, as_type, fault):
    artifact = store.save(value, label(run_id="nightly"))
    content = store.objects.get(artifact.key)
    store.objects.delete([artifact.key])
    if fault == "is damaged":
        store.objects.put(artifact.key, content[:-1])

    with pytest.raises(BarcaError) as raised:
        artifact.load(as_type)
    for fact in (fault, artifact.path, "sales.clean in run nightly", artifact.producer.host, "Clear that task"):
        assert fact in str(raised.value)


@pytest.mark.parametrize("rows", [1000, 2_000_000])
def test_one_flipped_bit_is_found(store, rows):
    artifact = store.save(pl.DataFrame({"n": pl.int_range(rows, eager=True).hash(1)}), label())
    content = bytearray(store.objects.get(artifact.key))
    content[len(content) // 2] ^= 1
    store.objects.put(artifact.key, bytes(content))

    with pytest.raises(BarcaError, match="recorded digest"):
        artifact.load(pl.DataFrame)


def test_another_hosts_local_artifact_says_to_share_the_store(tmp_path):
    artifact = open_store(str(tmp_path)).save(1, label(host="worker-2"))
    os.remove(artifact.path)
    with pytest.raises(BarcaError, match=r"on host worker-2.*Share the store"):
        artifact.load()


def test_a_moved_store_still_opens(tmp_path):
    references = [open_store(str(tmp_path / "old")).save(value, label()).reference() for value in ([1], (2,))]
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert [Artifact.parse(each, open_store(str(tmp_path / "new"))).load() for each in references] == [[1], (2,)]


@pytest.mark.parametrize(
    "key", ["/etc/passwd", "../x", "artifacts/../../x", f"artifacts/../../{'0' * 32}", "pickles/x"]
)
def test_a_reference_that_points_outside_the_store_is_refused(store, key):
    with pytest.raises(BarcaError, match="outside the store"):
        Artifact.parse({**store.save(1, label()).reference(), "key": key}, store)


def test_a_reference_from_a_later_release_says_to_upgrade(store):
    with pytest.raises(BarcaError, match="Upgrade airflow-provider-barca"):
        Artifact.parse({"version": 3}, store)


def test_only_the_stores_own_record_makes_a_file_a_pickle(store):
    content = pickle.dumps("never loaded")
    forged = replace(store.save(content, label()), format="pickle", returned="object")
    with pytest.raises(BarcaError, match="no record of such a pickle"):
        replace(forged, digest=digest_of(memoryview(content), "pickle")).load()

    real = store.save((1, 2), label())
    store.objects.put(real.key, content)
    with pytest.raises(BarcaError, match="no record of such a pickle"):
        replace(real, digest=digest_of(memoryview(content), "pickle"), size_bytes=len(content)).load()


def test_allow_pickle_refuses_both_ways(store, monkeypatch):
    artifact = store.save((1, 2), label())
    monkeypatch.setenv("AIRFLOW__BARCA__ALLOW_PICKLE", "False")
    for action in (artifact.load, lambda: store.save((1, 2), label())):
        with pytest.raises(BarcaError, match="allow_pickle"):
            action()


def test_local_files_are_private_whatever_the_umask(tmp_path):
    before = os.umask(0)
    try:
        store = open_store(str(tmp_path / "store"))
        store.save(TABLE, label()), store.save((1,), label())
    finally:
        os.umask(before)
    assert not [path for path in (tmp_path / "store").rglob("*") if path.stat().st_mode & stat.S_IRWXO]


def test_a_full_disk_says_so_and_leaves_nothing(tmp_path):
    script = f"""
import os, resource, signal, polars as pl, pytest
from airflow_provider_barca import BarcaError
from airflow_provider_barca.compat.stores import open_store
from tests.stores import label

store = open_store({str(tmp_path)!r})
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
table = pl.DataFrame({{"n": pl.int_range(100_000, eager=True).hash(1)}})
for value in (table, table.lazy(), table.to_arrow(), os.urandom(20_000), ["x" * 20_000], ("x" * 20_000,)):
    with pytest.raises(BarcaError, match="no room to write.*Free some space"):
        store.save(value, label())
"""
    done = subprocess.run([sys.executable, "-B", "-c", script], cwd=Path(__file__).parents[2], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_digest_is_made_as_the_docs_say(store):
    small, large = os.urandom(4 << 20), os.urandom(9 << 20)
    pieces = b"".join(xxhash.xxh3_128_digest(large[start:][: 4 << 20]) for start in (0, 4 << 20, 8 << 20))
    for content, digest in [
        (b"", f"xxh3-128:{xxhash.xxh3_128_hexdigest(b'')}"),
        (small, f"xxh3-128:{xxhash.xxh3_128_hexdigest(small)}"),
        (large, f"xxh3-128-4m:{xxhash.xxh3_128_hexdigest(pieces)}"),
    ]:
        artifact = store.save(content, label())
        assert (artifact.digest, artifact.load()) == (digest, content)


def noise(megabytes):
    return pl.DataFrame({"x": np.random.default_rng(0).random(megabytes << 17)})


def test_a_table_is_on_its_way_before_its_query_ends(store, monkeypatch):
    first_piece_taken, piece = threading.Event(), GrowingFile.piece

    def batches(*_):
        yield from noise(40).iter_slices(50_000)
        assert first_piece_taken.wait(30)

    monkeypatch.setattr(GrowingFile, "piece", lambda *span: first_piece_taken.set() or piece(*span))
    artifact = store.save(register_io_source(batches, schema={"x": pl.Float64}), label())
    assert artifact.load(pl.DataFrame).equals(noise(40))


def test_a_query_that_fails_late_leaves_nothing(store):
    def batches(*_):
        yield from noise(40).iter_slices(50_000)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        store.save(register_io_source(batches, schema={"x": pl.Float64}), label())
    assert list(store.objects.keys("")) == []
    assert store.objects.leftovers("", math.inf) == []


def test_a_table_that_turns_out_to_need_a_pickle_leaves_one_object(store):
    rows = 3_000_000
    late_null = pa.array(np.random.default_rng(0).random(rows), mask=np.arange(rows) == rows - 1)
    table = pa.Table.from_arrays([late_null], schema=pa.schema([pa.field("x", pa.float64(), nullable=False)]))
    artifact = store.save(table, label())
    assert list(store.objects.keys("artifacts/")) == [artifact.key]
    assert artifact.format == "pickle" and artifact.load(pa.Table).equals(table)


def test_a_writer_that_starts_its_file_again_is_not_mixed_with_its_first_try(store, monkeypatch):
    write, first_piece_taken, piece = formats.write, threading.Event(), GrowingFile.piece

    def twice(value, path, **options):
        write(noise(20), path)
        assert first_piece_taken.wait(30)
        path.unlink()
        return write(value, path, **options)

    monkeypatch.setattr(GrowingFile, "piece", lambda *span: first_piece_taken.set() or piece(*span))
    monkeypatch.setattr(formats, "write", twice)
    assert store.save(noise(10), label()).load(pl.DataFrame).equals(noise(10))


def test_a_large_result_leaves_no_temporary_file(store, monkeypatch, tmp_path_factory):
    monkeypatch.setattr("tempfile.tempdir", str(folder := tmp_path_factory.mktemp("temporary")))
    assert store.save(noise(10), label()).size_bytes > 8 << 20
    assert list(folder.iterdir()) == []


def test_a_file_that_outgrows_the_parts_of_its_upload_is_sent_again(store, monkeypatch):
    monkeypatch.setattr("airflow_provider_barca.storage.s3.objects.MAX_PARTS", 3)
    assert store.save(noise(40).lazy(), label()).load(pl.DataFrame).equals(noise(40))
