"""`run`."""

from __future__ import annotations

import atexit
import datetime as dt
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from airflow.sdk import DAG

from airflow_provider_barca.compat.in_memory.operators import data_interval, is_task_decorator
from airflow_provider_barca.compat.in_memory.process import as_worker
from airflow_provider_barca.compat.in_memory.records import FINISHED, Event, Run
from airflow_provider_barca.compat.in_memory.scheduler import create_run, run_to_end
from airflow_provider_barca.compat.in_memory.supervisor import Supervisor
from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.sinks.export import SCRATCH_EXPORTS
from airflow_provider_barca.storage.local import DISPOSABLE_FOLDERS
from airflow_provider_barca.store.partitions import Partition, agreed, make_partition
from airflow_provider_barca.store.rank import in_utc, now
from airflow_provider_barca.testing.given_assets import enter_assets
from airflow_provider_barca.testing.given_tasks import GivenTask
from airflow_provider_barca.testing.inputs import Inputs, pairs_of
from airflow_provider_barca.testing.one_step import ARGUMENT_PREFIX, dag_around
from airflow_provider_barca.testing.refusals import check_assets, check_dag
from airflow_provider_barca.testing.result import RunResult
from airflow_provider_barca.utils.option_types import A_PARTITION, check_type
from airflow_provider_barca.xcom.backend import BarcaXComBackend

_UNDATED = ("NullTimetable", "AssetTriggeredTimetable")


def run(
    dag_or_step: Any,
    inputs: Mapping[Any, Any] | Iterable[tuple[Any, Any]] | None = None,
    partition: Mapping[str, Any] | None = None,
    conf: Mapping[str, Any] | None = None,
    store: str | os.PathLike[str] | None = None,
) -> RunResult:
    """
    Run a Dag or one step to its end in this process, one task at a time, and raise the first error of a task.

    :param dag_or_step: a `DAG`, a `@dag` function, or a step or `@task` that has not been called.
    :param inputs: a value or a file for a drop, a Dataset or a task, which then does not run; or a step's arguments.
    :param partition: the run's partition, such as {"ds": "2024-01-31"}.
    :param conf: the run's conf, which sets the Dag's params.
    :param store: a store to share with other runs. By default it is a new one, which is removed when Python exits.
    """
    check_type(Mapping | None, A_PARTITION, partition=partition)
    check_type(Mapping | None, "a dict", conf=conf)
    check_type(str | os.PathLike | None, "a folder or an S3 URL", store=store)
    pairs = pairs_of(inputs)
    dag, pairs = dag_around(dag_or_step, pairs) if is_task_decorator(dag_or_step) else (_dag_of(dag_or_step), pairs)
    given = Inputs.of(dag, pairs)
    check_dag(dag, given)
    conf = _as_json(conf or {})
    if partition is None and isinstance(conf.get("partition"), dict):
        partition = conf["partition"]
    dimensions = make_partition(partition or {})
    supervisor = Supervisor()
    with as_worker(supervisor, BarcaXComBackend), _scratch_folder() as scratch:
        os.environ["AIRFLOW__BARCA__STORE"] = os.fspath(store or scratch / "store")
        opened = open_store()
        entered = enter_assets(dag, given, dimensions, opened, scratch / "drops")
        check_assets(dag, given, opened, is_started=any(each.starts_run for each in entered))
        events = [supervisor.emit(each.asset, each.extra) for each in entered]
        starting = [event for event, each in zip(events, entered, strict=True) if each.starts_run]
        dag_run = _create_run(supervisor, dag, given, dimensions, conf, starting)
        carried = agreed(each.partition for each in entered if each.starts_run) or dimensions
        stand_ins = {
            task_id: GivenTask(dag_run, task_id, value, carried, opened) for task_id, value in given.tasks.items()
        }
        errors = run_to_end(supervisor, dag_run, {task_id: each.push for task_id, each in stand_ins.items()})
    if errors:
        raise errors[0]
    if dag_run.state not in FINISHED:
        stuck = sorted({ti.task_id for ti in dag_run.instances if ti.state not in FINISHED})
        raise BarcaError(f"{', '.join(stuck)} can never start. Check their trigger rules.")
    if dag_run.state == "failed":
        failed = sorted({ti.task_id for ti in dag_run.instances if ti.state == "upstream_failed"})
        raise BarcaError(
            f"Airflow would fail this run: {', '.join(failed)} ended as upstream_failed, though no task raised an "
            "error. Check their trigger rules, and that what they are mapped over was not skipped."
        )
    dag_run.instances = [ti for ti in dag_run.instances if not ti.task_id.startswith(ARGUMENT_PREFIX)]
    return RunResult(dag_run, opened, scratch / "exports")


def _dag_of(given: Any) -> DAG:
    # A `@dag` function wraps the user's. Any other function would run the user's code outside a Dag.
    dag = given() if callable(given) and hasattr(given, "__wrapped__") else given
    if not isinstance(dag, DAG):
        raise BarcaError(f"run takes a DAG, a @dag function or a step that has not been called, not {given!r:.100}.")
    return dag


def _as_json(conf: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return json.loads(json.dumps(dict(conf)))
    except (TypeError, ValueError) as error:
        raise BarcaError(f"conf= must be JSON, as it is in Airflow: {error}.") from None


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Make the folder for a run's store and exports. It outlives the block, because the results are read from it."""
    folder = tempfile.mkdtemp(prefix="barca-run-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.mkdir(exports := f"{folder}/exports")
    token = SCRATCH_EXPORTS.set(exports)
    DISPOSABLE_FOLDERS.add(folder)
    try:
        yield Path(folder)
    finally:
        DISPOSABLE_FOLDERS.discard(folder)
        SCRATCH_EXPORTS.reset(token)


def _create_run(
    supervisor: Supervisor, dag: DAG, given: Inputs, partition: Partition, conf: dict[str, Any], events: list[Event]
) -> Run:
    fields: dict[str, Any] = {
        "conf": {**conf, "partition": partition} if partition else conf,
        "events": events,
        "fixed_lengths": {name: len(value) for name, value in given.tasks.items() if dag.get_task(name).is_mapped},
    }
    if not events and (date := _logical_date(dag, partition)):
        fields |= {"logical_date": date, "data_interval": tuple(data_interval(dag, date))}
    return create_run(supervisor, dag, "asset_triggered" if events else "manual", now(), **fields)


def _logical_date(dag: DAG, partition: Partition) -> dt.datetime | None:
    with suppress(ValueError):
        date = dt.datetime.fromisoformat(str(partition.get("ts") or partition.get("ds")))
        return in_utc(date) if date.tzinfo else date.replace(tzinfo=dt.UTC)
    return None if type(dag.timetable).__name__ in _UNDATED else now()
