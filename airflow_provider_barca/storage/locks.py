"""A lock that writers on any host can share. A writer that is killed gives it up."""

from __future__ import annotations

import fcntl
import logging
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.storage.object_store import ObjectInfo, ObjectStore

log = logging.getLogger(__name__)

LEASE_SECONDS = 30.0
"""In a remote store, a writer that has shown no sign of life for this long is taken to be dead."""

LOCK = "lock"

Guard = Callable[[], None]


def lock(objects: ObjectStore, folder: str) -> AbstractContextManager[Guard]:
    """Wait until no other writer holds `folder`. The guard raises if the lock may since have been lost."""
    return _locked(objects, folder) if objects.is_local else _leased(objects, folder)


@contextmanager
def _locked(objects: ObjectStore, folder: str) -> Iterator[Guard]:
    key = folder + LOCK
    while True:  # `gc` may remove the file that this is waiting for.
        with ExitStack() as held:
            if not objects.stat(key):
                objects.create(key, b"")
            try:
                file = held.enter_context(open(objects.locate(key), "r+b"))
                fcntl.flock(file, fcntl.LOCK_EX)
                is_ours = os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
            except FileNotFoundError:
                continue
            if is_ours:
                yield lambda: None
                return


@contextmanager
def _leased(objects: ObjectStore, folder: str) -> Iterator[Guard]:
    key = f"{folder}{os.urandom(16).hex()}"
    done = threading.Event()
    renewed = 0.0

    def renew() -> None:
        nonlocal renewed
        began = time.monotonic()
        objects.put(key, os.urandom(16))
        guard()  # A lease that has lapsed is not revived.
        renewed = began

    def keep_renewing() -> None:
        while not done.wait(LEASE_SECONDS / 10):
            with suppress(BarcaError):
                renew()

    def guard() -> None:
        if time.monotonic() - renewed > LEASE_SECONDS * 2 / 3:
            raise BarcaError("This task lost touch with the store while it wrote, so it stopped. Run it again.")

    renewer = threading.Thread(target=keep_renewing, daemon=True)
    try:
        renewed = _wait_until_alone(objects, folder, key)
        renewer.start()
        yield guard
    finally:
        done.set()
        if renewer.is_alive():
            renewer.join()
        with suppress(BarcaError):
            objects.delete([key])


def _wait_until_alone(objects: ObjectStore, folder: str, key: str) -> float:
    """Each writer signs in and then looks. Of two at once, at least one sees the other, and steps back."""
    while True:
        began = time.monotonic()
        objects.put(key, os.urandom(16))
        if list(objects.keys(folder)) == [key]:
            return began
        objects.delete([key])
        log.info("Another task is writing to the same place. Waiting for it.")
        _wait_until_empty(objects, folder)


def _wait_until_empty(objects: ObjectStore, folder: str) -> None:
    """Only this host's clock times a lease, so clocks need not agree."""
    first_seen: dict[ObjectInfo, float] = {}
    while True:
        time.sleep(random.uniform(0, LEASE_SECONDS / 30))
        others = list(objects.scan(folder))
        if not others:
            return
        now = time.monotonic()
        first_seen = {other: first_seen.get(other, now) for other in others}
        objects.delete(other.key for other, since in first_seen.items() if now - since > LEASE_SECONDS)
