"""`LocalAirflow` on the scheduler behind `testing.run`. It keeps its runs and events, and is many times as quick."""

import datetime as dt
import json

from airflow.sdk import Asset

from airflow_provider_barca.compat.in_memory.operators import data_interval
from airflow_provider_barca.compat.in_memory.process import as_worker
from airflow_provider_barca.compat.in_memory.scheduler import create_run, run_to_end
from airflow_provider_barca.compat.in_memory.supervisor import Supervisor
from airflow_provider_barca.xcom import BarcaXComBackend
from tests.local_airflow import LocalAirflow, Outcome, instance_name


class InMemoryOutcome(Outcome):
    def __init__(self, run, events):
        named = {instance_name(ti.task_id, ti.map_index): ti for ti in run.instances}
        errors = {name: ti.error for name, ti in named.items() if ti.error and ti.state == "failed"}
        super().__init__(run.dag.dag_id, run.run_id, {name: ti.state for name, ti in named.items()}, errors)
        self._run = run
        self._events = [event for event in events if event.source and event.source.run is run]

    def row(self, task_id, key="return_value"):
        return next(ti.xcoms[key] for ti in self._run.of(task_id) if key in ti.xcoms)

    @property
    def events(self):
        return [{"asset": event.asset.name, "extra": event.extra} for event in self._events]

    def database_text(self):
        raise NotImplementedError("Mark the test with `database`.")


class InMemoryAirflow(LocalAirflow):
    def __init__(self, monkeypatch):
        super().__init__(monkeypatch)
        self._supervisor = Supervisor()

    def run(self, dag, *, conf=None, started_by=(), logical_date=None, run_after=None, consumed=()):
        """`consumed` are watchers' events, which start the run as under a scheduler."""
        conf = {**(conf or {}), "barca_events": list(started_by)} if started_by else conf or {}
        fields = {"conf": json.loads(json.dumps(conf))}
        fields["events"] = [self._supervisor.emit(Asset(e["asset"]), {"payload": e["extra"]}) for e in consumed]
        if logical_date:
            fields |= {"logical_date": logical_date, "data_interval": tuple(data_interval(dag, logical_date))}
        with as_worker(self._supervisor, BarcaXComBackend):
            run = create_run(self._supervisor, dag, "manual", run_after or dt.datetime.now(dt.UTC), **fields)
            run_to_end(self._supervisor, run, {})
        return InMemoryOutcome(run, self._supervisor.events)
