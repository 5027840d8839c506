import pytest
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance

from airflow_provider_barca import barca_task
from tests.gc.past import Past, set_state
from tests.local_airflow import LocalAirflow


@pytest.fixture(scope="session")
def known_attempt(airflow_db, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW__BARCA__STORE", str(tmp_path_factory.mktemp("store")))
        airflow = LocalAirflow(patch)
        with airflow.dag() as dag:
            barca_task(task_id="step")(lambda: 1)()
        return airflow.run(dag).row("step")["_barca_artifact"]["producer"]["attempt"]


@pytest.fixture(autouse=True)
def nothing_left_running(airflow_db):
    set_state(TaskInstance, "failed", state="running")
    for state in ("queued", "running"):
        set_state(DagRun, "failed", state=state)


@pytest.fixture
def past(known_attempt, store_url, monkeypatch):
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", store_url)
    return Past(known_attempt)
