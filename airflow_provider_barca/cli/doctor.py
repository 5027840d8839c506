"""`airflow barca doctor`"""

from __future__ import annotations

import os
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_barca.cli.console import command, wants_json
from airflow_provider_barca.cli.health import TRIGGER_PREFIX, backlogs, watcher_faults
from airflow_provider_barca.cli.values import to_json
from airflow_provider_barca.compat.database.dags import declared_assets
from airflow_provider_barca.compat.database.jobs import triggerer_hosts
from airflow_provider_barca.compat.database.session import DATABASE_ERRORS, check_database
from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.compat.xcom_backend import require_backend
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.preview import printable

PROBES_FOLDER = "doctor/"

_CATCH_UP_SECONDS = 30
"""How long a triggerer gets to queue what a Dag missed, which may have been unpaused a moment ago."""


class Finding(NamedTuple):
    check: str
    ok: bool
    message: str


@command
def run(args: Namespace) -> None:
    findings = [_finding("backend", _backend), _finding("store", _store), *_database_findings()]
    if wants_json(args):
        print(to_json([finding._asdict() for finding in findings]))
    else:
        for check, ok, message in findings:
            print(f"{'ok' if ok else 'FAILED':<8}{check:<11}{printable(message)}")
    if failed := [finding.check for finding in findings if not finding.ok]:
        raise BarcaError(f"These checks failed: {', '.join(failed)}.")


def _finding(name: str, check: Callable[..., str], *arguments: Any) -> Finding:
    try:
        return Finding(name, True, check(*arguments))
    except DATABASE_ERRORS:
        return Finding(name, False, "It needs Airflow's database, which cannot be read.")
    except BarcaError as error:
        return Finding(name, False, str(error))


def _backend() -> str:
    try:
        require_backend("@barca_task")
    except AirflowFailException as error:
        raise BarcaError(str(error)) from error
    return "Airflow uses barca's XCom backend."


def _store() -> str:
    """Do all that tasks do with the store, which also proves the credentials."""
    objects = open_store().objects
    key = PROBES_FOLDER + os.urandom(8).hex()
    objects.create(key, b"first")
    try:
        is_exclusive = not objects.create(key, b"second") and objects.get(key) == b"first"
        is_listed = key in objects.keys(PROBES_FOLDER)
    finally:
        objects.delete([key])
    if not (is_exclusive and is_listed):
        lack = "does not list an object that was just written" if is_exclusive else "ignores conditional writes"
        raise BarcaError(f"{objects.locate('')} {lack}, which barca relies on. Upgrade that server, or use another.")
    return f"{objects.locate('')} can be written, read, listed and deleted from."


def _database_findings() -> Iterator[Finding]:
    try:
        check_database()
    except BarcaError as error:
        yield Finding("database", False, str(error))
        return
    yield Finding("database", True, "Airflow's database answers.")
    yield (triggerer := _finding("triggerer", _triggerer))
    yield _finding("watchers", _watchers)
    yield _finding("consumers", _consumers, _CATCH_UP_SECONDS if triggerer.ok else 0)


def _triggerer() -> str:
    if not (hosts := triggerer_hosts()):
        raise BarcaError("None is running, so no sensor resumes and no FileDrop is watched. Run `airflow triggerer`.")
    return f"One is running on {', '.join(hosts)}."


def _watchers() -> str:
    """Check for faults and conflicting definitions. Airflow keeps the watcher of the Dag file that it parsed last."""
    conflicts = []
    count = 0
    for asset, dags_by_definition in sorted(_definitions().items()):
        count += any(dags_by_definition)
        if len(dags_by_definition) > 1:
            ways = (
                f"{', '.join(sorted(dag_ids))} as {definition or 'a bare Asset'}"
                for definition, dag_ids in sorted(dags_by_definition.items())
            )
            conflicts.append(f"{asset} is defined by {'; and by '.join(ways)}.")
    if conflicts:
        conflicts.append("Define each once, and import it wherever it is used.")
    if faults := [*conflicts, *watcher_faults()]:
        raise BarcaError(" ".join(faults))
    return f"None is failing and no definitions conflict, among {count} of FileDrop and when_complete."


def _consumers(patience: float) -> str:
    deadline = time.monotonic() + patience
    while True:
        found = backlogs()
        unpaused = [each.consumer for each in found if not each.consumer.is_paused]
        if time.monotonic() >= deadline or not any(each.catches_up for each in unpaused):
            break
        time.sleep(1)
    message = " ".join(map(str, found))
    if unpaused:
        raise BarcaError(message)
    return message or "No Dag has missed an event."


def _definitions() -> dict[str, dict[str, set[str]]]:
    """Map each Asset to its watcher definitions, and each of those to its Dags. A bare Asset has the definition ""."""
    found: dict[str, dict[str, set[str]]] = {}
    for dag_id, asset, triggers in declared_assets():
        ours = [arguments["definition"] for class_path, arguments in triggers if TRIGGER_PREFIX in class_path]
        found.setdefault(asset, {}).setdefault("".join(ours), set()).add(dag_id)
    return found
