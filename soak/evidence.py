"""What Airflow's database and the bucket hold, read with SQL, boto3 and pyarrow. Nothing here imports barca."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy

from demo.distributed import Deployment
from soak.feed import Rows

EXPORT = "landing/exports/by_store/"

_ATTEMPTS = """
select ti.id::text, ti.dag_id, ti.run_id, ti.task_id, ti.region_index as map_index, ti.state,
       ti.working_set as is_last, xcom.value -> '_barca_artifact' as reference
from task_instance ti left join xcom_v2 xcom on xcom.task_instance_id = ti.id and xcom.key = 'return_value'
"""
_EVENTS = """
select event.id, asset.name as asset, event.extra, event.source_run_id
from asset_event event join asset on asset.id = event.asset_id order by event.id
"""
_RUNS = """
select dag_id, run_id, run_after, state, array(select event_id from dagrun_asset_event where dag_run_id = id) as events
from dag_run order by run_after
"""
_UNFINISHED = """
select 1 from dag_run where state in ('queued', 'running') or end_date > now() - interval '20 seconds'
union all select 1 from asset_dag_run_queue where asset_event_id not in (select event_id from dagrun_asset_event)
"""


@dataclass
class Evidence:
    runs: Rows
    attempts: Rows
    events: Rows
    objects: dict[str, bytes]
    sightings: list[dict[str, bytes]]
    """Each state in which the export was seen while the Dags ran."""
    open_uploads: int


class Witness:
    def __init__(self, deployment: Deployment) -> None:
        self._s3, self._bucket = deployment.s3, deployment.bucket
        self._database = sqlalchemy.create_engine(deployment.database)
        self._read: dict[tuple[str, str], bytes] = {}
        self._sightings: list[dict[str, bytes]] = [{}]
        self.looks = 0

    def query(self, sql: str, **parameters: Any) -> Rows:
        with self._database.connect() as connection:
            return [dict(row) for row in connection.execute(sqlalchemy.text(sql), parameters).mappings()]

    def is_quiet(self) -> bool:
        """Nothing has run for several of the watchers' intervals."""
        return not self.query(_UNFINISHED)

    def look_at_export(self) -> None:
        with suppress(self._s3.exceptions.NoSuchKey):  # A marker went between the listing and the reading.
            if (seen := self._objects(EXPORT)) != self._sightings[-1]:
                self._sightings.append(seen)
            self.looks += 1

    def evidence(self) -> Evidence:
        uploads = self._s3.list_multipart_uploads(Bucket=self._bucket).get("Uploads", [])
        return Evidence(*map(self.query, (_RUNS, _ATTEMPTS, _EVENTS)), self._objects(""), self._sightings, len(uploads))

    def _objects(self, prefix: str) -> dict[str, bytes]:
        pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix)
        listed = [(each["Key"], each["ETag"]) for page in pages for each in page.get("Contents", [])]
        for key, etag in set(listed) - self._read.keys():
            self._read[key, etag] = self._s3.get_object(Bucket=self._bucket, Key=key)["Body"].read()
        return {key: self._read[key, etag] for key, etag in listed}


def decode(key: str, content: bytes) -> Any:
    """A table's rows, or a JSON value. None if the file is not whole."""
    with suppress(pa.ArrowException, OSError, ValueError):
        if not key.endswith((".parquet", ".arrow")):  # Also a list of parts, and what a reference had no room for.
            return json.loads(content)
        source = pa.BufferReader(content)
        return (pq.read_table(source) if key.endswith(".parquet") else pa.ipc.open_file(source).read_all()).to_pylist()
    return None
