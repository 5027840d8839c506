"""Two real Airflows for the tests: one in this process, for quick runs, and one shared cluster."""

import atexit
import gc
import logging
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from demo.cluster import Cluster, airflow_env

pytest_plugins = ["tests.s3_server"]

# Airflow reads its settings as it is imported, so they are in place before any test module loads.
_HOME = Path(tempfile.mkdtemp(prefix="barca-tests-"))
atexit.register(shutil.rmtree, _HOME, ignore_errors=True)
_ENV = airflow_env(_HOME)
os.environ.clear()
os.environ.update(_ENV)


@pytest.fixture(scope="session")
def airflow_db():
    from tests.local_airflow import prepare_database

    prepare_database()
    yield
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)  # Airflow closes its async engine noisily.


@pytest.fixture
def local(airflow_db, tmp_path, monkeypatch, request):
    """Airflow in this process, with an empty local store. The marks `in_memory` and `database` say which."""
    from tests.in_memory_airflow import InMemoryAirflow
    from tests.local_airflow import LocalAirflow

    monkeypatch.setenv("AIRFLOW__BARCA__STORE", str(tmp_path / "store"))
    marks = {mark.name for mark in request.node.iter_markers()}
    is_in_memory = "in_memory" in marks and "database" not in marks and not request.config.getoption("--database")
    return (InMemoryAirflow if is_in_memory else LocalAirflow)(monkeypatch)


@pytest.fixture
def anywhere(local, store_url, monkeypatch):
    """As `local`, once with a local store and once on S3."""
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", store_url)
    return local


@pytest.fixture
def store(store_url):
    from tests.stores import open_store

    return open_store(store_url)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, s3_server):
    """A scheduler and its companions, with a local store and the tests' S3 connection. Dag ids must be unique."""
    with Cluster(tmp_path_factory.mktemp("cluster"), s3_server.env()) as running:
        yield running


def pytest_addoption(parser):
    parser.addoption("--database", action="store_true", help="Run the tests marked in_memory on Airflow's database")


@pytest.hookimpl(tryfirst=True)  # pytest-xdist reads the groups in its own hook.
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.cluster)
    for item in items if hasattr(config, "workerinput") else ():
        item.add_marker(pytest.mark.xdist_group(_group_of(item)))
    items.sort(key=lambda item: item.get_closest_marker("cluster") is None)  # They mostly wait, so they start first.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    """Stop the shared cluster after its last test, because an idle one takes CPU time from the others."""
    cluster = (item.funcargs or {}).get("cluster")
    try:
        return (yield)
    finally:
        if cluster and nextitem and not nextitem.get_closest_marker("cluster"):
            cluster.stop()


def pytest_collection_finish():
    gc.freeze()  # Each full collection would otherwise walk Airflow and all the tests.


def _group_of(item):
    """A group runs in one worker. Each that uses the shared cluster starts its own, so only two do."""
    module = item.nodeid.partition("::")[0]
    if "cluster" in item.fixturenames:
        return "reruns" if module.startswith(("tests/reruns/", "tests/histories/")) else "cluster"
    if item.get_closest_marker("cluster"):
        return "own-cluster"
    return "ui" if module.startswith("tests/ui/") else module
