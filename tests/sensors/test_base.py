import time
from unittest.mock import Mock

import pytest
from airflow.sdk.exceptions import AirflowSensorTimeout, AirflowSkipException, TaskDeferralError, TaskDeferred

from airflow_provider_barca.errors import BarcaError, NotReady, StoreUnavailableError
from airflow_provider_barca.sensors import BarcaFileSensor, BarcaPartitionSensor, BarcaTableSensor
from airflow_provider_barca.sensors.base import BarcaSensor
from airflow_provider_barca.triggers.base import PollingTrigger
from tests.sensors.driving import drive, fire, make

script = []


def play():
    if isinstance(step := script.pop(0) if len(script) > 1 else script[0], Exception):
        raise step
    return step


class ScriptedTrigger(PollingTrigger):
    class_path = f"{__name__}.ScriptedTrigger"

    def check(self):
        play()


class Scripted(BarcaSensor):
    def check(self, context, hint=None):
        return play()

    def describe(self):
        return "the cue"

    def make_trigger(self, **timing):
        return ScriptedTrigger(**timing)


def deferral_of(sensor):
    with pytest.raises(TaskDeferred) as deferred:
        sensor.execute({})
    return deferred.value


def test_a_transient_error_is_retried_and_the_log_speaks_only_of_changes(mode, monkeypatch):
    script[:] = [NotReady("early")] * 3 + [StoreUnavailableError("throttled")] * 3 + ["result"]
    log = Mock()
    for speaker in (Scripted, ScriptedTrigger):
        monkeypatch.setattr(speaker, "log", log)
    assert drive(make(Scripted, mode)) == "result"
    if mode != "reschedule":  # There, each check is a new process.
        said = [call.args[-1] for call in log.info.call_args_list if "aiting" in call.args[0]]
        assert said == ["early", "throttled"]


@pytest.mark.parametrize(("soft_fail", "ending"), [(False, AirflowSensorTimeout), (True, AirflowSkipException)])
def test_a_timeout_says_what_was_awaited_and_why_it_did_not_come(mode, soft_fail, ending):
    script[:] = [NotReady("it is early")]
    with pytest.raises(ending, match=r"^Timed out after 0.1 s waiting for the cue: it is early.$"):
        drive(make(Scripted, mode, timeout=0.1, soft_fail=soft_fail))


@pytest.mark.parametrize("checks_before", [0, 1])
def test_a_real_error_fails_even_with_soft_fail(mode, checks_before):
    script[:] = [*[NotReady("early")] * checks_before, BarcaError("denied")]
    with pytest.raises(BarcaError, match="denied"):
        drive(make(Scripted, mode, soft_fail=True))


def test_never_fail_and_silent_fail_keep_their_meaning(mode):
    script[:] = [NotReady("early"), BarcaError("denied")]
    with pytest.raises(AirflowSkipException):
        drive(make(Scripted, mode, never_fail=True))
    script[:] = [BarcaError("denied"), BarcaError("denied"), "result"]
    assert drive(make(Scripted, mode, silent_fail=True)) == "result"


def test_a_crashed_trigger_fails_even_with_soft_fail():
    with pytest.raises(TaskDeferralError):
        make(Scripted, soft_fail=True).resume_execution("__fail__", {"error": "Trigger failure"}, {})


def test_with_no_triggerer_a_last_check_decides():
    sensor, woken_by_scheduler = make(Scripted), ("__fail__", {"error": "Trigger timeout"}, {})
    script[:] = [NotReady("it is early"), "result"]
    with pytest.raises(AirflowSensorTimeout, match="it is early"):
        sensor.resume_execution(*woken_by_scheduler)
    assert sensor.resume_execution(*woken_by_scheduler) == "result"


def test_neither_a_false_alarm_nor_a_restart_moves_the_deadline(monkeypatch):
    script[:] = [NotReady("early")]
    sensor = make(Scripted, timeout=3600)
    first = deferral_of(sensor)
    with pytest.raises(TaskDeferred) as second:
        sensor.resume_execution(first.method_name, first.kwargs | {"event": {"hint": None}}, {})
    assert second.value.trigger.deadline == first.trigger.deadline
    monkeypatch.setattr(time, "time", lambda clock=time.time: clock() + 3600)
    assert fire(first.trigger)["timed_out"]


def test_defaults(tmp_path):
    unset = {"poke_interval": None, "timeout": None}
    assert deferral_of(make(BarcaFileSensor, path=tmp_path / "a", **unset)).trigger.poke_interval == 1
    assert make(BarcaPartitionSensor, path="s3://bucket/a", partition={"a": 1}, **unset).default_interval() == 5
    rescheduled = make(BarcaFileSensor, "reschedule", path=tmp_path / "a", **unset)
    assert (bool(rescheduled.poke({})), rescheduled.poke_interval) == (False, 15)
    table = make(BarcaTableSensor, conn_id="db", table="t", **unset)
    assert (table.default_interval(), table.timeout, table.deferrable) == (60, 12 * 3600, True)
