"""What a drop gives to a step: the files that started its run, those of a whole day, or else the newest one."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from airflow_provider_barca.catalog.catalog import Found, results_in
from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.datasets.inputs import Taken
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import File
from airflow_provider_barca.listing.listing import Listing
from airflow_provider_barca.listing.patterns import Pattern
from airflow_provider_barca.listing.waits import FileWait
from airflow_provider_barca.storage.object_store import ObjectInfo
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.batch import Batch
from airflow_provider_barca.store.delivery import Delivery
from airflow_provider_barca.store.integrity import check_size
from airflow_provider_barca.store.lineage import StartingInput
from airflow_provider_barca.store.partitions import FILE, Partition, Selector, agree, agreed, within
from airflow_provider_barca.utils.temporary_files import new_temporary_file
from airflow_provider_barca.watchers.file_drop.copies import Copies, FileVersion, read_still

if TYPE_CHECKING:
    from airflow_provider_barca.datasets.context import StartingEvent, StepContext


class _PrivateFile(File):
    """Its path is made when it is asked for, so a step that moves or edits the file there harms no later run."""

    @cached_property
    def path(self) -> str:
        if not self.source.is_local and "://" in self.origin:
            return self.source.location
        (folder := new_temporary_file().with_suffix("")).mkdir()
        with self.open() as stream, (folder / self.name).open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        return str(folder / self.name)


@dataclass(frozen=True, kw_only=True)
class DroppedFile(Delivery):
    """A delivery that is read from its copy in the store. Its `version` is its digest."""

    copy: Artifact

    def file(self) -> File:
        stored = self.copy.store.open_file(self.copy)
        return _PrivateFile.from_source(
            stored.source, size_bytes=self.size_bytes, version=self.version, name=stored.name, origin=self.path
        )

    def digest(self) -> str:
        return self.version

    def check_unchanged(self) -> None:
        """Do nothing, because a copy never changes."""


class Taking:
    def __init__(self, asset: str, definition: dict[str, Any], run: StepContext) -> None:
        self._asset = asset
        self._definition = definition
        self._run = run
        self._pattern = Pattern.parse(definition["path"])
        self._catalog = open_catalog(asset, run.store)
        self._copies = Copies(self._catalog, self._pattern)

    def announced(self, events: Sequence[StartingEvent]) -> Taken:
        """Give the versions that these events are for."""
        versions = [(event.partition, self._version_in(event)) for event in events]
        copies = [(partition, self._copy_of(version)) for partition, version in versions]
        taken = self._taken(copies, adds_dimensions=len(copies) > 1)
        items = [replace(item, root=version.root) for item, (_, version) in zip(taken.items, versions, strict=True)]
        return replace(taken, items=Batch(items), is_outdated=True)

    def of_whole_day(self) -> Taken:
        """Give the last version of each file that agrees with the run's partition, as a Dataset would."""
        selector = Selector.of(within(self._pattern.dimensions, self._run.partition))
        found, read_at = self._run.pins.fixed(self._asset, selector.canonical, lambda: self._catalog.find(selector))
        if not (found and selector.dimensions):
            raise BarcaError(
                f"No file of {self._definition['path']} has come for {selector}. Start the run with the conf "
                '{"partition": {...}} for a day that has its files.'
            )
        copies = [(within(self._pattern.dimensions, copy.partition), copy) for copy in results_in(found)]
        taken = self._taken(copies, adds_dimensions=selector.dimensions != set(self._pattern.dimensions))
        return replace(taken, sources=[], selection=selector.canonical, read_at=read_at)

    def newest(self) -> Taken:
        """Give the newest delivery to a run that no file started, and claim nothing."""
        run = self._run
        pattern = self._pattern
        if run.is_test:  # It leaves no trace for real runs to find.
            info = self._newest_file()
            partition = self._partition_of(info.key)
            file = Delivery(
                pattern.root, info.key, info.size, info.version, partition, self._definition["read_options"]
            )
            return Taken(Batch([replace(file, adds_dimensions=False)]), [], partition)
        if lacking := [each for each in pattern.dimensions if each not in run.partition]:
            conf = ", ".join(f'"{dimension}": ...' for dimension in pattern.dimensions)
            raise BarcaError(
                f"No file started this run, so its partition must say which of {self._definition['path']} to read, "
                f"and it lacks {' and '.join(map(repr, lacking))}. Start the run with the conf "
                f'{{"partition": {{{conf}}}}}, or with: airflow barca replay {self._asset.partition(":")[2]}'
            )

        def find() -> list[Found]:
            return [((copy := self._copies.keep(pattern.root, self._newest_file())).partition, copy)]

        selection = f"the newest file for {Selector.of(run.partition).canonical}"
        ((_, copy),), read_at = run.pins.fixed(self._asset, selection, find)
        taken = self._taken([(self._partition_of(copy.details["key"]), copy)], adds_dimensions=False)
        return replace(taken, selection=selection, read_at=read_at)

    def _taken(self, copies: list[tuple[Partition, Artifact]], *, adds_dimensions: bool) -> Taken:
        files = Batch()
        sources = []
        options = self._definition["read_options"]
        for partition, copy in copies:
            root, key, digest = (copy.details[name] for name in ("root", "key", "digest"))
            files.append(
                DroppedFile(root, key, copy.size_bytes, digest, partition, options, adds_dimensions, copy=copy)
            )
            sources.append(
                StartingInput(self._asset, partition, key, is_batched=self._pattern.is_per_file and not partition)
            )
        return Taken(files, [copy for _, copy in copies], agreed(each for each, _ in copies), sources=sources)

    def _partition_of(self, key: str) -> Partition:
        if self._pattern.is_per_file and not self._run.batches_events:
            return {FILE: key}
        return {**(self._pattern.match(key) or {})}

    def _newest_file(self) -> ObjectInfo:
        run = self._run
        path = self._definition["path"]
        wait = FileWait(path, 1, self._definition["marker"], settle=0 if run.is_test else self._definition["settle"])
        missing = wait.check(Listing(wait.pattern.root))
        keys = [key for key in wait.complete if agree(self._partition_of(key), run.partition)]
        if not (keys := keys or (list(wait.complete) if run.is_test else [])):
            why = missing or "none agrees with the run's partition"
            raise BarcaError(
                f"The drop {self._asset.partition(':')[2]!r} has no file to give: {why}. Put one at {path}."
            )
        return max((wait.complete[key] for key in keys), key=lambda info: (info.modified, info.key))

    def _version_in(self, event: StartingEvent) -> FileVersion:
        try:
            return msgspec.convert(event.extra.get("file"), FileVersion)
        except msgspec.ValidationError as error:
            raise BarcaError(f"An event of {event.asset} names no file: {error}. Use `airflow barca replay`.") from None

    def _copy_of(self, version: FileVersion) -> Artifact:
        if version.copy:
            check_size(copy := Artifact.parse(version.copy, self._run.store, f"An event of {self._asset}"))
            return copy
        # It was ignored, or came before copies were kept. So it can be read only while it is the file's last version.
        standing = self._copies.standing(version.key)
        if standing and (standing.details["stamp"] == version.stamp or standing.details["digest"] == version.digest):
            return standing
        for root in dict.fromkeys([version.root, self._pattern.root]):
            info = open_object_store(root).stat(version.key)
            if info and (info.version == version.stamp or read_still(root, info) == version.digest):
                return self._copies.keep(root, info)
        raise BarcaError(
            f"The dropped file {open_object_store(version.root).locate(version.key)} has changed or gone, and the "
            "store has no copy of the version that started this run. A new version has a run of its own. Otherwise "
            "put the file back, then clear this task."
        )
