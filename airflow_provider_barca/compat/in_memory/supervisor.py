"""Answers the requests of tasks and triggers from memory, as the supervisor does from the execution API."""

from airflow.sdk.api.datamodels import _generated as api
from airflow.sdk.exceptions import ErrorType
from airflow.sdk.execution_time import comms


class Supervisor:
    """It stands in for `SUPERVISOR_COMMS`."""

    def __init__(self, scheduler):
        self._scheduler = scheduler
        self.unanswered = []
        """A caller may swallow the error, so the scheduler looks here too."""

    def send(self, msg):
        msg = type(msg).model_validate_json(msg.model_dump_json())  # As on the wire: only JSON, and nothing shared.
        attempt = self._scheduler.current
        if attempt:
            attempt.die_if_killed()
        match msg:
            case comms.SucceedTask() | comms.TaskState() | comms.RetryTask():
                attempt.reach("reporting")
                self._end(attempt.instance, msg)
                attempt.reach("reported")
            case comms.SetXCom():
                attempt.instance.xcoms[msg.key] = msg.value
                if msg.mapped_length is not None:
                    attempt.instance.mapped_length = msg.mapped_length
            case comms.SetRenderedFields() | comms.SetRenderedMapIndex() | comms.MaskSecret():
                pass
            case _:
                answer = self._answer(msg)
                return answer.model_copy(deep=True)
        return None

    async def asend(self, msg):
        return self.send(msg)

    def _end(self, ti, msg):
        if isinstance(msg, comms.RetryTask):
            ti.next_attempt("up_for_retry")
            return
        ti.state = getattr(msg.state, "value", msg.state)
        for outlet in getattr(msg, "task_outlets", None) or ():
            extras = [each["extra"] for each in msg.outlet_events if each["dest_asset_key"]["name"] == outlet.name]
            for extra in extras or [{}]:
                self._scheduler.emit(outlet, extra, ti)

    def _answer(self, msg):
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
                states = {}
                for ti in self._instances(msg):
                    key = ti.task.task_id if ti.map_index < 0 else f"{ti.task.task_id}_{ti.map_index}"
                    states.setdefault(ti.run.run_id, {})[key] = ti.state
                return comms.TaskStatesResult(task_states=states)
            case comms.GetPreviousDagRun():
                runs = [run for run in self._runs(msg) if run.logical_date and run.logical_date < msg.logical_date]
                runs = [run for run in runs if msg.state in (None, run.state)]
                last = max(runs, key=lambda run: run.logical_date, default=None)
                return comms.PreviousDagRunResult(dag_run=last and describe_run(last))
            case comms.GetAssetEventByAsset():
                return comms.AssetEventsResult(asset_events=list(map(_describe_event, self._events(msg))))
            case comms.ValidateInletsAndOutlets():
                return comms.InactiveAssetsResult(inactive_assets=[])
        self.unanswered.append(msg)
        raise NotImplementedError(f"The simulated supervisor cannot answer {msg!r}. Add it here.")

    def _runs(self, msg):
        return [run for run in self._scheduler.runs if run.dag.dag_id == msg.dag_id]

    def _xcoms(self, msg):
        instances = (ti for run in self._runs(msg) if run.run_id == msg.run_id for ti in run.of(msg.task_id))
        return {ti.map_index: ti.xcoms[msg.key] for ti in instances if msg.key in ti.xcoms}

    def _instances(self, msg):
        return [
            ti
            for run in self._runs(msg)
            if _allows(msg.run_ids, run.run_id) and _allows(msg.logical_dates, run.logical_date)
            for ti in run.instances
            if _allows(msg.task_ids, ti.task.task_id) and msg.map_index in (None, ti.map_index)
        ]

    def _events(self, msg):
        events = [
            event
            for event in self._scheduler.events
            if msg.name in (None, event.asset.name) and msg.uri in (None, event.asset.uri)
            if (msg.after or event.timestamp) <= event.timestamp <= (msg.before or event.timestamp)
            if (msg.extra or {}).items() <= event.extra.items()
        ]
        return (events if msg.ascending else events[::-1])[: msg.limit]


def describe_run(run):
    events = [
        api.AssetEventDagRunReference(
            asset={"name": event.asset.name, "uri": event.asset.uri, "extra": {}}, source_aliases=[], **_fields(event)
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


def _describe_event(event):
    asset = {"name": event.asset.name, "uri": event.asset.uri, "group": "asset"}
    return api.AssetEventResponse(id=event.id, asset=asset, created_dagruns=[], **_fields(event))


def _fields(event):
    ti = event.source
    return {
        "extra": event.extra,
        "timestamp": event.timestamp,
        "source_dag_id": ti and ti.run.dag.dag_id,
        "source_run_id": ti and ti.run.run_id,
        "source_task_id": ti and ti.task.task_id,
        "source_map_index": ti.map_index if ti else -1,
    }


def _allows(wanted, value):
    return not wanted or value in wanted
