"""Dags, as Airflow last parsed them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from airflow.models.asset import AssetModel, DagScheduleAssetReference
from airflow.models.dag import DagModel
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy import select

from airflow_provider_barca.compat.database.session import database
from airflow_provider_barca.utils.nesting import find


class DeclaredAsset(NamedTuple):
    dag_id: str
    name: str
    triggers: list[tuple[str, dict[str, Any]]]
    """The class path and arguments of each watcher's trigger."""


def scheduled_on(asset: str) -> list[str]:
    scheduled = select(DagScheduleAssetReference.dag_id).join(AssetModel).where(AssetModel.name == asset)
    with database() as session:
        return sorted(session.scalars(scheduled.where(DagScheduleAssetReference.dag.has(is_stale=False))))


def paused_among(dag_ids: Iterable[str]) -> set[str]:
    with database() as session:
        return DagModel.get_paused_dag_ids(list(dag_ids), session=session)


def team_of(dag_id: str) -> str | None:
    return DagModel.get_team_name(dag_id)


def declared_assets() -> list[DeclaredAsset]:
    """List each mention of an Asset in each Dag, with the watchers that it has there."""
    found = []
    with database() as session:
        for dag_id in session.scalars(select(DagModel.dag_id).where(~DagModel.is_stale)).all():
            serialized = SerializedDagModel.get(dag_id, session=session)
            for asset in find(serialized and serialized.data, _is_asset):
                asset = asset.get("__var", asset)
                triggers = [watcher["trigger"] for watcher in asset.get("watchers", ())]
                found.append(DeclaredAsset(dag_id, asset["name"], [(t["classpath"], t["kwargs"]) for t in triggers]))
    return found


def _is_asset(item: Any) -> bool:
    return isinstance(item, dict) and item.get("__type") == "asset"
