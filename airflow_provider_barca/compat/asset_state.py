"""Airflow's asset state store, as a trigger reaches it through its supervisor."""

from __future__ import annotations

from typing import Any

from airflow.sdk.execution_time.context import AssetStateStoreAccessor

from airflow_provider_barca.compat.internals import has_supervisor, is_airflow_service


def can_reach_asset_state() -> bool:
    return has_supervisor() and is_airflow_service()


async def get_asset_state(asset: str, key: str) -> Any:
    return await AssetStateStoreAccessor(name=asset).aget(key)


async def set_asset_state(asset: str, key: str, value: Any) -> None:
    await AssetStateStoreAccessor(name=asset).aset(key, value)
