"""
One attempt of a task, in Airflow's own task runner.

It runs in a greenlet, so it can be suspended while others run, and yet only one runs at a time, in an order that can be
repeated. A thread would not do: the runner sets a signal handler.
"""

import fcntl
import time
from contextlib import contextmanager, suppress
from unittest import mock

import greenlet
from airflow.sdk.definitions._internal.contextmanager import _CURRENT_CONTEXT

from airflow_provider_barca.compat.in_memory.attempt import run_attempt


class Attempt:
    """`stops` are where it suspends itself: "reporting" is just before Airflow has its state, "reported" just after."""

    def __init__(self, instance, stops=()):
        self.instance = instance
        self.id = instance.id
        self.stopped_at = None
        self._stops = stops
        self._is_killed = False
        self._contexts = []
        self._greenlet = greenlet.greenlet(lambda: run_attempt(instance, instance.task))
        self._greenlet.suspend = self.suspend

    @property
    def is_over(self):
        return self._greenlet.dead

    def proceed(self):
        """Run until it ends or is suspended."""
        _CURRENT_CONTEXT[:] = self._contexts  # Airflow keeps one stack for the whole process.
        try:
            self._greenlet.switch()
        finally:
            self._contexts, _CURRENT_CONTEXT[:] = list(_CURRENT_CONTEXT), []

    def reach(self, point):
        if point in self._stops:
            self.suspend(point)

    def suspend(self, point):
        self.stopped_at = point
        self._greenlet.parent.switch()
        self.die_if_killed()

    def kill(self):
        """When it next proceeds, it unwinds, with no report and no callback."""
        self._is_killed = True

    def die_if_killed(self):
        if self._is_killed:
            raise greenlet.GreenletExit


@contextmanager
def waits_that_suspend():
    """An attempt that sleeps, or waits for a file's lock, lets the others run: it may be waiting for one of them."""
    real_sleep, real_flock = time.sleep, fcntl.flock

    def sleep(seconds):
        suspend = getattr(greenlet.getcurrent(), "suspend", None)
        return suspend("waiting") if suspend else real_sleep(seconds)

    def flock(file, operation):
        while not operation & fcntl.LOCK_NB and (suspend := getattr(greenlet.getcurrent(), "suspend", None)):
            with suppress(BlockingIOError):
                return real_flock(file, operation | fcntl.LOCK_NB)
            suspend("waiting")
        return real_flock(file, operation)

    with mock.patch.object(time, "sleep", sleep), mock.patch.object(fcntl, "flock", flock):
        yield
