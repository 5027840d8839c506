"""For the tests that run an example under a scheduler, to see that `run` makes the same of it."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import polars as pl

from airflow_provider_barca.store.partitions import Selector, partition_id
from tests.stores import open_catalog, open_store

EXAMPLES = Path(__file__).parents[2] / "dags_examples"


def load_example(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def assert_same_results(dataset, store, cluster):
    """The same partitions, with the same values, types and rows. A `group_by` gives its rows in any order."""
    ours, theirs = (_contents(dataset, each) for each in (store, cluster.home / "barca"))
    assert ours and ours == theirs


def _contents(dataset, store):
    def content(part):
        if not part.table_type:
            return part.load()
        table = part.load(pl.DataFrame)
        return part.schema, table.sort(table.columns).write_csv()

    found = open_catalog(dataset, open_store(str(store))).find(Selector())
    return {partition_id(partition): list(map(content, result.read_parts())) for partition, result in found}
