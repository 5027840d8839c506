"""Which Dags an Asset starts, and which of its events they were given. Only the command line may read the database."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow.assets.manager import asset_manager
from airflow.models.asset import AssetDagRunQueue, AssetEvent, AssetModel, DagScheduleAssetReference
from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session
from sqlalchemy import null, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from airflow_provider_barca.errors import BarcaError


@contextmanager
def database() -> Iterator[Session]:
    try:
        with create_session(scoped=False) as session:
            yield session
    except (SQLAlchemyError, RuntimeError) as error:  # The latter in a task, where Airflow forbids it.
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise BarcaError(
            f"Airflow's database cannot be read ({cause}). Run this where the scheduler runs, with its configuration: "
            "check [database] sql_alchemy_conn, and that `airflow db migrate` has been run."
        ) from error


def scheduled_on(session: Session, asset: str) -> list[str]:
    scheduled = select(DagScheduleAssetReference.dag_id).join(AssetModel).where(AssetModel.name == asset)
    return sorted(session.scalars(scheduled.where(DagScheduleAssetReference.dag.has(is_stale=False))))


def events_of(asset: str) -> Any:
    """The query for the `extra` of each."""
    return select(AssetEvent.extra).where(AssetEvent.asset_id.in_(select(AssetModel.id).filter_by(name=asset)))


def given_to(session: Session, dag_id: str, asset: str) -> list[tuple[dict[str, Any], str | None]]:
    """The `extra` of each event, with None while it is queued, and then with each run that it started, latest first."""
    queue = select(AssetDagRunQueue.asset_event_id).where(AssetDagRunQueue.target_dag_id == dag_id)
    queued = events_of(asset).add_columns(null()).where(AssetEvent.id.in_(queue))
    consumed = events_of(asset).add_columns(DagRun.run_id).join(AssetEvent.created_dagruns).filter_by(dag_id=dag_id)
    # The queue first: what leaves it meanwhile has a run by the time that those are read.
    queries = queued, consumed.order_by(DagRun.id.desc())
    rows: list[Any] = [row for query in queries for row in session.execute(query)]
    return rows


def emit_event(session: Session, asset: str, extra: dict[str, Any]) -> None:
    """Unless Airflow does not know the Asset, and so has no Dag that is scheduled on it."""
    if model := session.scalar(select(AssetModel).filter_by(name=asset)):
        asset_manager.register_asset_change(asset=model, extra=extra, session=session)
