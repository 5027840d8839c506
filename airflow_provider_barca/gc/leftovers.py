"""What killed tasks were in the middle of writing, such as scratch files and unfinished uploads."""

from __future__ import annotations

import logging

from airflow_provider_barca.errors import StoreRefusedError
from airflow_provider_barca.storage.object_store import Leftover, ObjectStore
from airflow_provider_barca.store.artifact import ARTIFACTS_FOLDER

log = logging.getLogger(__name__)


def find_leftovers(objects: ObjectStore, before: float) -> list[Leftover]:
    try:
        return objects.leftovers(ARTIFACTS_FOLDER, before)
    except StoreRefusedError as error:
        log.warning("Unfinished uploads are left as they are: %s", error)
        return []
