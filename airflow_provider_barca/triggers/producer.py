"""Whether the run that was making a Dataset's partition has failed for good, or has ended without it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from airflow_provider_barca.catalog.catalog import Catalog
from airflow_provider_barca.compat.other_runs import (
    count_instances,
    count_runs,
    previous_instance,
    run_state,
    task_states,
)
from airflow_provider_barca.datasets.parts import COLLECTOR_SUFFIX
from airflow_provider_barca.datasets.producer_runs import ProducerRun, ProducerRuns
from airflow_provider_barca.store.artifact import run_folder
from airflow_provider_barca.store.partitions import Partition
from airflow_provider_barca.store.rank import now
from airflow_provider_barca.store.removals import removed_at

_FAILED = {"failed", "upstream_failed"}
_FINISHED = {*_FAILED, "success", "skipped", "removed"}
_RUNS_ASKED = 20


class ProducerWatch:
    """
    `producer` is "dag.task". Without it, the Dataset's name or its newest artifact tells which task is meant.

    Only a worker can look a run up by its date. So a trigger watches `tally`, and wakes its sensor to ask `failure`.
    """

    def __init__(self, catalog: Catalog, producer: str | None) -> None:
        self._catalog = catalog
        self._producer = producer
        self._found: tuple[str, str, ProducerRuns] | None = None
        self.active: set[str] = set()
        """The runs that were seen at work on what is awaited."""

        self.is_in_doubt = False
        """Whether something has failed, and the result hangs on what is still to finish."""

        self._successes: tuple[int, dt.datetime] | None = None

    def tally(self) -> list[int]:
        """Count the task's failed instances, its Dag's failed runs, and its ended instances."""
        self._found = self._found or self._find_task()
        if not self._found:
            return [0, 0, 0]
        dag_id, task_id, _ = self._found
        failed = count_instances(dag_id, _with_collector(task_id), _FAILED)
        ended = count_instances(dag_id, _with_collector(task_id), _FINISHED)
        return [failed, count_runs(dag_id, "failed"), ended]

    def has_success_without_result(self) -> bool:
        """Tell whether the task has succeeded more often than the Dataset has changed, since the last call."""
        if not self._found:
            return False
        (dag_id, task_id, _) = self._found
        asked_at = now()
        # Of a mapped step, only the collector is not itself a map index.
        count = count_instances(dag_id, _with_collector(task_id), ["success"], map_index=-1)
        last = self._successes
        self._successes = (count, asked_at)
        if not last or count <= last[0]:
            return False
        self._catalog.pending()
        return len(self._catalog.changes.keys_since(last[1])) < count - last[0]

    def failure(self, partition: Partition, since: dt.datetime | None) -> str | None:
        """Say what failed, if the newest run for `partition` did after `since` and none is at work. Needs `tally`."""
        if not self._found:
            return None
        dag_id, task_id, producer_runs = self._found
        runs = sorted([*producer_runs.of(partition), *self._by_logical_date(partition)], key=lambda run: run.run_after)
        run_ids = list(dict.fromkeys(run.run_id for run in reversed(runs)))[:_RUNS_ASKED]
        by_run = task_states(dag_id, run_ids, _with_collector(task_id)) if runs else {}
        states = {run_id: set(by_run[run_id].values()) for run_id in run_ids if run_id in by_run}
        if active := {run_id for run_id, its_states in states.items() if not its_states <= _FINISHED}:
            self.active |= active
            self.is_in_doubt |= any(its_states & _FAILED for its_states in states.values())
            return None
        newest = next(iter(states), None)
        has_failed = newest and _has_failed(dag_id, newest, states[newest])
        if newest is None or not (has_failed or ("success" in states[newest] and self._made_nothing(newest))):
            return None
        ended_after = max(run.active_at for run in runs if run.run_id == newest)
        if since and ended_after <= since and (newest not in self.active or since > dt.datetime.now(dt.UTC)):
            return None
        # A queued run has not yet said which partition it is for. It may be the one that makes up for this.
        if count_runs(dag_id, "queued"):
            self.is_in_doubt = True
            return None
        if has_failed:
            return _describe(dag_id, task_id, newest)
        return (
            f"{dag_id}.{task_id} counts as a success in run {newest} but left no result, as when it is marked success"
        )

    def _made_nothing(self, run_id: str) -> bool:
        catalog = self._catalog
        return not (catalog.of_run(run_id) or removed_at(catalog.objects, run_folder(catalog.dataset, run_id)))

    def _find_task(self) -> tuple[str, str, ProducerRuns] | None:
        for dag_id, task_id in self._possible_tasks():
            if count_instances(dag_id, [task_id]):
                return dag_id, task_id, ProducerRuns(self._catalog.objects, dag_id)
        return None

    def _possible_tasks(self) -> Iterator[tuple[str, str]]:
        # The ids of Dags and of tasks may hold dots, and a declared output adds one more name.
        dataset = self._catalog.dataset
        for name in [self._producer] if self._producer else [dataset, dataset.rpartition(".")[0]]:
            yield from ((name[:at], name[at + 1 :]) for at, character in enumerate(name) if character == ".")
        if not self._producer and (newest := self._catalog.newest()):
            yield newest.producer.dag_id, newest.producer.task_id.removesuffix(COLLECTOR_SUFFIX)

    def _by_logical_date(self, partition: Partition) -> Iterator[ProducerRun]:
        """Yield the task's last run on the partition's `ds`, or for no partition its last of all."""
        assert self._found
        dag_id, task_id, producer_runs = self._found
        day = _date(partition.get("ds"))
        if partition and not day:
            return
        end = dt.datetime.combine(day, dt.time.max, dt.UTC) if day else dt.datetime.now(dt.UTC)
        for map_index in (-1, 0):  # A mapped task has the first until it is expanded.
            ti = previous_instance(dag_id, task_id, map_index, before=end)
            if ti and (
                not day or (ti.logical_date.astimezone(dt.UTC).date() == day and not producer_runs.knows(ti.run_id))
            ):
                yield ProducerRun(ti.run_id, ti.logical_date, partition, ti.ended_at or ti.logical_date)


def _with_collector(task_id: str) -> list[str]:
    return [task_id, task_id + COLLECTOR_SUFFIX]


def _has_failed(dag_id: str, run_id: str, states: set[str]) -> bool:
    # When a run times out or is marked failed, Airflow skips the tasks that it had left.
    return bool(states & _FAILED) or (states == {"skipped"} and run_state(dag_id, run_id) == "failed")


def _describe(dag_id: str, task_id: str, run_id: str) -> str:
    states = task_states(dag_id, [run_id]).get(run_id, {})
    own = task_states(dag_id, [run_id], _with_collector(task_id)).get(run_id, {})
    if "failed" in own.values():
        return f"{dag_id}.{task_id} failed in run {run_id}"
    failed = [f"{dag_id}.{name}" for name, state in sorted(states.items()) if state == "failed"]
    return f"{dag_id}.{task_id} will not run, since {', '.join(failed[:5]) or 'its Dag'} failed in run {run_id}"


def _date(ds: Any) -> dt.date | None:
    with suppress(TypeError, ValueError):
        return dt.date.fromisoformat(ds)
    return None
