from functools import partial
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.reruns.operating")

from tests.drops.conftest import folder, inbox  # noqa: E402, F401
from tests.reruns.operating import Operated  # noqa: E402
from tests.watchers.fixtures import no_pauses, start  # noqa: E402, F401

DAGS = Path(__file__).parents[1] / "dags"


@pytest.fixture(scope="session")
def operate(cluster):
    """Gives a Dag of reruns.py by its id. No two tests share one."""
    cluster.add_dags(DAGS / "reruns.py", "marked_waiter")
    # Airflow drops the events of an Asset that the scheduler has not yet activated.
    cluster.wait(lambda: cluster.api("GET", "/assets", params={"name_pattern": "batch_go"})["assets"], "the Assets")
    return partial(Operated, cluster)


@pytest.fixture(scope="session")
def operate_drop(cluster):
    """The same for rerun_drops.py."""
    cluster.add_dags(DAGS / "rerun_drops.py", "paired")
    return partial(Operated, cluster)
