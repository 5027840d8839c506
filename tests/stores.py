"""How tests reach the store: they open it here, and fill it with results that are made without Airflow."""

import datetime as dt
import socket
import uuid
from dataclasses import replace

from airflow_provider_barca.compat.stores import open_catalog, open_directory, open_store
from airflow_provider_barca.store.artifact import Format1, Label, Producer
from airflow_provider_barca.store.rank import Rank

__all__ = ["label", "open_catalog", "open_directory", "open_store", "record", "record_format1"]


def label(dataset="sales.clean", *, run_after=None, run_id=None, partition=None, **producer):
    """Ranked by `run_after`, as in a Dag with no schedule."""
    run_after = run_after or dt.datetime.now(dt.UTC)
    fields = {"dag_id": "sales", "task_id": "clean", "host": socket.gethostname(), "attempt": str(uuid.uuid4())}
    made_by = Producer(run_id=run_id or f"run {run_after}", run_after=run_after, **{**fields, **producer})
    return Label(made_by, dataset=dataset, partition=partition or {}, rank=Rank(run_after, run_after, "trigger"))


def record(catalog, value, **labelled):
    """Store `value` as the result of a task that succeeded."""
    artifact = catalog.store.save(value, label(catalog.dataset, **labelled))
    catalog.commit(artifact)
    return artifact


def record_format1(catalog, value, *, covers=(), parts=1, **labelled):
    """Store a merged result, or one part of a mapped one, as they are read from format 1."""
    artifact = catalog.store.save(value, label(catalog.dataset, **labelled))
    rank = Rank(artifact.producer.run_after, artifact.stored_at, "run_after")
    catalog.commit(artifact := replace(artifact, parts=parts, rank=rank, format1=Format1(list(covers))))
    return artifact
