import polars as pl
import pytest

from tests.local_airflow import day
from tests.stores import open_catalog, open_store, record


@pytest.fixture
def put(store_url, monkeypatch):
    """Stores a result in the configured store, once a folder and once S3."""
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", store_url)
    return lambda dataset, value, **labelled: record(open_catalog(dataset, open_store()), value, **labelled)


@pytest.fixture
def sales(put):
    """Two days, the first of them corrected with a new column."""

    def run(number, ds, **columns):
        table, when = pl.DataFrame(columns), day(number)
        return put("sales.clean", table, run_after=when, run_id=f"run{number}", partition={"ds": ds})

    return [
        run(1, "2024-01-01", store=["north"], amount=[100]),
        run(2, "2024-01-02", store=["north", "south"], amount=[2, 3]),
        run(3, "2024-01-01", store=["north"], amount=[1], note=["corrected"]),
    ]
