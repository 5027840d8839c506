"""What is queued for a Dag that was paused. These tests also pin the tables and helpers of Airflow's that it uses."""

import datetime as dt
import subprocess
import sys

import pytest
from airflow import settings
from airflow.sdk import Asset
from sqlalchemy import event

from airflow_provider_barca.compat.database.consumers import consumers
from airflow_provider_barca.compat.plugins import TRIGGERER_COMMAND
from airflow_provider_barca.watchers import catch_up as module
from tests.watchers.consuming import Consuming, result, version


@pytest.fixture(autouse=True)
def no_lag(monkeypatch, caplog):
    monkeypatch.setattr(module, "_COMMIT_LAG", dt.timedelta())
    yield
    assert not [record for record in caplog.get_records("call") if record.name == module.__name__ and record.exc_info]


def catch_up():
    return module.catch_up(set())


@pytest.mark.parametrize(
    "schedule", [lambda a: [a], lambda a: [Asset.ref(name=a.name)], lambda a: Asset.ref(uri=a.uri)]
)
def test_each_version_and_each_partitions_last_result_is_queued_once_unpaused(local, schedule):
    dag = Consuming(local, schedule)
    dag.pause()
    extras = [result(1), {"by": "hand"}, result(2), result(1), version(1), version(2), version(2), result(3)]
    _, _, second, first, old, _, new, _ = map(dag.emit, extras)
    dag.emit(result(4), partition_key="4")
    handled = catch_up()
    assert dag.queued() == []
    dag.pause(False)
    third = dag.emit(result(3))
    module.catch_up(handled)
    assert dag.queued() == [second, first, old, new, third]


def test_the_result_that_stands_is_queued_even_if_its_event_was_recorded_first(local):
    dag = Consuming(local)
    dag.pause()
    times = ("2024-01-01T00:00:00.5Z", "2024-01-01T00:00:00Z")
    standing, _ = (dag.emit(result(1) | {"_barca_artifact": {"published_at": at}}) for at in times)
    handled = catch_up()
    dag.pause(False)
    module.catch_up(handled)
    assert dag.queued() == [standing]


def test_an_event_whose_run_was_deleted_is_not_queued_again(local):
    dag = Consuming(local)
    dag.emit(result(1))
    dag.consume()
    dag.pause()
    missed = dag.emit(result(2))
    catch_up()
    for expected in ([missed], []):
        dag.delete_runs()
        dag.pause(False)
        catch_up()
        assert dag.queued() == expected
        dag.consume()


def test_history_is_not_run_for_a_new_dag_or_after_an_upgrade(local):
    old = Consuming(local)
    old.pause()
    old.emit(result(1))
    old.pause(False)
    old.emit(result(2))
    old.consume()
    old.pause()
    missed = old.emit(result(3))
    old.pause(False)
    new = Consuming(local, asset=old.asset)
    catch_up()
    assert (old.queued(), new.queued()) == ([missed], [])


def test_what_a_replay_covered_is_not_queued(local):
    dag = Consuming(local)
    dag.pause()
    for extra in (result(1), result(2), version(1)):
        dag.emit(extra)
        dag.replay(extra.get("payload", extra))
    dag.replay({"_barca_watcher": "written by hand"})
    corrected = dag.emit(result(2))
    dag.pause(False)
    catch_up()
    assert dag.queued() == [corrected]


@pytest.mark.parametrize("has_cursor", [False, True])
def test_a_slower_triggerer_queues_nothing_again(local, monkeypatch, has_cursor):
    dag = Consuming(local)
    dag.pause()
    missed = dag.emit(result(1))
    if has_cursor:
        catch_up()
    dag.pause(False)
    read_earlier = consumers(dt.datetime.now(dt.UTC))
    catch_up()
    assert dag.queued() == [missed]
    dag.consume()
    dag.delete_runs()
    monkeypatch.setattr(module, "consumers", lambda *_: read_earlier)
    catch_up()
    assert dag.queued() == []


def test_no_event_crosses_between_teams(local, monkeypatch):
    dag = Consuming(local)
    dag.pause()
    dag.emit(result(1))
    dag.pause(False)
    monkeypatch.setenv("AIRFLOW__CORE__MULTI_TEAM", "True")
    catch_up()
    assert dag.queued() == []


def test_an_idle_look_is_one_query_and_other_assets_get_no_cursor(local):
    paused, foreign, statements = Consuming(local), Consuming(local), []
    paused.pause()
    paused.emit(result(1))
    foreign.emit({})
    handled = module.catch_up(catch_up())
    event.listen(settings.engine, "before_cursor_execute", note := lambda *call: statements.append(call[2]))
    try:
        assert module.catch_up(handled) == handled
    finally:
        event.remove(settings.engine, "before_cursor_execute", note)
    assert len(statements) == 1
    assert [each.stored_cursor for each in handled if each.dag_id == foreign.dag_id] == [None]


def test_only_the_triggerer_starts_the_thread():
    script = f"""
import threading
from airflow.cli.commands import api_server_command, dag_processor_command, scheduler_command
from airflow.jobs.job import Job

def count():
    Job()
    return [thread.name for thread in threading.enumerate()].count("barca-catch-up")

elsewhere = count()
import {TRIGGERER_COMMAND}
print(elsewhere, count())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1] == "0 1"
