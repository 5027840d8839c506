"""Finding partitions in a large Dataset, and reading a thousand of them as one table."""

import datetime as dt
import tempfile
from dataclasses import replace
from unittest import mock

import numpy as np
import polars as pl

from airflow_provider_barca import get
from airflow_provider_barca.compat.stores import open_catalog, open_store
from airflow_provider_barca.store.partitions import Selector
from benchmarks.measure import interleaved, print_target
from tests.stores import label

FIRST_DAY = dt.datetime(1750, 1, 1, tzinfo=dt.UTC)


def ds(number):
    return (FIRST_DAY + dt.timedelta(days=number)).date().isoformat()


def fill(store, name, count, table=None):
    """A Dataset with a partition for each of `count` days. Without `table`, they all name one small artifact."""
    catalog, artifact = open_catalog(name, store), None
    with mock.patch("os.fsync"):  # Filling is not what is measured.
        for number in range(count):
            made = label(name, run_after=FIRST_DAY + dt.timedelta(days=number), partition={"ds": ds(number)})
            artifact = store.save(table, made) if table is not None or not artifact else replace(artifact, **vars(made))
            catalog.commit(artifact)
    return catalog


def resolving(store):
    catalogs = {count: fill(store, f"of_{count}", count) for count in (100, 100_000)}
    for measure, expected, selector in [
        ("One partition", 1, lambda middle: Selector.of({"ds": ds(middle)})),
        ("A range of 30", 30, lambda middle: Selector(between={"ds": (ds(middle), ds(middle + 29))})),
        ("The last partition", 1, lambda _: Selector(last="ds")),
    ]:
        actions = {n: lambda n=n, selector=selector: catalogs[n].select(selector(n // 2)) for n in catalogs}
        assert [len(action()) for action in actions.values()] == [expected] * 2
        took = interleaved(actions, rounds=21)
        print(f"{measure}: {took[100_000] * 1000:.2f} ms among 100,000, {took[100] * 1000:.2f} ms among 100")
        print_target(f"{measure}, among 100,000 / among 100", took[100_000] / took[100], must=2, aim=1, at_most=True)


def reading(store, folder, rows):
    chance, name = np.random.default_rng(0), f"rows_{rows}"
    table = pl.DataFrame({"key": chance.integers(0, 100, rows), "amount": chance.random(rows)})
    paths = [artifact.path for artifact in fill(store, name, 1000, table).select(Selector())]

    def query(frame):
        return frame.group_by("key").agg(pl.col("amount").sum()).collect()

    took = interleaved(
        {
            "ours": lambda: query(get(name, pl.LazyFrame, store=folder)),
            "polars": lambda: query(pl.scan_parquet(paths)),
        },
        rounds=7,
    )
    print(f"1,000 partitions of {rows:,} rows: {took['ours'] * 1000:.0f} ms, polars {took['polars'] * 1000:.0f} ms")
    measure = f"Finding, checking and querying {rows:,} rows each / polars"
    print_target(measure, took["ours"] / took["polars"], must=1.3, aim=1, at_most=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        opened = open_store(scratch)
        for size in (1_000, 100_000):
            reading(opened, scratch, size)
        resolving(opened)
