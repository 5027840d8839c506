import os
import random

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

from airflow_provider_barca.formats import head
from airflow_provider_barca.formats.model import Content
from airflow_provider_barca.formats.source import LocalSource
from airflow_provider_barca.store.preview import describe, first_rows, size_text
from tests.stores import label

MARKUP = "<img src=x onerror=alert(1)>"


class Counted(LocalSource):
    """A file that is treated as a remote one, and tells how much of it was read."""

    is_local, fetched = False, 0

    def read(self):
        raise AssertionError("All of it was asked for.")

    def open(self):
        stream = super().open()
        read = stream.read

        def counted(size=-1):
            self.fetched += len(data := read(size))
            return data

        stream.read = counted
        return stream


class Trap:
    def __reduce__(self):
        return pytest.fail, ("The pickle was loaded.",)


@pytest.fixture
def folder_store(tmp_path):
    from tests.stores import open_store

    return open_store(str(tmp_path))


@pytest.mark.parametrize("serializer", ["parquet", "csv", "arrow"])
def test_first_rows_have_the_stored_values(store, serializer):
    table = pa.table(
        {"n": range(3000), "text": ['a"\nb', None, ""] * 1000, "span": pa.array([5] * 3000, "duration[s]")}
    )
    artifact = store.save(table, label(), serializer=serializer)
    assert first_rows(artifact, 2500).to_pylist() == table[:2500].to_pylist()
    assert first_rows(artifact, 5000, columns=1).to_pydict() == {"n": list(range(3000))}
    assert first_rows(store.save(table[:0], label(), serializer=serializer), 5).shape == (0, 3)


def test_a_csv_is_cut_at_the_end_of_a_row(folder_store):
    draw = random.Random(1)
    table = pa.table({"text": ["".join(draw.choices('a"\n,', k=draw.randrange(9))) for _ in range(100)]})
    artifact = folder_store.save(table, label(), serializer="csv")
    for size in range(60, 120):
        content = Content("csv", artifact.returned, details={**artifact.details, "block_bytes": size})
        found = head.read_head(LocalSource(artifact.path), content, 100)
        assert len(found) > 1 and found.to_pylist() == table[: len(found)].to_pylist()


def test_one_huge_row_group_or_batch_is_not_read_whole(folder_store, tmp_path, monkeypatch):
    import pyarrow.parquet as pq

    monkeypatch.setattr(head, "MAX_READ_BYTES", 8 << 20)
    rows = 4_000_000
    table = pa.table({"n": pa.Array.from_buffers(pa.int64(), rows, [None, pa.py_buffer(os.urandom(8 * rows))])})
    pq.write_table(table, tmp_path / "one group", row_group_size=rows, use_dictionary=False)
    source = Counted(tmp_path / "one group")
    assert head.read_head(source, Content("parquet", "pyarrow.Table"), 10_000).equals(table[:10_000])
    assert 0 < source.fetched < 4 << 20

    artifact = folder_store.save(table, label(), serializer="arrow")
    assert head.read_head(source := Counted(artifact.path), artifact, 10).column_names == ["n"]
    assert source.fetched <= 8 << 20


def test_a_notebook_shows_markup_as_text(store):
    frame = pd.DataFrame({MARKUP: [MARKUP, None], "n": [1, 2]})
    table = store.save(frame, label(MARKUP, partition={"store": MARKUP}, run_id=MARKUP))
    for artifact in (table, store.save({"key": MARKUP}, label())):
        assert "<img" not in artifact._repr_html_() and "&lt;img" in artifact._repr_html_()
    assert "<td>null</td><td>2</td>" in table._repr_html_() and "<th>int64</th>" in table._repr_html_()
    store.objects.delete([table.key])
    assert "is missing" in table._repr_html_()


def test_what_cannot_be_shown_is_described(folder_store):
    pickled = folder_store.save(Trap(), label())
    assert "pickle" in pickled._repr_html_() and "pickle" in describe(pickled)
    far = folder_store.save(duckdb.sql("select date '20000-01-01' far, 'infinity'::timestamp never"), label())
    assert "(out of range)" in describe(far)


def test_sizes():
    assert [size_text(size) for size in (0, 999, 1000, 999_999, 5 * 10**15)] == [
        *("0 B", "999 B", "1.0 kB", "1.0 MB", "5,000.0 TB")
    ]
