"""Carrying out a plan. Records go before their files, so a kill leaves at worst files that the next `gc` removes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from airflow_provider_barca.gc import inventory
from airflow_provider_barca.gc.activity import read_activity
from airflow_provider_barca.gc.notes import forget_export
from airflow_provider_barca.gc.plan import HITS_FOLDER, Plan, Progress, held_by_tasks, may_be_hitting
from airflow_provider_barca.sinks.records import lock_folder
from airflow_provider_barca.storage.object_store import ObjectInfo, ObjectStore
from airflow_provider_barca.store.records import encode_record
from airflow_provider_barca.store.removals import note_removal
from airflow_provider_barca.store.store import Store, pickle_record_key

_AT_ONCE = 1000
_LEVELS_THAT_STAY = 2


def sweep(store: Store, plan: Plan, progress: Progress) -> Plan:
    """Carry out the plan and give what went, which is less where a task has taken up a file meanwhile."""
    objects = store.objects
    for key in plan.marks:
        objects.put(key, b"")
    for task, keys in plan.cached.items():
        # A cache hit leaves no trace until it is staged. This note stands in for it, also for a later `gc`.
        objects.put(f"{HITS_FOLDER}{task}/{os.urandom(8).hex()}.json", encode_record({"files": sorted(keys)}))
    _remove(objects, plan.records, progress, "Removing records")

    # Nothing can find these files now. Whoever found one before is still executing, or has left a reference.
    notes = list(objects.scan(HITS_FOLDER))
    activity = read_activity(plan.cutoff)
    taken_up = held_by_tasks(objects, activity, plan.cutoff)
    for root, folder in progress(inventory.dataset_folders(objects), "Checking again"):
        shelf = inventory.read_shelf(store, root, folder, known=plan.kept_history)
        taken_up |= {key for record in shelf.records for key in (record.file, *record.side_files)}
    taken_up = inventory.with_members(objects, taken_up, plan.not_rows)

    files = [info for info in plan.files if info.key not in taken_up]
    note_removal(objects, (info.key for info in files))
    _remove(objects, files, progress, "Removing artifacts")
    trusted = set(map(pickle_record_key, taken_up))
    pickle_records = [info for info in plan.pickle_records if info.key not in trusted]
    _remove(objects, pickle_records, progress, "Removing records")
    sink_records = [info for info in progress(plan.sink_records, "Removing records") if forget_export(objects, info)]
    for info in sink_records if objects.is_local else ():
        _remove_if_empty(objects, lock_folder(info.key).rstrip("/"))
    for leftover in plan.leftovers:
        objects.remove_leftover(leftover)
    objects.delete(note.key for note in notes if not may_be_hitting(note, activity))
    return replace(plan, files=files, pickle_records=pickle_records, sink_records=sink_records)


def _remove(objects: ObjectStore, infos: Sequence[ObjectInfo], progress: Progress, doing: str) -> None:
    for start in progress(range(0, len(infos), _AT_ONCE), doing):
        keys = [info.key for info in infos[start : start + _AT_ONCE]]
        objects.delete(keys)
        for folder in {os.path.dirname(key) for key in keys} if objects.is_local else ():
            _remove_if_empty(objects, folder)


def _remove_if_empty(objects: ObjectStore, folder: str) -> None:
    with suppress(OSError):
        while folder.count("/") >= _LEVELS_THAT_STAY:
            os.rmdir(objects.locate(folder))
            folder = os.path.dirname(folder)
