from functools import partial
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.reruns.operating")

from tests.reruns.feeding import Feed  # noqa: E402
from tests.reruns.operating import Operated  # noqa: E402
from tests.watchers.file_drop.conftest import folder, inbox  # noqa: E402, F401
from tests.watchers.fixtures import no_pauses, start  # noqa: E402, F401

DAGS = Path(__file__).parents[1] / "dags"


@pytest.fixture(scope="session")
def deployed(cluster):
    cluster.add_dags(DAGS / "reruns.py", "marked_waiter")
    cluster.add_dags(DAGS / "rerun_drops.py", "paired")
    # An Asset takes events only once the scheduler has activated it.
    cluster.wait(lambda: cluster.api("GET", "/assets", params={"name_pattern": "batch_go"})["assets"], "the Assets")
    return cluster


@pytest.fixture
def feed(local):
    return Feed(local)


@pytest.fixture
def operate(deployed):
    """Gives a Dag of reruns.py or rerun_drops.py by its id. No two tests share one."""
    yield partial(Operated, deployed)
    for held in deployed.home.glob("reruns/*/held"):  # A test that failed must not keep a worker from the others.
        held.unlink()
