"""How tasks ended, according to Airflow. The catalog asks only about results that a worker has not yet confirmed."""

from __future__ import annotations

import logging

from airflow_provider_barca.compat.internals import (
    has_supervisor,
    index_states,
    is_airflow_service,
    stored_row,
    stored_rows,
)
from airflow_provider_barca.store.artifact import Producer

log = logging.getLogger(__name__)

PARTS_KEY = "barca_parts"
"""The XCom in which a step lists its artifacts, if its return value does not."""

_DONE_WELL = ["success", "skipped"]
_FINISHED = [*_DONE_WELL, "failed", "upstream_failed", "removed"]


class AirflowTaskStates:
    """Asks the supervisor where there is one, else the metadata database. Where neither answers, nothing counts yet."""

    def succeeded(self, producer: Producer) -> bool | None:
        try:
            return _succeeded_by_supervisor(producer) if has_supervisor() else _succeeded_by_database(producer)
        except Exception as error:
            log.debug("Airflow could not say how %s ended: %s", producer, error)
            return None

    def all_indexes_done(self, producer: Producer) -> bool:
        try:
            return _count(producer, _DONE_WELL) >= producer.map_count
        except Exception as error:
            log.debug("Airflow could not say whether %s is done: %s", producer, error)
            return False


def _succeeded_by_supervisor(producer: Producer) -> bool | None:
    # A supervisor tells only of a task's last attempt. The task's XCom shows whether that was the producer's.
    index = producer.map_index
    state = index_states(producer.dag_id, producer.run_id, producer.task_id, index).get(index)
    if state != "success":
        return False if state in _FINISHED else None
    task = (producer.dag_id, producer.run_id, producer.task_id)
    keys = ("return_value", PARTS_KEY)
    if not producer.pushes_xcom or any(producer.attempt in str(stored_row(*task, index, key)) for key in keys):
        return True
    # If the task is in a loop, that was only one of its XComs. A trigger cannot ask for the others.
    return None if is_airflow_service() else any(producer.attempt in str(stored_rows(*task, key)) for key in keys)


def _succeeded_by_database(producer: Producer) -> bool | None:
    from airflow_provider_barca.compat.database.task_instances import attempt_states

    state = attempt_states([producer.attempt]).get(producer.attempt)
    return state == "success" if state in _FINISHED else None


def _count(producer: Producer, states: list[str]) -> int:
    if has_supervisor():
        from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

        return RuntimeTaskInstance.get_ti_count(
            producer.dag_id, task_ids=[producer.task_id], run_ids=[producer.run_id], states=states
        )
    from airflow_provider_barca.compat.database.task_instances import count_instances

    return count_instances(producer.dag_id, producer.run_id, producer.task_id, states)
