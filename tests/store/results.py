"""Results made without Airflow."""

import datetime as dt
import socket
import uuid

from airflow_provider_barca.store.artifact import Label, Producer
from airflow_provider_barca.store.rank import Rank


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
