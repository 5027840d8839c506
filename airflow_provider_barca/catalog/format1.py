"""
Reading the two kinds of result that only format 1 has.

It entered each part of a mapped result by itself. And a run whose events differed in a dimension made a *merged*
result, which lacks that dimension and cannot be taken apart.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from airflow_provider_barca.catalog.entries import Entry, entries_of, partition_hash, task_run_hash
from airflow_provider_barca.errors import BarcaError, StoreRefusedError
from airflow_provider_barca.storage.object_store import ObjectStore
from airflow_provider_barca.store.artifact import Artifact, Producer, as_whole
from airflow_provider_barca.store.partitions import Partition, partition_id

_NAMED = 10


def entries_by_result(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Gather sorted entries into results. That is one entry, or the last attempt of each map index of one task."""
    for _, same_position in groupby(entries, key=lambda entry: entry.position):
        mapped: dict[tuple[str, str], dict[int, Entry]] = {}
        for entry in same_position:
            if entry.map_index >= 0:
                mapped.setdefault((entry.tiebreak, entry.partition), {}).setdefault(entry.map_index, entry)
            else:
                yield [entry]  # At one position, whatever a later format entered is later.
        yield from (list(parts.values()) for parts in mapped.values())


class MappedResults:
    """The marks beside one Dataset's entries that say whether a result has all its parts."""

    def __init__(self, objects: ObjectStore, folder: str, all_indexes_done: Callable[[Producer], bool]) -> None:
        self._objects = objects
        self._folder = folder
        self._all_indexes_done = all_indexes_done

    def whole(self, parts: list[Artifact]) -> Artifact | None:
        """The result that these parts make, newest first. None if some never came, or once `gc` has begun on them."""
        latest = parts[0]
        count = parts[0].producer.map_count
        if latest.parts == 1:
            return latest
        # A cleared task may have expanded to fewer indexes than before.
        current = {each.producer.map_index: each for each in parts if each.producer.map_index < count}
        clears = {index: part.producer.clears for index, part in current.items()}
        task_run = f"{task_run_hash(latest.producer)}-{count}"
        for key in self._objects.keys(f"{self._folder}skipped/{task_run}-{partition_hash(latest.partition)}/"):
            if (name := key.rpartition("/")[2]).replace("-", "", 1).isdecimal():
                index, skipped_after = map(int, name.split("-"))
                if skipped_after >= clears.get(index, 0):
                    clears[index] = skipped_after
                    current.pop(index, None)
        # Parts from before and after a clear belong together only once no index was left to run again.
        is_settled = len(clears) >= latest.parts and len(set(clears.values())) == 1
        if not (current and (is_settled or self._is_sealed(latest.producer, f"{task_run}-{max(clears.values())}"))):
            return None
        if len(current) < latest.parts and self._lacks_parts(Entry.of(latest)):
            return None
        in_order = [current[index] for index in sorted(current)]
        return replace(as_whole(latest, in_order), gathered=in_order)

    def tombstone_key(self, entry: Entry) -> str:
        """The mark of a result whose parts are being removed. Those that are left must not pass for all."""
        return f"{self._folder}remnants/{entry.tiebreak}-{entry.partition}"

    def _lacks_parts(self, entry: Entry) -> bool:
        """Whether a part is being removed, or is one whose worker died and that has not been entered since."""
        pending = entries_of(self._objects.keys(f"{self._folder}pending/"))
        is_pending = any((each.tiebreak, each.partition) == (entry.tiebreak, entry.partition) for each in pending)
        return is_pending or self._objects.stat(self.tombstone_key(entry)) is not None

    def _is_sealed(self, producer: Producer, name: str) -> bool:
        if self._objects.stat(key := f"{self._folder}sealed/{name}"):
            return True
        if is_done := self._all_indexes_done(producer):
            with suppress(StoreRefusedError):
                self._objects.put(key, b"")
        return is_done


def check_usable(found: Sequence[tuple[Partition, Artifact]]) -> None:
    """Refuse a selection that would give some of a merged result, or pass a fragment off as a whole."""
    merged = {id(result): result for _, result in found if result.covers}
    wanted = Counter(Entry.of(result) for _, result in found if result.covers)
    columns = {name for _, result in found for name in result.partition} if merged else set()
    for result in merged.values():
        if wanted[Entry.of(result)] < len(result.covers):
            raise merged_error(result, "Only some of those are wanted, and they cannot be taken out")
        if lacking := columns - result.partition.keys() - {name for name, _ in result.schema or ()}:
            raise merged_error(result, f"It has no column {min(lacking)!r}, so it cannot stand beside other partitions")
    for _, result in found:
        if result.format1 and result.format1.is_fragment:
            raise BarcaError(
                f"{result.dataset} has no result that stands for all of its input: run {result.producer.run_id} read "
                "only some parts of a mapped result. To make one, replay the Dataset that starts the Dag: "
                f"airflow barca replay NAME --dag {result.producer.dag_id}"
            )


def merged_error(merged: Artifact, problem: str) -> BarcaError:
    run = merged.producer
    covers = merged.covers
    dimension = next(name for name in merged.dimensions if name not in merged.partition)
    which = ", ".join(map(partition_id, covers))
    if len(covers) > _NAMED:
        which = f"{len(covers):,} partitions from {partition_id(covers[0])} to {partition_id(covers[-1])}"
    return BarcaError(
        f"Run {run.run_id} made one result of {merged.dataset} for {which} together. {problem}. To make a result for "
        f"each, replay the Dataset or drop that starts the Dag: airflow barca replay NAME --dag {run.dag_id} "
        f"--partition {dimension}=FIRST..LAST"
    )
