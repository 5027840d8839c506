"""A Dag and its Asset in this process's database, with events that Airflow's own manager queues or passes over."""

import datetime as dt
import uuid

from airflow.assets.manager import asset_manager
from airflow.models.asset import AssetDagRunQueue, AssetEvent, AssetModel
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.sdk import Asset, task
from airflow.utils.session import create_session
from sqlalchemy import delete, select, update

from airflow_provider_barca.watchers.ledger import LedgerEntry


def result(ds):
    return {"_barca_artifact": {}, "partition_id": f"ds={ds}"}


def version(number):
    return {"payload": LedgerEntry("north.csv", id=f"{number}-x").event}


class Consuming:
    def __init__(self, local, schedule=lambda asset: [asset], asset=None):
        self.asset = asset or Asset(f"consumed_{uuid.uuid4().hex[:8]}")
        with local.dag(schedule=schedule(self.asset)) as dag:
            task(lambda: None, task_id="step", inlets=[self.asset])()
        local._register(dag)
        self.dag_id = dag.dag_id

    def pause(self, is_paused=True):
        with create_session() as session:
            session.execute(update(DagModel).filter_by(dag_id=self.dag_id).values(is_paused=is_paused))

    def emit(self, extra, **options):
        with create_session() as session:
            asset = session.scalar(select(AssetModel).filter_by(name=self.asset.name))
            return asset_manager.register_asset_change(asset=asset, extra=extra, session=session, **options).id

    def queued(self):
        with create_session() as session:
            return sorted(session.scalars(select(AssetDagRunQueue.asset_event_id).filter_by(target_dag_id=self.dag_id)))

    def consume(self):
        """As the scheduler does."""
        events = select(AssetEvent).where(AssetEvent.id.in_(self.queued()))
        with create_session() as session:
            session.add(run := self._run("asset_triggered"))
            run.consumed_asset_events.extend(session.scalars(events))
            session.execute(delete(AssetDagRunQueue).filter_by(target_dag_id=self.dag_id))

    def replay(self, extra):
        with create_session() as session:
            session.add(self._run("manual", conf={"barca_events": [{"asset": self.asset.name, "extra": extra}]}))

    def delete_runs(self):
        with create_session() as session:
            session.execute(delete(DagRun).filter_by(dag_id=self.dag_id))

    def _run(self, run_type, **fields):
        now = dt.datetime.now(dt.UTC)
        return DagRun(self.dag_id, uuid.uuid4().hex, run_type=run_type, run_after=now, state="success", **fields)
