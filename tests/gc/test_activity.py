"""What `gc` spares because of Airflow's runs and events."""

from uuid import UUID

import pandas as pd
from airflow.models.asset import AssetDagRunQueue, AssetEvent, AssetModel
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.sdk import task
from airflow.utils.session import create_session
from sqlalchemy import delete, select, update

from airflow_provider_barca import Artifact, BarcaDataset, barca_task, get
from airflow_provider_barca.datasets.events import event_extra
from airflow_provider_barca.datasets.publication import Publication
from airflow_provider_barca.gc import plan, sweep
from airflow_provider_barca.xcom.backend import BarcaXComBackend
from tests.gc.past import collect, local_only, set_state
from tests.local_airflow import day


def test_all_that_an_unfinished_run_was_given_or_has_pushed(local, past):
    pinned, replayed = past.result(1, dataset="pinned"), past.result(1, dataset="replayed")

    @task
    def plain():
        return {"table": pd.DataFrame({"a": [1]}), "spilled": "x" * 100_000}

    @barca_task(multiple_outputs=True)
    def step(one, other):
        return {"one": one, "other": other}

    with local.dag() as dag:
        plain()
        step(BarcaDataset("pinned"), BarcaDataset("replayed"))
    first = local.run(dag, started_by=[{"asset": "replayed", "extra": event_extra(replayed)}]).succeeded()
    of_the_first = {past.store.objects.locate(key) for key in past.store.objects.keys("artifacts/")}
    past.result(2, dataset="pinned"), past.result(2, dataset="replayed")
    second = local.run(dag).succeeded()

    set_state(DagRun, "queued", dag_id=dag.dag_id, run_id=first.run_id)
    assert collect() == set()
    set_state(DagRun, "success", dag_id=dag.dag_id, run_id=first.run_id)
    assert {pinned.path, replayed.path} <= of_the_first == collect() and len(of_the_first) == 7
    assert get(f"{dag.dag_id}.step") == {"one": [2], "other": [2]}
    assert BarcaXComBackend.load_value(second.row("plain"))["table"].a.tolist() == [1]


@local_only
def test_what_datasets_gave_to_an_old_run_that_ended_lately(local, past):
    given = past.result(1)
    with local.dag() as dag:
        barca_task(task_id="step")(lambda numbers: 0)(BarcaDataset("sales.clean"))
    local.run(dag).succeeded()
    past.result(2), past.age()
    with create_session() as session:  # As after a clear.
        session.execute(update(DagRun).filter_by(dag_id=dag.dag_id).values(end_date=day(1).replace(year=2200)))
    assert collect() == set()
    with create_session() as session:
        session.execute(update(DagRun).filter_by(dag_id=dag.dag_id).values(end_date=day(1)))
    assert collect() == {given.path}


@local_only
def test_events_that_no_run_has_finished_with(local, past):
    def consumer(name, **options):
        with local.dag(schedule=[BarcaDataset(name)], **options) as dag:
            barca_task(task_id="step")(lambda: 1)()
        run_id = local.run(dag).run_id
        old, _ = past.result(1, dataset=name), past.result(2, dataset=name)
        with create_session() as session:
            asset_id = session.scalar(select(AssetModel.id).filter_by(name=name))
            session.add(event := AssetEvent(asset_id=asset_id, extra=event_extra(old), timestamp=day(1)))
        return dag.dag_id, run_id, old, event

    def consume(dag_id, run_id, event, state):
        with create_session() as session:
            run = session.scalar(select(DagRun).filter_by(dag_id=dag_id, run_id=run_id))
            run.consumed_asset_events.append(session.get(AssetEvent, event.id))
            session.execute(delete(AssetDagRunQueue).filter_by(target_dag_id=dag_id))
        set_state(DagRun, state, dag_id=dag_id)

    queued_dag, queued_run, queued, queued_event = consumer("gc.queued")
    paused_dag, paused_run, missed, missed_event = consumer("gc.missed", catchup=True, start_date=day(1))
    with create_session() as session:
        row = {"asset_id": queued_event.asset_id, "asset_event_id": queued_event.id}
        session.add(AssetDagRunQueue(target_dag_id=queued_dag, **row))
    assert collect() == set()
    consume(queued_dag, queued_run, queued_event, "running")
    consume(paused_dag, paused_run, missed_event, "success")
    assert collect() == {missed.path}
    set_state(DagRun, "failed", dag_id=queued_dag)
    assert collect() == {queued.path}


@local_only
def test_what_was_newest_while_a_task_has_been_executing(past):
    older, _ = past.result(1), past.result(2)
    set_state(TaskInstance, "running", id=UUID(past.attempt))
    try:
        assert collect() == set()
        past.age()
        assert collect() == {older.path}
    finally:
        set_state(TaskInstance, "success", id=UUID(past.attempt))


@local_only
def test_a_cache_hit_that_is_under_way(local, past, monkeypatch):
    @barca_task(cache=True)
    def step(params):
        return [params["n"]]

    with local.dag(params={"n": 0}) as dag:
        step()
    name, propose = f"{dag.dag_id}.step", Publication.stage
    local.run(dag, conf={"n": 1}).succeeded()
    first = get(name, Artifact)
    local.run(dag, conf={"n": 2}).succeeded()
    past.age()

    def collect_and_propose(publication, results):
        assert results[0].cached_from and collect() == collect() == set()
        return propose(publication, results)

    with monkeypatch.context() as patch:
        patch.setattr(Publication, "stage", collect_and_propose)
        local.run(dag, conf={"n": 1}).succeeded()
    assert get(name, Artifact).key == first.key and get(name) == [1]
    assert len(collect()) == 1 and not list(past.store.objects.keys(plan.HITS_FOLDER))
    local.run(dag, conf={"n": 2}).succeeded()
    assert not get(name, Artifact).cached_from and get(name) == [2]


@local_only
def test_a_file_that_is_taken_up_after_the_plan_was_made(past, monkeypatch):
    first, second, _ = past.result(1, {1: "pickled"}), past.result(2), past.result(3)
    read_activity = sweep.read_activity
    monkeypatch.setattr(sweep, "read_activity", lambda cutoff: past.hit(4, first) and read_activity(cutoff))
    assert collect() == {second.path}
    assert get("sales.clean") == {1: "pickled"}


@local_only
def test_a_removed_artifact_cannot_be_passed_on(local, past):
    old, _ = past.result(1), past.result(2)
    collect()
    with local.dag() as dag:
        barca_task(task_id="step")(lambda: old)()
    assert "removed by `airflow barca gc`" in local.run(dag).error


def test_tested_results_and_deleted_runs(local, monkeypatch):
    @task
    def plain():
        return pd.DataFrame({"a": [7]})

    @barca_task
    def step(table):
        return int(table.a[0])

    with local.dag() as dag:
        step(plain())
    deleted = local.run(dag).succeeded()
    for task_id in ("plain", "plain", "step", "step"):
        local.test_task(dag, task_id).succeeded()
    with create_session() as session:
        session.execute(delete(DagRun).filter_by(dag_id=dag.dag_id, run_id=deleted.run_id))
    assert len(collect()) == 1  # The first test of the step. The audit log still knows the run.
    monkeypatch.setattr(plan, "UNKNOWN_WRITER_SECONDS", 0)
    assert len(collect()) == 2  # What the plain task pushed in the run, and in its first test.
    local.test_task(dag, "step").succeeded()
    assert get(f"{dag.dag_id}.step") == 7
