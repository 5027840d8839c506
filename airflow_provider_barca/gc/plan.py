"""What would go. A file stays if anything that stays refers to it; a record goes only with a file."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from airflow_provider_barca.cache.records import CACHE_FOLDER
from airflow_provider_barca.catalog.catalog import REAL_RESULTS, Catalog
from airflow_provider_barca.catalog.entries import task_run_hash
from airflow_provider_barca.compat.database.task_instances import attempt_states
from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.datasets.pins import PINS_FOLDER
from airflow_provider_barca.gc import inventory, notes, results
from airflow_provider_barca.gc.activity import Activity, read_activity
from airflow_provider_barca.gc.inventory import Record, Shelf, mentions, read_all
from airflow_provider_barca.gc.leftovers import find_leftovers
from airflow_provider_barca.gc.ownership import check_ownership
from airflow_provider_barca.storage.object_store import Leftover, ObjectInfo, ObjectStore
from airflow_provider_barca.store.artifact import ARTIFACTS_FOLDER, KEY_PATTERN
from airflow_provider_barca.store.names import slug
from airflow_provider_barca.store.records import check_version
from airflow_provider_barca.store.store import PICKLES_FOLDER, Store

TESTED_ROWS_FOLDER = "tested/v1/xcom/"
HITS_FOLDER = "gc/v1/hits/"
UNKNOWN_WRITER_SECONDS = 86400
"""How long a writer that Airflow knows nothing of, such as `publish`, is given to finish."""

Progress = Callable[[Collection[Any], str], Iterable[Any]]


@dataclass
class Plan:
    cutoff: float
    files: list[ObjectInfo] = field(default_factory=list)
    leftovers: list[Leftover] = field(default_factory=list)

    records: list[ObjectInfo] = field(default_factory=list)
    """In an order in which none is left pointing to one that is gone."""
    pickle_records: list[ObjectInfo] = field(default_factory=list)
    sink_records: list[ObjectInfo] = field(default_factory=list)

    marks: set[str] = field(default_factory=set)
    """What keeps the rest of a mapped result from passing for all of it."""
    cached: dict[str, set[str]] = field(default_factory=dict)
    """For each `<dag>/<task>`, the files that its cache gives up."""
    kept_history: set[str] = field(default_factory=set)
    not_rows: set[str] = field(default_factory=set)


def held_by_tasks(objects: ObjectStore, activity: Activity, cutoff: float) -> set[str]:
    """Find the files that runs, events and tests refer to."""
    pins = objects.scan(PINS_FOLDER)
    live = activity.unfinished | activity.ended_lately
    holders = [
        *(pin for pin in pins if pin.modified >= cutoff or _owner(pin.key, PINS_FOLDER) in live),
        *objects.scan(HITS_FOLDER),
        *objects.scan(TESTED_ROWS_FOLDER),
    ]
    held = set(activity.mentioned)
    for info, content in read_all(objects, holders):
        check_version(content, objects.locate(info.key))
        if not info.key.startswith(HITS_FOLDER) or may_be_hitting(info, activity):
            held |= mentions(content)
    return held


def may_be_hitting(note: ObjectInfo, activity: Activity) -> bool:
    """Tell whether a task that could have read the cache's records before they went is still executing."""
    return activity.executing.get(_owner(note.key, HITS_FOLDER), math.inf) <= note.modified + UNKNOWN_WRITER_SECONDS


class GcPlanner:
    """It only reads, and in this order: files, catalog, database. So what one reading misses, a later one has."""

    def __init__(self, store: Store, cutoff: float, progress: Progress, *, is_sole_deployment: bool = False) -> None:
        self._store = store
        self._objects = store.objects
        self._cutoff = cutoff
        inventory.check_versions(self._objects)
        listed = self._objects.scan(ARTIFACTS_FOLDER)
        self._files = {info.key: info for info in listed if KEY_PATTERN.fullmatch(info.key)}
        folders = progress(inventory.dataset_folders(self._objects), "Reading the catalog")
        shelves = (inventory.read_shelf(store, root, folder) for root, folder in folders)
        self._shelves = [shelf for shelf in shelves if shelf.records]
        self._activity = read_activity(cutoff)
        self._long_ago = min(cutoff, time.time() - UNKNOWN_WRITER_SECONDS, *self._activity.executing.values())

        records = [record for shelf in self._shelves for record in shelf.records]
        real = [record for shelf in self._shelves if shelf.root == REAL_RESULTS for record in shelf.records]
        catalogued = {record.file for record in records}
        self._other_files = [info for key, info in self._files.items() if key not in catalogued]
        self._not_rows = catalogued - {record.file for record in records if record.holds_row}
        self._states = attempt_states(record.producer.attempt for record in real)
        check_ownership(real, self._other_files, self._states, self._activity, is_sole_deployment=is_sole_deployment)

    def plan(self, within: Plan | None = None) -> Plan:
        """Decide what to remove. With `within`, no file goes that it does not list."""
        kept = held_by_tasks(self._objects, self._activity, self._cutoff) | self._files_in_the_making()
        kept |= {key for key, info in self._files.items() if info.modified >= self._cutoff}
        kept |= {record.file for shelf in self._shelves for record in self._needed(shelf)}
        if within:
            kept |= self._files.keys() - {info.key for info in within.files}
        kept = inventory.with_members(self._objects, kept, self._not_rows)
        staying = (record for shelf in self._shelves for record in shelf.records if record.file in kept)
        kept |= {key for record in staying for key in record.side_files}

        plan = Plan(self._cutoff, not_rows=self._not_rows)
        plan.files = sorted(info for key, info in self._files.items() if key not in kept)
        leftovers = find_leftovers(self._objects, self._long_ago)
        plan.leftovers = [each for each in leftovers if not within or each in within.leftovers]
        self._add_cache(plan, kept)
        for shelf in self._shelves:
            self._add_shelf(plan, shelf, kept)
        self._add_notes(plan, kept)
        return plan

    def _files_in_the_making(self) -> set[str]:
        """Find the files to keep that have no record yet, or that plain tasks pushed. Their folder names their run."""
        unfinished, known = ({run for _, run in runs} for runs in (self._activity.unfinished, self._activity.runs))
        return {
            info.key
            for info in self._other_files
            if (run := info.key.split("/")[2]) in unfinished or (run not in known and info.modified >= self._long_ago)
        }

    def _needed(self, shelf: Shelf) -> list[Record]:
        staged = {record.entry for record in shelf.pending}
        first_start = min(self._activity.executing.values(), default=math.inf)

        def is_settled(record: Record) -> bool:
            return record.info.modified < first_start and not (record.entry in staged or self._is_unfinished(record))

        needed = [*results.current(shelf, self._catalog(shelf), is_settled)]
        needed += [record for record in shelf.pending if self._may_yet_count(record)]
        needed += [record for record in shelf.history if record.entry in staged or self._is_active(record)]
        # A mapped result of format 1 is one thing: while any of its parts is needed, all are.
        entries = {record.entry for record in needed}
        wholes = (last for last, _ in results.results(shelf.history) if any(part.entry in entries for part in last))
        return needed + [part for parts in wholes for part in parts]

    def _is_unfinished(self, record: Record) -> bool:
        return (slug(record.producer.dag_id), slug(record.producer.run_id)) in self._activity.unfinished

    def _is_active(self, record: Record) -> bool:
        return record.stored_at >= self._cutoff or self._is_unfinished(record)

    def _may_yet_count(self, staged: Record) -> bool:
        if (attempt := staged.producer.attempt) not in self._states:
            return self._is_active(staged) or staged.stored_at >= self._long_ago
        return self._is_active(staged) or self._states[attempt] == "success"

    def _add_shelf(self, plan: Plan, shelf: Shelf, kept: set[str]) -> None:
        going: list[Record] = []
        catalog = self._catalog(shelf)
        its_results = list(results.results(shelf.history))
        partitions = defaultdict(set)
        last_made = {}
        for record in sorted(shelf.history, key=lambda record: record.stored_at):
            partitions[run := task_run_hash(record.producer)].add(record.entry.partition)
            last_made[run, record.entry.partition] = record
        for last, replaced in its_results:
            if all(record.file in kept for record in last):
                going += [record for record in replaced if record.file not in kept]
            else:
                going += last + replaced
                if len(last) > 1:
                    plan.marks.add(catalog.format1.tombstone_key(last[0].entry))
                run = task_run_hash(last[0].producer)
                if len(partitions[run]) > 1 and last_made[run, last[0].entry.partition] in last:
                    plan.marks.add(catalog.thinned_key(last[0].producer))
        entries = {record.entry for record in going}
        plan.kept_history |= {record.info.key for record in shelf.history if record.entry not in entries}
        plan.records += [record.info for record in shelf.pending if record.file not in kept]
        if entries:
            # Oldest first, so that no earlier attempt shows again when a later one has gone.
            plan.records += sorted(results.pointers_to(entries, shelf, self._objects), reverse=True)
            plan.records += sorted((record.info for record in going), reverse=True)
            plan.records += results.unused_marks(entries, shelf, self._objects)

    def _add_cache(self, plan: Plan, kept: set[str]) -> None:
        """Add the cache's records to the plan. They keep no file, and losing one costs only a miss."""
        tasks = f"{CACHE_FOLDER}tasks/"
        remembered = []
        for info in self._objects.scan(CACHE_FOLDER):
            levels = info.key.removeprefix(CACHE_FOLDER).split("/")
            section = levels[3] if levels[0] == "tasks" and len(levels) > 4 else levels[0]
            if section == "results":
                remembered.append(info)
            elif section in ("facts", "failures") and info.modified < self._long_ago:
                plan.records.append(info)
        for info, content in read_all(self._objects, remembered):
            # A file that was not listed is either gone or newer than the listing.
            if (lost := mentions(content) - kept) and (lost & self._files.keys() or info.modified < self._long_ago):
                plan.records.append(info)
                plan.cached.setdefault("/".join(_owner(info.key, tasks)), set()).update(mentions(content))

    def _add_notes(self, plan: Plan, kept: set[str]) -> None:
        for pin in self._objects.scan(PINS_FOLDER):
            if pin.modified < self._long_ago and _owner(pin.key, PINS_FOLDER) not in self._activity.runs:
                plan.records.append(pin)
        plan.records += notes.of_deleted_runs(self._objects, self._activity.runs, self._long_ago)
        plan.records += notes.of_forgotten_maps(self._objects, self._shelves, self._long_ago)
        plan.records += notes.of_old_removals(self._objects, self._activity.runs)
        plan.records += notes.of_watchers(self._objects, self._long_ago)
        plan.sink_records += notes.of_removed_exports(self._objects, self._long_ago)
        for info in self._objects.scan(PICKLES_FOLDER):
            file = ARTIFACTS_FOLDER + info.key.removeprefix(PICKLES_FOLDER).removesuffix(".json")
            is_going = file not in kept and (file in self._files or info.modified < self._long_ago)
            if is_going and KEY_PATTERN.fullmatch(file):
                plan.pickle_records.append(info)

    def _catalog(self, shelf: Shelf) -> Catalog:
        return open_catalog(shelf.records[0].dataset, self._store, tested=shelf.root != REAL_RESULTS)


def _owner(key: str, folder: str) -> tuple[str, str]:
    """Give the two levels of a key under `folder`: a Dag, and its run or task."""
    dag, _, rest = key.removeprefix(folder).partition("/")
    return dag, rest.partition("/")[0]
