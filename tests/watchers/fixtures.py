"""Fixtures for the tests of both kinds of watcher."""

import pytest
from airflow.models.asset import AssetEvent, AssetModel
from airflow.models.dagrun import DagRun
from airflow.serialization.definitions.dag import SerializedDAG
from sqlalchemy import select

from airflow_provider_barca.triggers import watchers
from airflow_provider_barca.watchers import watcher
from tests.in_memory_airflow import InMemoryAirflow


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(watcher, "_STOPPING_SECONDS", 0)
    monkeypatch.setattr(watchers, "_SECONDS_AFTER_A_FAULT", 0)


@pytest.fixture
def start(local, monkeypatch):
    """Runs a Dag as the scheduler would for a watcher's events: they are in the database, and the run consumes them."""
    if isinstance(local, InMemoryAirflow):
        return lambda dag, *events: local.run(dag, consumed=events)
    create = SerializedDAG.create_dagrun

    def run(dag, *events):
        def create_with_events(self, *, session, **fields):
            dag_run: DagRun = create(self, session=session, **fields)
            for event in events:
                asset_id = session.scalar(select(AssetModel.id).filter_by(name=event["asset"]))
                dag_run.consumed_asset_events.append(AssetEvent(asset_id=asset_id, extra={"payload": event["extra"]}))
            session.flush()
            return dag_run

        with monkeypatch.context() as patch:
            patch.setattr(SerializedDAG, "create_dagrun", create_with_events)
            return local.run(dag)

    return run
