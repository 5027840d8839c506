"""The store and its catalog on S3: what they fetch, how often they ask, and many writers at once."""

import io
import logging
import re
import subprocess
import sys
from itertools import islice

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from airflow_provider_barca import Artifact, barca_task
from airflow_provider_barca.catalog.entries import Entry
from airflow_provider_barca.formats.model import TableType
from tests.catalog import dataset_writers
from tests.catalog.dataset_writers import RUNS, WRITERS, catalog_at, label, produce
from tests.fault_proxy import error
from tests.s3_server import SECRET_KEY
from tests.stores import open_store

ROWS = 1_500_000


@pytest.fixture(scope="module")
def table():
    return pl.DataFrame({"id": np.arange(ROWS), **{name: np.random.default_rng(0).random(ROWS) for name in "abc"}})


@pytest.mark.parametrize("reader", [TableType.POLARS_LAZY, TableType.DUCKDB])
def test_a_lazy_query_fetches_only_the_chunks_that_it_needs(proxied_url, s3_proxy, table, reader):
    store = open_store(proxied_url())
    artifact = store.save(table, label(0))
    footer = pq.read_metadata(io.BytesIO(store.objects.get(artifact.key)))
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    assert len(groups) > 1

    def fetched_to_sum(least_id):
        s3_proxy.requests.clear()
        scan = store.load(artifact, reader)
        if reader is TableType.DUCKDB:
            ((total,),) = (scan.filter(f"id >= {least_id}") if least_id else scan).sum("a").fetchall()
        else:
            total = (scan.filter(pl.col("id") >= least_id) if least_id else scan).select(pl.sum("a")).collect().item()
        assert total == pytest.approx(table["a"][least_id:].sum())
        return s3_proxy.bytes_fetched

    assert fetched_to_sum(0) <= 1.15 * sum(group.column(1).total_compressed_size for group in groups)
    in_last_group = sum(groups[-1].column(column).total_compressed_size for column in (0, 1))
    assert fetched_to_sum(ROWS - 10) <= in_last_group + 300_000  # polars takes 256 KiB to find the footer.


@pytest.mark.parametrize("value", [{"a": 1}, pl.DataFrame({"a": [1]})], ids=["json", "table"])
def test_a_small_result_takes_one_request_each_way(proxied_url, s3_proxy, value):
    store = open_store(proxied_url())
    store.load(store.save(value, label(0)))

    assert [request.method for request in s3_proxy.requests] == ["PUT", "GET"]


def test_finding_the_newest_takes_no_more_requests_in_a_long_history(proxied_url, s3_proxy):
    catalog = catalog_at(proxied_url())
    newest = produce(catalog, 0)

    def requests_to_find_it():
        s3_proxy.requests.clear()
        assert catalog.newest() == newest
        return len(s3_proxy.requests)

    assert requests_to_find_it() == 3
    for hour in range(-1010, 0):  # More than a page.
        catalog.objects.put(f"{catalog.folder}history/{Entry.of(newest.relabelled(label(hour))).history_path}", b"{}")
    assert requests_to_find_it() == 3


def test_a_history_is_read_in_batches(proxied_url, monkeypatch):
    catalog = catalog_at(proxied_url())
    made = [produce(catalog, hour) for hour in range(8)][::-1]
    keys = list(catalog.objects.keys(f"{catalog.folder}history/"))
    get_many, batches = catalog.objects.get_many, []
    monkeypatch.setattr(catalog.objects, "get_many", lambda keys: batches.append(len(keys)) or get_many(keys))

    assert list(islice(catalog.results(expected=3), 3)) == made[:3] and batches == [3]
    batches.clear()
    assert list(catalog.results(expected=2)) == made and batches == [2, 4, 2]

    # A record that is fetched but not reached may be damaged, and one that is listed may be gone.
    catalog.objects.put(keys[7], b"{")
    assert list(islice(catalog.results(expected=8), 7)) == made[:7]
    results = catalog.results(expected=2)
    assert next(results) == made[0]
    catalog.objects.delete([keys[3]])
    assert list(islice(results, 5)) == made[1:3] + made[4:7]


def test_eight_processes_lose_nothing_and_agree_on_the_newest(store_url):
    done = subprocess.run([sys.executable, dataset_writers.__file__, store_url], capture_output=True, text=True)

    assert re.findall(r"newest=(\d+)", done.stdout) == [str(RUNS - 1)] * WRITERS, done.stderr
    catalog = catalog_at(store_url)
    assert [artifact.load() for artifact in catalog.results()] == list(reversed(range(RUNS)))
    assert catalog.pending() == []


def test_credentials_reach_no_row_event_log_or_object(local, proxied_url, s3_proxy, monkeypatch, capfd, caplog):
    url = proxied_url(aws_session_token="dummy-session-token")
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", url)
    caplog.set_level(logging.DEBUG)

    @barca_task
    def make():
        return pl.DataFrame({"a": [1, 2]})

    @barca_task
    def scan(frame: pl.LazyFrame, relation: duckdb.DuckDBPyRelation, artifact: Artifact):
        return [frame.explain(), relation.sql_query(), repr(artifact)]

    @barca_task
    def fail(frame: pl.LazyFrame):
        s3_proxy.fail(error(400, "ExpiredToken"), when=lambda request: request.path.endswith(".parquet"), times=99)
        return frame

    with local.dag() as dag:
        made = make()
        scan(made, made, made) >> fail(made)
    outcome = local.run(dag)
    s3_proxy.heal()

    assert outcome.states == {"make": "success", "scan": "success", "fail": "failed"}
    objects = open_store(url).objects
    logs = "".join([*capfd.readouterr(), caplog.text])
    assert "ExpiredToken" in logs
    for text in (logs, outcome.database_text(), str(objects.get_many(list(objects.keys(""))))):
        assert SECRET_KEY not in text
        assert "dummy-session-token" not in text
