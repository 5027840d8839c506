"""Pins each query of compat/database against Airflow's real database."""

import ast
import datetime as dt
import uuid
from pathlib import Path

import pytest
from airflow.jobs.job import Job
from airflow.models.asset import AssetModel
from airflow.models.taskinstance import TaskInstance
from airflow.sdk import task
from airflow.utils.session import create_session
from sqlalchemy import delete, select, text

from airflow_provider_barca import FileDrop
from airflow_provider_barca.compat import database as package
from airflow_provider_barca.compat.database import (
    assets,
    consumers,
    dags,
    events,
    jobs,
    live_rows,
    new_runs,
    runs,
    session,
    task_instances,
    xcoms,
)
from tests.cli.running import use_database
from tests.gc.past import set_state
from tests.local_airflow import day
from tests.watchers.consuming import Consuming

LATER = dt.datetime(2200, 1, 1, tzinfo=dt.UTC)


def consumer_of(dag):
    (found,) = [each for each in consumers.consumers(LATER) if each.dag_id == dag.dag_id]
    return found


def test_every_function_is_called_here():
    calls = {
        ast.unparse(node.func) for node in ast.walk(ast.parse(Path(__file__).read_text())) if type(node) is ast.Call
    }
    functions = {
        f"{path.stem}.{node.name}"
        for path in Path(package.__file__).parent.glob("*.py")
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
    }
    assert functions and functions - calls == set()


def test_sessions(local, monkeypatch, tmp_path):
    session.check_database()
    with session.plain_session() as plain, session.database() as explained, create_session() as threads_own:
        assert len({plain, explained, threads_own}) == 3
        assert plain.scalar(text("select 1")) == 1
    use_database(monkeypatch, tmp_path / "empty.db")
    with pytest.raises(session.DatabaseError, match=r"no such table.*airflow db migrate"):
        session.check_database()


def test_assets_and_their_watchers(local, tmp_path):
    drop = FileDrop(f"{tmp_path}/*.csv", name=uuid.uuid4().hex)
    dag = Consuming(local, asset=drop)
    class_path, arguments = drop.watchers[0].trigger.serialize()
    dag.pause(False)
    with local.dag(schedule=[drop], is_paused_upon_creation=False) as unpaused:
        task(lambda: None, task_id="step")()
    local._register(unpaused)
    with create_session() as opened:
        asset_id = opened.scalar(select(AssetModel.id).filter_by(name=drop.name))

    assert drop.name in assets.asset_names()
    assert (assets.asset_name(asset_id), assets.asset_name(-1)) == (drop.name, None)
    assert assets.watched_assets("airflow_provider_barca.")[asset_id] == drop.name
    assert assets.watched_assets("another_provider.") == {}
    assert arguments in assets.trigger_arguments(class_path)
    assert (dag.dag_id, drop.name, [(class_path, arguments)]) in dags.declared_assets()


def test_dags(local):
    paused = Consuming(local)
    other = Consuming(local, asset=paused.asset)
    paused.pause()
    other.pause(False)
    assert dags.scheduled_on(paused.asset.name) == sorted([paused.dag_id, other.dag_id])
    assert dags.paused_among([paused.dag_id, other.dag_id]) == {paused.dag_id}
    assert dags.team_of(paused.dag_id) is None


def test_events(local):
    dag = Consuming(local)
    name = dag.asset.name
    events.emit_event(name, {"n": 1})
    dag.consume()
    events.emit_event(name, {"n": 2})
    events.emit_event(name, {"n": 3}, partition_key="only for partitioned Dags")
    events.emit_event("unknown to Airflow", {"n": 4})
    (run_id,) = runs.run_states(dag.dag_id)
    assert sorted(extra["n"] for extra in events.event_extras(name)) == [1, 2, 3]
    assert events.given_to(dag.dag_id, name) == [({"n": 2}, None), ({"n": 1}, run_id)]


def test_a_consumers_events_and_cursor(local):
    dag = Consuming(local)
    given = dag.emit({"n": 1})
    dag.pause()
    missed = dag.emit({"n": 2})
    consumer = consumer_of(dag)
    first, second = consumers.events_after(consumer, consumer.scheduled_at)
    assert [(each.id, each.was_given) for each in (first, second)] == [(given, True), (missed, False)]
    assert (consumer.is_paused, consumer.newest_event_at, consumer.cursor) == (True, second.at, None)
    assert consumers.newest_extras(consumer, 1) == [{"n": 2}]
    assert consumers.last_given_at(consumer) == first.at
    assert consumers.first_not_given_at(consumer, consumer.scheduled_at) == second.at

    assert consumers.move_cursor(consumer, first.at, queue=[])
    with pytest.raises(consumers.CursorRace):
        consumers.move_cursor(consumer, second.at, queue=[missed])
    assert dag.queued() == [given]
    consumer = consumer_of(dag)
    assert consumers.move_cursor(consumer, second.at, queue=[missed])
    assert not consumers.move_cursor(consumer, LATER, queue=[])
    assert dag.queued() == [given, missed]
    assert assets.asset_state(consumer.asset_id, consumers.CURSOR_PREFIX + dag.dag_id) == second.at.isoformat()
    assert assets.asset_state(consumer.asset_id, "absent") is None


def test_runs(local):
    dag = Consuming(local)
    new_runs.start_run(dag.dag_id, "second", day(2), {"n": 2})
    new_runs.start_run(dag.dag_id, "first", day(1), {"n": 1})
    assert runs.manual_runs(dag.dag_id) == [(day(1), {"n": 1}), (day(2), {"n": 2})]
    assert runs.manual_runs(dag.dag_id, since=day(1)) == [(day(2), {"n": 2})]
    assert (dag.dag_id, "first", "queued", None) in list(runs.all_runs())
    with pytest.raises(ValueError, match="already exists"):
        new_runs.start_run(dag.dag_id, "first", day(3), {})
    dag.consume()
    assert sorted(runs.run_states(dag.dag_id).values()) == ["queued", "queued", "skipped"]
    dag.delete_runs()


def test_the_rows_that_runs_may_still_read(local):
    dag = Consuming(local)
    word = uuid.uuid4().hex
    dag.emit({"word": word})
    dag.emit({"word": "another"})
    assert [word in row for row in live_rows.unconsumed_events(LATER, word)] == [True]
    dag.consume()
    assert list(live_rows.unconsumed_events(LATER, word)) == list(live_rows.rows_of_live_runs(LATER, word)) == []
    new_runs.start_run(dag.dag_id, "waiting", day(1), {"word": word})
    assert [word in row for row in live_rows.rows_of_live_runs(LATER, word)] == [True]
    dag.delete_runs()


def test_task_instances_and_their_xcoms(local):
    with local.dag() as dag:
        task(lambda item: item, task_id="step").expand(item=["a", "b"])
    local.run(dag, run_after=day(1)).succeeded()
    run_id = local.run(dag, run_after=day(2)).succeeded().run_id
    second = {"dag_id": dag.dag_id, "run_id": run_id, "region_index": 1}
    with create_session() as opened:
        attempt = str(opened.scalar(select(TaskInstance.id).filter_by(**second)))

    assert task_instances.attempt_states([attempt, str(uuid.uuid4()), "no id"]) == {attempt: "success"}
    assert (attempt, run_id) in task_instances.logged_attempts()
    assert (dag.dag_id, "step", run_id, day(2)) in task_instances.mapped_tasks()
    rows = [("return_value", 0, "a"), ("return_value", 1, "b")]
    assert xcoms.task_xcoms(dag.dag_id, run_id, "step", None, limit=5) == rows
    assert xcoms.task_xcoms(dag.dag_id, run_id, "step", None, limit=1) == rows[:1]
    assert xcoms.task_xcoms(dag.dag_id, run_id, "step", 1, limit=5) == rows[1:]
    newest = xcoms.newest_xcoms(dag.dag_id, "step", "return_value")
    assert sorted((row, index, run) for row, index, _, run in newest) == [("a", 0, run_id), ("b", 1, run_id)]
    assert xcoms.newest_xcoms(dag.dag_id, "step", "absent") == []

    set_state(TaskInstance, "running", **second)
    executing = task_instances.executing_tasks()
    set_state(TaskInstance, "failed", **second)
    assert [each[1:3] for each in executing if each.dag_id == dag.dag_id] == [("step", run_id)]
    assert task_instances.count_instances(dag.dag_id, run_id, "step", ["success"]) == 1


def test_only_a_live_triggerers_host_is_listed(local):
    with create_session() as opened:
        for host, beat in (("alive.example", dt.datetime.now(dt.UTC)), ("dead.example", day(1))):
            job = Job(job_type="TriggererJob", state="running")
            job.hostname = host
            job.latest_heartbeat = beat
            opened.add(job)
    hosts = jobs.triggerer_hosts()
    with create_session() as opened:
        opened.execute(delete(Job).where(Job.hostname.endswith(".example")))
    assert [host for host in hosts if host.endswith(".example")] == ["alive.example"]
