"""Assets, their watchers, and what those keep in the asset state store."""

from __future__ import annotations

import json
from typing import Any

from airflow.models.asset import AssetModel
from airflow.models.trigger import Trigger
from sqlalchemy import select

from airflow_provider_barca.compat.database.session import database, plain_session


def asset_names() -> set[str]:
    with database() as session:
        return set(session.scalars(select(AssetModel.name)))


def asset_name(asset_id: int) -> str | None:
    with plain_session() as session:
        return session.scalar(select(AssetModel.name).where(AssetModel.id == asset_id))


def watched_assets(class_path_prefix: str) -> dict[int, str]:
    """Map id to name, in order of name, for the Assets that have a trigger whose class path starts so."""
    is_watched = AssetModel.triggers.any(Trigger.classpath.startswith(class_path_prefix))
    with database() as session:
        rows: Any = session.execute(select(AssetModel.id, AssetModel.name).where(is_watched).order_by(AssetModel.name))
        return dict(rows.all())


def trigger_arguments(class_path: str) -> list[dict[str, Any]]:
    with database() as session:
        return [each.kwargs for each in session.scalars(select(Trigger).filter_by(classpath=class_path))]


def asset_state(asset_id: int, key: str) -> Any:
    """Read a value of the asset state store, or None. With [workers] state_store_backend it is only a reference."""
    from airflow.state import AssetScope, get_state_backend

    with database() as session:
        return json.loads(get_state_backend().get(AssetScope(asset_id=asset_id), key, session=session) or "null")
