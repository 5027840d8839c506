import datetime as dt
import io
import json

import pytest
from airflow.jobs.job import Job
from airflow.models.dag import DagModel
from airflow.sdk import Asset, PartitionedAssetTimetable
from airflow.sdk.bases.xcom import BaseXCom
from airflow.utils.session import create_session
from sqlalchemy import update

from airflow_provider_barca import FileDrop, barca_task
from airflow_provider_barca.watchers import catch_up
from tests.cli.running import in_a_terminal, printed, use_database
from tests.stores import open_store
from tests.watchers.consuming import Consuming, result


def failures():
    output = io.StringIO()
    with pytest.raises(SystemExit, match="checks failed"):
        printed("doctor", stream=output)
    return {finding["check"]: finding["message"] for finding in json.loads(output.getvalue()) if not finding["ok"]}


@pytest.fixture(autouse=True)
def no_dags(airflow_db):
    with create_session() as session:
        session.execute(update(DagModel).values(is_stale=True))


def test_all_is_well_once_a_triggerer_runs(anywhere):
    assert "airflow triggerer" in failures()["triggerer"]
    with create_session() as session:
        session.add(job := Job(job_type="TriggererJob", state="running"))
        session.commit()
        try:
            assert [line.split()[0] for line in in_a_terminal("doctor").splitlines()] == ["ok"] * 6
        finally:
            session.delete(job)
    assert not list(open_store().objects.keys(""))


def test_each_fault_has_a_remedy(local, s3_url, monkeypatch, tmp_path):
    use_database(monkeypatch, tmp_path / "empty.db")
    monkeypatch.setattr("airflow.sdk.execution_time.xcom.XCom", BaseXCom)
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", s3_url.replace("@bucket-", "@absent-"))
    found = failures()
    assert "xcom_backend = " in found["backend"] and "absent-" in found["store"]
    assert "airflow db migrate" in found["database"]


def test_drops_that_conflict(local, tmp_path):
    def step(file):
        return 1

    def consumer(drop):
        with local.dag(schedule=[drop]) as dag:
            barca_task(step)(drop if isinstance(drop, FileDrop) else None)
        local._register(dag)
        return dag.dag_id

    agreeing = [consumer(FileDrop(tmp_path / "*.csv", name="doctored")) for _ in range(2)]
    assert "watchers" not in failures()
    other, bare = consumer(FileDrop(tmp_path / "*.tsv", name="doctored")), consumer(Asset("drop:doctored"))
    message = failures()["watchers"]
    assert all(part in message for part in (*agreeing, other, "*.tsv", f"{bare} as a bare Asset"))


def test_what_a_dag_has_missed_fails_only_once_it_is_unpaused_and_until_it_is_replayed(local):
    dag = Consuming(local)
    dag.pause()
    dag.emit(result(1))
    assert "consumers" not in failures()
    dag.pause(False)
    assert f"airflow barca replay {dag.asset.name} --missed --dag {dag.dag_id}" in failures()["consumers"]
    dag.replay(result(1))
    assert "consumers" not in failures()


def test_a_partitioned_dag_is_reported_and_not_caught_up(local, monkeypatch):
    monkeypatch.setattr(catch_up, "_COMMIT_LAG", dt.timedelta())
    dag = Consuming(local, lambda asset: PartitionedAssetTimetable(assets=asset))
    dag.emit(result(1), partition_key="1")
    dag.pause()
    dag.emit(result(2), partition_key="2")
    dag.pause(False)
    catch_up.catch_up(set())
    assert f"{dag.dag_id} has missed 1 event " in failures()["consumers"]
