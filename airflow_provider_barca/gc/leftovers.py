"""What killed tasks were in the middle of writing: scratch files in a folder, and unfinished uploads on S3."""

from __future__ import annotations

import logging
from typing import Any, NamedTuple

from airflow_provider_barca.errors import StoreRefusedError
from airflow_provider_barca.storage.local import SCRATCH_FOLDER
from airflow_provider_barca.storage.object_store import ObjectStore
from airflow_provider_barca.store.artifact import ARTIFACTS_FOLDER

log = logging.getLogger(__name__)


class Leftover(NamedTuple):
    key: str
    size: int
    upload_id: str = ""


def find_leftovers(objects: ObjectStore, before: float) -> list[Leftover]:
    if objects.is_local:
        return [Leftover(info.key, info.size) for info in objects.scan(f"{SCRATCH_FOLDER}/") if info.modified < before]
    try:
        return [Leftover(*upload) for upload in _uploads(objects).stalled(ARTIFACTS_FOLDER, before)]
    except StoreRefusedError as error:
        log.warning("Unfinished uploads are left as they are: %s", error)
        return []


def remove_leftover(objects: ObjectStore, leftover: Leftover) -> None:
    if leftover.upload_id:
        _uploads(objects).abort(leftover.key, leftover.upload_id)
    else:
        objects.delete([leftover.key])


def _uploads(objects: Any) -> Any:
    return objects.unfinished_uploads()
