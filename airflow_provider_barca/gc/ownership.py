"""Whether Airflow's database is that of the one deployment which uses the store."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

from airflow_provider_barca.compat.database.assets import asset_names
from airflow_provider_barca.compat.database.task_instances import logged_attempts
from airflow_provider_barca.datasets.publishing import PUBLISHER
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.gc.activity import Activity
from airflow_provider_barca.gc.inventory import Record
from airflow_provider_barca.storage.object_store import ObjectInfo
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.watchers.file_drop.copies import COPIER

RECENT_DAYS = 7
_RUNS_THAT_AIRFLOW_LACKS = ("__airflow_temporary_run_", "published__", "copied__")


class _Write(NamedTuple):
    at: float
    what: str
    name: str
    """The id of the attempt that wrote it, or failing that the run's folder."""


def check_ownership(
    records: Collection[Record],
    other_files: Iterable[ObjectInfo],
    attempts: Collection[str],
    activity: Activity,
    *,
    is_sole_deployment: bool,
) -> None:
    """
    Refuse a store whose writers the database does not know.

    An attempt's id is random, so only the database that ran it has it, and a copy of that database has no later one.
    Old runs are often cleaned out of a database, so only the last write and the recent ones have to be known.
    """
    made_by_tasks = (record for record in records if record.producer.dag_id not in (PUBLISHER, COPIER))
    writes = [_Write(each.stored_at, str(each.producer), each.producer.attempt) for each in made_by_tasks]
    by_folder = (_Write(file.modified, file.key, file.key.split("/")[2]) for file in other_files)
    has_attempts = bool(writes)
    writes += [write for write in by_folder if not write.name.startswith(_RUNS_THAT_AIRFLOW_LACKS)]
    if not writes:
        return _check_published(records)
    known = {*attempts, *(run for _, run in activity.runs)}
    recent = min(time.time() - RECENT_DAYS * 86400, max(writes).at)
    if not all(write.name in known for write in writes if write.at >= recent):
        known |= {name for attempt, run_id in logged_attempts() for name in (attempt, slug(run_id or ""))}
    # Scheduled runs have the same ids in every deployment, so they prove something only where nothing else can.
    proofs = {record.producer.attempt for record in records} if has_attempts else {write.name for write in writes}
    if known.isdisjoint(proofs):
        raise BarcaError(
            "Airflow's database knows none of the tasks that wrote to this store, so it is another deployment's. "
            "Run gc with the configuration of the Airflow that uses the store."
        )
    strangers = [write for write in writes if write.at >= recent and write.name not in known]
    if strangers and not is_sole_deployment:
        raise BarcaError(
            f"Airflow's database does not know the task that wrote {max(strangers).what}, so another deployment may "
            "be using this store. If none is, and that run was only deleted, add --sole-deployment."
        )
    return None


def _check_published(records: Collection[Record]) -> None:
    names = asset_names()
    if records and names.isdisjoint(record.dataset for record in records):
        raise BarcaError(
            "Airflow's database has none of this store's Datasets, so it is another deployment's. "
            "Run gc with the configuration of the Airflow that uses the store."
        )
