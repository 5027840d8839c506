"""Runs a sensor in each mode as Airflow would, with no scheduler."""

import asyncio
import copy
import json
import time
from types import SimpleNamespace

from airflow.sdk import DAG, timezone
from airflow.sdk.exceptions import AirflowRescheduleException, TaskDeferred

MODES = {"deferred": {}, "poke": {"deferrable": False}, "reschedule": {"deferrable": False, "mode": "reschedule"}}


def make(sensor_class, mode="deferred", **arguments):
    with DAG("waiting", schedule=None):
        return sensor_class(task_id="wait", **{"poke_interval": 0.02, "timeout": 30} | MODES[mode] | arguments)


def drive(sensor, meanwhile=None, **context):
    """The sensor's result. `meanwhile` is called once, after the first check that finds something missing."""
    started, pending = timezone.utcnow(), [meanwhile] if meanwhile else []
    context["ti"] = SimpleNamespace(get_first_reschedule_date=lambda _: started)
    context["dag_run"] = SimpleNamespace(conf={}, consumed_asset_events=[], partition_key=None)
    resumption = None
    while True:
        attempt = copy.copy(sensor)  # Each is a new process, which remembers nothing.
        attempt.render_template_fields(context)

        def poke(*arguments, poke=attempt.poke):
            outcome = poke(*arguments)
            if not outcome and pending:
                pending.pop()()
            return outcome

        attempt.poke = poke
        try:
            return attempt.resume_execution(*resumption, context) if resumption else attempt.execute(context)
        except AirflowRescheduleException:
            time.sleep(attempt.poke_interval)
        except TaskDeferred as deferral:
            resumption = deferral.method_name, deferral.kwargs | {"event": fire(deferral.trigger)}


def fire(trigger):
    """The payload of the trigger's event, when both have been through JSON."""

    async def first_event():
        async for event in type(trigger)(**json.loads(json.dumps(trigger.serialize()[1]))).run():
            return json.loads(json.dumps(event.payload))
        raise AssertionError("The trigger ended without an event.")

    return asyncio.run(first_event())
