"""Run as a script, eight processes write one Dataset at once. Then each prints the newest result that it finds."""

import datetime as dt
import multiprocessing
import random
import sys
from types import SimpleNamespace

from airflow_provider_barca.catalog.catalog import Catalog
from airflow_provider_barca.store.artifact import Label, Producer
from airflow_provider_barca.store.rank import Rank
from tests.stores import open_store

WRITERS, RUNS = 8, 24
START = dt.datetime(2030, 1, 1, tzinfo=dt.UTC)


def label(hour):
    moment = START + dt.timedelta(hours=hour)
    return Label(Producer("dag", "task", f"run-{hour}", moment), dataset="dataset", rank=Rank(moment, moment, "tick"))


def catalog_at(url):
    return Catalog(open_store(url), "dataset", SimpleNamespace(succeeded=lambda producer: None))


def produce(catalog, hour):
    artifact = catalog.store.save(hour, label(hour))
    catalog.stage(artifact)
    catalog.commit(artifact)
    return artifact


def _write(url, hours, together):
    catalog = catalog_at(url)
    catalog.newest()
    together.wait()
    for hour in hours:
        produce(catalog, hour)
        assert catalog.newest().load() >= hour
    together.wait()
    sys.stdout.write(f"newest={catalog.newest().load()}\n")


if __name__ == "__main__":
    import airflow.models.connection  # noqa: F401  Once, not in each process.

    context = multiprocessing.get_context("fork")
    hours, together = random.Random(0).sample(range(RUNS), RUNS), context.Barrier(WRITERS, timeout=60)
    for number in range(WRITERS):
        context.Process(target=_write, args=(sys.argv[1], hours[number::WRITERS], together)).start()
