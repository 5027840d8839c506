"""What a watcher keeps in Airflow's asset state store, which does not fail or go back in time with barca's store."""

from __future__ import annotations

import asyncio
import logging
from typing import Any

from airflow_provider_barca.compat.asset_state import can_reach_asset_state, get_asset_state, set_asset_state

log = logging.getLogger(__name__)

ANNOUNCED = "barca.announced"
"""The time and number of the last entry whose event Airflow has, and the id of the store that holds it."""

STORE = "barca.store"
"""The id of the watcher's store."""

FAULT = "barca.fault"
"""Why the watcher is failing, or empty."""

_TIMEOUT_SECONDS = 30


class WatcherState:
    """Outside a triggerer, or with no Asset, it lasts only as long as this object."""

    def __init__(self, asset: str | None) -> None:
        self._asset = asset if can_reach_asset_state() else None
        self._known: dict[str, Any] = {}

    async def get(self, key: str) -> Any:
        if self._asset:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                self._known[key] = await get_asset_state(self._asset, key)
        return self._known.get(key)

    async def set(self, key: str, value: Any) -> None:
        """Set a value, and only log a failure, because the watcher has its store too."""
        try:
            if self._asset and self._known.get(key) != value:
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    await set_asset_state(self._asset, key, value)
            self._known[key] = value
        except Exception as error:
            log.warning("Cannot set %s in the asset state of %s: %r", key, self._asset, error)
