"""An Asset's events, and which of them a Dag was given."""

from __future__ import annotations

from typing import Any

from airflow.assets.manager import asset_manager
from airflow.models.asset import AssetDagRunQueue, AssetEvent, AssetModel
from airflow.models.dagrun import DagRun
from sqlalchemy import null, select

from airflow_provider_barca.compat.database.session import database


def event_extras(asset: str) -> list[dict[str, Any]]:
    with database() as session:
        return list(session.scalars(_extras(asset)))


def given_to(dag_id: str, asset: str) -> list[tuple[dict[str, Any], str | None]]:
    """List each event's `extra`: with None while it is queued, and then with each run that it started, latest first."""
    queue = select(AssetDagRunQueue.asset_event_id).where(AssetDagRunQueue.target_dag_id == dag_id)
    queued = _extras(asset).add_columns(null()).where(AssetEvent.id.in_(queue))
    consumed = _extras(asset).add_columns(DagRun.run_id).join(AssetEvent.created_dagruns).filter_by(dag_id=dag_id)
    # The queue first: what leaves it meanwhile has a run by the time that those are read.
    queries = queued, consumed.order_by(DagRun.id.desc())
    with database() as session:
        rows: list[Any] = [tuple(row) for query in queries for row in session.execute(query)]
    return rows


def emit_event(asset: str, extra: dict[str, Any], partition_key: str | None = None) -> None:
    """Emit an event, unless Airflow does not know the Asset and so has no Dag that is scheduled on it."""
    with database() as session:
        if model := session.scalar(select(AssetModel).filter_by(name=asset)):
            asset_manager.register_asset_change(asset=model, extra=extra, partition_key=partition_key, session=session)


def _extras(asset: str) -> Any:
    return select(AssetEvent.extra).where(AssetEvent.asset_id.in_(select(AssetModel.id).filter_by(name=asset)))
