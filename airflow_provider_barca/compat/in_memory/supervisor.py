"""Answers the requests of tasks and triggers from memory, as the supervisor does from the execution API."""

from __future__ import annotations

from typing import Any

from airflow.sdk.api.datamodels import _generated as api
from airflow.sdk.exceptions import ErrorType
from airflow.sdk.execution_time import comms

from airflow_provider_barca.compat.in_memory.records import WAITING, Event, Instance, Run
from airflow_provider_barca.errors import BarcaError

ENDINGS = (comms.SucceedTask, comms.TaskState, comms.RetryTask)
_IGNORED = (comms.SetRenderedFields, comms.SetRenderedMapIndex, comms.SetExecutionTimeout, comms.MaskSecret)
_WORDS_FOR = {"DeferTask": "defers", "RescheduleTask": "reschedules itself", "AwaitInputTask": "waits for a person"}


class Supervisor:
    """
    It stands in for `SUPERVISOR_COMMS`, and holds what the database would.

    :ivar current: the task instance that is running.
    :ivar unanswered: the error for each request that it cannot answer. The caller may have swallowed that.
    """

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.events: list[Event] = []
        self.current: Instance | None = None
        self.unanswered: list[BarcaError] = []
        self._variables: dict[str, str | None] = {}

    def emit(self, asset: Any, extra: dict[str, Any], source: Instance | None = None) -> Event:
        self.events.append(event := Event(len(self.events) + 1, asset, extra, source))
        return event

    def send(self, msg: Any) -> Any:
        msg = _as_on_the_wire(msg)
        if isinstance(msg, _IGNORED) or (self.current and self._record(self.current, msg)):
            return None
        return _as_on_the_wire(self._answer(msg))

    async def asend(self, msg: Any) -> Any:
        return self.send(msg)

    def _record(self, ti: Instance, msg: Any) -> bool:
        """Make the change that a task asks for, and say whether the message was such a request."""
        match msg:
            case comms.RetryTask():
                ti.next_attempt("up_for_retry")
            case comms.TaskState():
                ti.state = getattr(msg.state, "value", msg.state)
            case comms.SucceedTask():
                ti.state = "success"
                events = msg.outlet_events or []
                for outlet in msg.task_outlets or ():
                    extras = [each["extra"] for each in events if each["dest_asset_key"]["name"] == outlet.name]
                    for extra in extras or [{}]:
                        self.emit(outlet, extra, ti)
            case comms.SetXCom():
                ti.xcoms[msg.key] = msg.value
                if msg.mapped_length is not None:
                    ti.mapped_length = msg.mapped_length
            case comms.SkipDownstreamTasks():
                for other in ti.run.of(*(each if isinstance(each, str) else each[0] for each in msg.tasks)):
                    if other.state in WAITING:
                        other.state = "skipped"
            case comms.PutVariable():
                self._variables[msg.key] = msg.value
            case _:
                return False
        return True

    def _answer(self, msg: Any) -> Any:
        match msg:
            case comms.GetXCom():
                index = -1 if msg.map_index is None else msg.map_index
                return comms.XComResult(key=msg.key, value=self._xcoms(msg).get(index))
            case comms.GetXComCount():
                return comms.XComCountResponse(len=len(self._xcoms(msg)))
            case comms.GetXComSequenceSlice():
                values = list(self._xcoms(msg).values())
                return comms.XComSequenceSliceResult(root=values[msg.start : msg.stop : msg.step])
            case comms.GetXComSequenceItem():
                values = list(self._xcoms(msg).values())
                if -len(values) <= msg.offset < len(values):
                    return comms.XComSequenceIndexResult(root=values[msg.offset])
                return comms.ErrorResponse(error=ErrorType.XCOM_NOT_FOUND)
            case comms.GetTICount(task_group_id=None):
                states = [ti.state or "null" for ti in self._instances(msg)]
                return comms.TICount(count=sum(not msg.states or state in msg.states for state in states))
            case comms.GetTaskStates(task_group_id=None):
                by_run: dict[str, dict[str, str | None]] = {}
                for ti in self._instances(msg):
                    key = ti.task_id if ti.map_index < 0 else f"{ti.task_id}_{ti.map_index}"
                    by_run.setdefault(ti.run.run_id, {})[key] = ti.state
                return comms.TaskStatesResult(task_states=by_run)
            case comms.GetPreviousDagRun():
                runs = [run for run in self._runs(msg) if run.logical_date and run.logical_date < msg.logical_date]
                runs = [run for run in runs if msg.state in (None, run.state)]
                last = max(runs, key=lambda run: run.logical_date or run.run_after, default=None)
                return comms.PreviousDagRunResult(dag_run=describe_run(last) if last else None)
            case comms.GetAssetEventByAsset():
                return comms.AssetEventsResult(asset_events=list(map(_describe_event, self._events(msg))))
            case comms.ValidateInletsAndOutlets():
                return comms.InactiveAssetsResult(inactive_assets=[])
            case comms.GetPrevSuccessfulDagRun():
                return comms.PrevSuccessfulDagRunResult()
            case comms.GetVariable():
                if msg.key in self._variables:
                    return comms.VariableResult(key=msg.key, value=self._variables[msg.key])
                return comms.ErrorResponse(error=ErrorType.VARIABLE_NOT_FOUND)
            case comms.GetConnection():
                return comms.ErrorResponse(error=ErrorType.CONNECTION_NOT_FOUND)
        does = _WORDS_FOR.get(msg.type, f"sends Airflow the request {msg.type}")
        error = BarcaError(
            f"{self.current.task_id if self.current else 'A trigger'} {does}, which needs a real Airflow. Give its "
            "result in inputs=, or use `airflow dags test`."
        )
        self.unanswered.append(error)
        raise error

    def _runs(self, msg: Any) -> list[Run]:
        return [run for run in self.runs if run.dag.dag_id == msg.dag_id]

    def _xcoms(self, msg: Any) -> dict[int, Any]:
        instances = (ti for run in self._runs(msg) if run.run_id == msg.run_id for ti in run.of(msg.task_id))
        return {ti.map_index: ti.xcoms[msg.key] for ti in instances if msg.key in ti.xcoms}

    def _instances(self, msg: Any) -> list[Instance]:
        return [
            ti
            for run in self._runs(msg)
            if _allows(msg.run_ids, run.run_id) and _allows(msg.logical_dates, run.logical_date)
            for ti in run.instances
            if _allows(msg.task_ids, ti.task_id) and msg.map_index in (None, ti.map_index)
        ]

    def _events(self, msg: Any) -> list[Event]:
        events = [
            event
            for event in self.events
            if msg.name in (None, event.asset.name) and msg.uri in (None, event.asset.uri)
            if (msg.after or event.timestamp) <= event.timestamp <= (msg.before or event.timestamp)
            if (msg.extra or {}).items() <= event.extra.items()
        ]
        return (events if msg.ascending else events[::-1])[: msg.limit]


def _as_on_the_wire(message: Any) -> Any:
    """Copy a message by way of JSON, so that it holds nothing else and shares nothing with its sender."""
    return type(message).model_validate_json(message.model_dump_json())


def describe_run(run: Run) -> api.DagRun:
    events = [
        api.AssetEventDagRunReference(
            asset=api.AssetReferenceAssetEventDagRun(name=event.asset.name, uri=event.asset.uri, extra={}),
            source_aliases=[],
            **_fields(event),
        )
        for event in run.events
    ]
    same = (
        "run_id",
        "run_type",
        "run_after",
        "logical_date",
        "start_date",
        "end_date",
        "clear_number",
        "state",
        "conf",
    )
    return api.DagRun(
        **{name: getattr(run, name) for name in same},
        dag_id=run.dag.dag_id,
        data_interval_start=run.data_interval[0],
        data_interval_end=run.data_interval[1],
        consumed_asset_events=events,
        partition_key=None,
    ).model_copy(deep=True)


def _describe_event(event: Event) -> api.AssetEventResponse:
    asset = api.AssetResponse(name=event.asset.name, uri=event.asset.uri, group="asset")
    return api.AssetEventResponse(id=event.id, asset=asset, created_dagruns=[], **_fields(event))


def _fields(event: Event) -> dict[str, Any]:
    ti = event.source
    return {
        "extra": event.extra,
        "timestamp": event.timestamp,
        "source_dag_id": ti and ti.run.dag.dag_id,
        "source_run_id": ti and ti.run.run_id,
        "source_task_id": ti and ti.task_id,
        "source_map_index": ti.map_index if ti else -1,
    }


def _allows(wanted: list[Any] | None, value: Any) -> bool:
    return not wanted or value in wanted
