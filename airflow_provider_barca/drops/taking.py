"""What a drop gives to a step: the files that started its run, or else the newest one."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

import msgspec
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca.batch import Batch
from airflow_provider_barca.delivery import Delivery
from airflow_provider_barca.drops.versions import HANDED_BACK, FileVersion, HandedBack, digest_if_still
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.locations import open_objects
from airflow_provider_barca.store.names import short_hash
from airflow_provider_barca.store.objects import ObjectInfo
from airflow_provider_barca.store.partitions import value_text
from airflow_provider_barca.watchers.claims import Header, first_number
from airflow_provider_barca.watchers.ledger import Ledger
from airflow_provider_barca.watching.listing import Listing
from airflow_provider_barca.watching.waits import FileWait

if TYPE_CHECKING:
    from airflow_provider_barca.datasets.run import Run, StartingEvent

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DroppedFile(Delivery):
    """A delivery whose change skips the step instead of failing it: the watcher starts a run for the new version."""

    hand_back: Callable[[], None] = field(default=lambda: None, compare=False, repr=False)

    def check_unchanged(self) -> None:
        if _stat(self.root, self.key).version != self.version:
            self.hand_back()
            _skip([self.path])


def announced_files(events: Sequence[StartingEvent], run: Run, read_options: dict[str, Any]) -> Batch:
    """The files of these events that still hold the bytes that were announced."""
    taken: list[tuple[StartingEvent, FileVersion, ObjectInfo]] = []
    changed = []
    for event in events:
        file = _file_of(event)
        now = _stat(file.root, file.key)
        # A touch starts no run, so it must not stop this one.
        if now.version == file.stamp or (
            now.size == file.size_bytes and digest_if_still(open_objects(file.root), now) == file.digest
        ):
            taken.append((event, file, now))
        else:
            _hand_back([event], run)
            changed.append(Header.of(event).subject)
    if not taken:
        _skip(changed)
    if changed:
        log.info("Left out, because they have changed and have runs of their own: %s", ", ".join(changed))
    return Batch(
        DroppedFile(
            *(file.root, file.key, now.size, now.version, event.extra["partition"], read_options),
            adds_dimensions=len(events) > 1,
            hand_back=lambda: _hand_back([event for event, *_ in taken], run),
        )
        for event, file, now in taken
    )


def newest_file(name: str, definition: dict[str, Any], run: Run) -> Batch:
    """For a run that no file started. It claims nothing."""
    path = definition["path"]
    wait = FileWait(path, 1, definition["marker"], settle=0 if run.is_test else definition["settle"])
    if not run.is_test and (lacking := [each for each in wait.pattern.dimensions if each not in run.partition]):
        conf = ", ".join(f'"{dimension}": ...' for dimension in wait.pattern.dimensions)
        raise BarcaError(
            f"No file started this run, so its partition must say which of {path} to read, and it lacks "
            f'{" and ".join(map(repr, lacking))}. Start the run with the conf {{"partition": {{{conf}}}}}, '
            f"or with: airflow barca replay {name}"
        )

    def agrees_with_run(key: str) -> bool:
        dimensions = wait.pattern.match(key) or {}
        return all(value_text(run.partition.get(each, value)) == value for each, value in dimensions.items())

    def find() -> dict[str, Any]:
        missing = wait.check(Listing(wait.pattern.root))
        keys = list(filter(agrees_with_run, wait.complete)) or (list(wait.complete) if run.is_test else [])
        if not keys:
            why = missing or "none agrees with the run's partition"
            raise BarcaError(f"The drop {name!r} has no file to give: {why}. Put one at {path}.")
        info = max((wait.complete[key] for key in keys), key=lambda info: (info.modified, info.key))
        return asdict(
            Delivery(wait.pattern.root, info.key, info.size, info.version, wait.pattern.match(info.key) or {})
        )

    found = find() if run.is_test else run.pinned(f"drop:{name}", find)
    return Batch([Delivery(**found | {"read_options": definition["read_options"], "adds_dimensions": False})])


def _hand_back(events: Sequence[StartingEvent], run: Run) -> None:
    """If the writer leaves the same bytes, there will be no new version. The watcher then repeats this one."""
    dag_id, run_id = run.dag_run.dag_id, run.dag_run.run_id
    for event in events:
        header = Header.of(event)
        repeat_id = f"{first_number(header.id)}-{short_hash(dag_id, run_id)}"
        handed_back = HandedBack(repeat_id, header.subject, _file_of(event), event.extra["partition"], dag_id)
        Ledger(run.store.objects, event.asset).save(f"{HANDED_BACK}/{repeat_id}", handed_back)


def _file_of(event: StartingEvent) -> FileVersion:
    try:
        return msgspec.convert(event.extra.get("file"), FileVersion)
    except msgspec.ValidationError as error:
        raise BarcaError(f"An event of {event.asset} names no file: {error}. Use `airflow barca replay`.") from None


def _stat(root: str, key: str) -> ObjectInfo:
    objects = open_objects(root)
    if info := objects.stat(key):
        return info
    raise BarcaError(f"The dropped file {objects.locate(key)} has gone. Put it back, then clear this task.")


def _skip(paths: Sequence[str]) -> NoReturn:
    raise AirflowSkipException(f"{', '.join(paths)} changed after this run began. The new version has its own run.")
