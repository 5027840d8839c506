"""Runs Dags that a test defines, in this process, as `airflow dags test` and `airflow tasks test` do."""

import datetime as dt
import os
import uuid
from argparse import Namespace
from dataclasses import dataclass, field
from types import SimpleNamespace

from airflow.dag_processing.bundles.manager import DagBundlesManager
from airflow.dag_processing.collection import update_dag_parsing_results_in_db
from airflow.models.asset import AssetActive, AssetEvent, AssetModel
from airflow.models.renderedtifields import RenderedTaskInstanceFields
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.sdk import DAG
from airflow.sdk.execution_time import supervisor
from airflow.serialization.serialized_objects import LazyDeserializedDAG
from airflow.utils.db import upgradedb
from airflow.utils.session import create_session
from sqlalchemy import select


def prepare_database():
    os.makedirs(os.path.join(os.environ["AIRFLOW_HOME"], "dags"), exist_ok=True)
    upgradedb()
    with create_session() as session:
        DagBundlesManager().sync_bundles_to_db(session=session)


def day(number):
    return dt.datetime(2024, 1, number, tzinfo=dt.UTC)


@dataclass
class Outcome:
    """Tasks are named `task`, or `task[index]` when they are mapped."""

    dag_id: str
    run_id: str = ""
    states: dict = field(default_factory=dict)
    errors: dict = field(default_factory=dict)

    def succeeded(self):
        for error in self.errors.values():
            raise error
        assert set(self.states.values()) <= {"success", "skipped"}, self.states
        return self

    @property
    def error(self):
        """The message, with notes, of the one task that failed."""
        (error,) = self.errors.values()
        return "\n".join([str(error), *getattr(error, "__notes__", ())])

    def row(self, task_id, key="return_value"):
        return self._rows(XComModel, XComModel.value, task_id=task_id, key=key)[0]

    def database_text(self):
        """All XCom rows, rendered fields and events of the run."""
        with create_session() as session:
            rendered = [fields.rendered_fields for fields in session.scalars(select(RenderedTaskInstanceFields))]
        return str([self._rows(XComModel, XComModel.value), rendered, self.events])

    @property
    def events(self):
        """In the form that `run(started_by=...)` takes."""
        with create_session() as session:
            query = select(AssetEvent).filter_by(source_dag_id=self.dag_id, source_run_id=self.run_id)
            events = [{"asset": e.asset.name, "extra": e.extra} for e in session.scalars(query.order_by(AssetEvent.id))]
        # Airflow runs map indexes in any order.
        return sorted(events, key=lambda event: (event["extra"] or {}).get("map_index", -1))

    def _rows(self, model, column, **where):
        with create_session() as session:
            query = select(column).select_from(model).filter_by(dag_id=self.dag_id, run_id=self.run_id, **where)
            return list(session.scalars(query))


class LocalAirflow:
    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch
        self._outcome = None
        run_task = supervisor.run_task_in_process

        def run_and_record(ti, task):
            result = run_task(ti, task)
            name = instance_name(ti.task_id, ti.map_index)
            self._outcome.run_id, self._outcome.states[name] = ti.run_id, result.state
            self._outcome.errors.pop(name, None)
            if result.error:
                self._outcome.errors[name] = result.error
            return result

        monkeypatch.setattr(supervisor, "run_task_in_process", run_and_record)

    def dag(self, name="dag", schedule=None, **options):
        """A Dag with an id that no other test has."""
        dag = DAG(f"{name}_{uuid.uuid4().hex[:8]}", schedule=schedule, **options)
        dag.fileloc, dag.relative_fileloc = __file__, "defined_by_a_test.py"
        return dag

    def run(self, dag, *, conf=None, started_by=(), logical_date=None, run_after=None):
        """One whole run. `started_by` lists events as `Outcome.events` does; they reach the run as in a replay."""
        self._register(dag)
        self._outcome = outcome = Outcome(dag.dag_id)
        conf = {**(conf or {}), "barca_events": list(started_by)} if started_by else conf
        outcome.run_id = dag.test(run_after=run_after, logical_date=logical_date, run_conf=conf).run_id
        with create_session() as session:
            instances = session.scalars(select(TaskInstance).filter_by(dag_id=dag.dag_id, run_id=outcome.run_id))
            is_mapped = {task.task_id: task.get_needs_expansion() for task in dag.tasks}
            outcome.states = {
                instance_name(ti.task_id, ti.region_index if is_mapped[ti.task_id] else -1): ti.state
                for ti in instances
            }
        return outcome

    def test_task(self, dag, task_id, *, map_index=-1, logical_date=None):
        """`airflow tasks test`."""
        from airflow.cli.commands.task_command import task_test

        self._register(dag)
        self._outcome = outcome = Outcome(dag.dag_id)
        arguments = dict.fromkeys(["env_vars", "task_params", "post_mortem", "bundle_name"])
        with self._monkeypatch.context() as patch:
            patch.setenv("AIRFLOW_TEST_MODE", "True")  # The command sets it too, but would not unset it.
            arguments |= {"task_id": task_id, "map_index": map_index, "logical_date_or_run_id": logical_date}
            task_test.__wrapped__(Namespace(dag_id=dag.dag_id, **arguments), dag=dag)
        return outcome

    def receive(self, annotation, argument, **run):
        """What a step's parameter with `annotation` gets when it is given a Dataset, a selection or the like."""
        from airflow_provider_barca import barca_task

        seen = SimpleNamespace()

        def take(given):
            seen.value = given

        take.__annotations__ = {} if annotation is None else {"given": annotation}
        with self.dag("consumer") as dag:
            barca_task(take)(argument)
        self.run(dag, **run).succeeded()
        return seen.value

    def _register(self, dag):
        with create_session() as session:
            errors = {}
            update_dag_parsing_results_in_db(
                "dags-folder", None, [LazyDeserializedDAG.from_dag(dag)], errors, None, set(), session=session
            )
            assert not errors, errors
            # In a deployment, the scheduler does this.
            for asset in session.scalars(select(AssetModel).where(~AssetModel.active.has())):
                session.add(AssetActive.for_asset(asset))


def instance_name(task_id, map_index):
    return f"{task_id}[{map_index}]" if map_index is not None and map_index >= 0 else task_id
