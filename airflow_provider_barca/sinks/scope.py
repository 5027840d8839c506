"""The folder of a Hive dataset that one partition of a result names: what a write may replace, and in which order."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.sinks.base import Export
from airflow_provider_barca.sinks.destination import Destination
from airflow_provider_barca.sinks.records import HiveLayout, Writer, Written

if TYPE_CHECKING:
    from airflow_provider_barca.sinks.staging import Staged

log = logging.getLogger(__name__)

MARKER = "_SUCCESS"


class ScopeWrite:
    """It touches nothing outside its scope, and passes every check before the first change."""

    def __init__(self, export: Export, scope: str, layout: HiveLayout, replace: str | None) -> None:
        self._export = export
        self._destination = Destination(export.url, export.guard)
        self._layout = layout
        self._scope = scope
        self._may_remove_partitions = bool(scope or replace)
        self._writer = export.writer
        self._location = export.target.location
        self._is_partial = export.target.is_ranked_in_parts

    def run(self, stage: Callable[[], Staged]) -> None:
        written = self._export.written
        present = self._destination.versions(self._scope)
        refuse_strangers(self._destination, (k for k in present if k not in written.files and not _is_marker(k)))
        if written.content == self._writer.content and written.files == present:
            same = [folder for folder, other in written.writers.items() if other.content == written.content]
            self._finish(written, self._ours(same, written, present), present)
            log.info("%s is up to date.", self._location)
        else:
            self._write(written, present, stage())

    def _write(self, written: Written, present: dict[str, str], staged: Staged) -> None:
        layout = self._layout
        made = staged.files[self._scope]
        folders = self._ours(made, written, present)
        files = {
            f"{folder}part-{number}.{layout.format}": path
            for folder in folders
            for number, path in enumerate(made[folder])
        }
        # What a killed write had begun is in the record, and may or may not be there.
        old = {key for key in {*present, *written.files} if not self._is_partial or _folder(key) in folders}
        self._refuse_unasked_removal({_folder(key) for key in old & present.keys()} - {*folders, ""})
        unmarked = {_folder(key) for key in present.keys() - old if _folder(key) + MARKER not in present}
        marks_scope = bool(self._scope or not layout.columns) and not unmarked

        self._export.records.write(self._destination.identity(""), layout)
        written.files |= dict.fromkeys(files, "")
        written.content = ""
        written.key_types = staged.key_types
        self._export.save_record()
        self._replace(old, present, files, folders, marks_scope, staged.folder)
        if len(folders) < len(made):
            self._export.content = ""
        self._finish(written, folders, self._destination.versions(self._scope))
        log.info("Exported %s: %d files in %d partitions.", self._location, len(files), len(folders))

    def _replace(
        self,
        old: set[str],
        present: dict[str, str],
        files: dict[str, Path],
        folders: set[str],
        marks_scope: bool,
        staging: Path,
    ) -> None:
        """Markers go first and come back last, the scope's outermost, so that none is ever over mixed files."""
        destination = self._destination
        empty = staging / MARKER
        empty.touch()
        markers = {folder + MARKER: empty for folder in folders - {self._scope}}
        destination.remove([self._scope + MARKER], present)
        destination.remove([key for key in old - {self._scope + MARKER} if _is_marker(key)], present)
        destination.put(files, present)
        stale = old - files.keys()
        destination.remove([key for key in stale if not _is_marker(key)], present)
        destination.tidy(stale, self._scope)
        destination.put(markers, {})
        destination.put({self._scope + MARKER: empty} if marks_scope else {}, {})

    def _finish(self, written: Written, folders: set[str], present: dict[str, str]) -> None:
        if self._is_partial:
            filled = {"", *map(_folder, present)}
            others = {folder: other for folder, other in written.writers.items() if folder in filled}
            written.writers = others | dict.fromkeys(folders, self._writer)
        written.files = {key: version for key, version in present.items() if key in written.files or _is_marker(key)}

    def _ours(self, folders: Iterable[str], written: Written, present: dict[str, str]) -> set[str]:
        """Where only the written partitions are replaced, each may have a newer writer of its own."""
        if not self._is_partial:
            return set(folders)
        filled = {_folder(key) for key in present}

        def is_ours(folder: str) -> bool:
            other = written.writers.get(folder) or (written.writers.get("") if folder in filled else None)
            if not other:
                return True
            location = self._destination.objects.locate(folder)
            refuse_other_datasets(self._export, [other], location, lambda: folder in filled)
            return not self._export.yields_to([other], location)

        return set(filter(is_ours, folders))

    def _refuse_unasked_removal(self, folders: set[str]) -> None:
        if folders and not self._may_remove_partitions:
            raise BarcaError(
                f"{self._location} has {len(folders):,} partitions that this result lacks, such as {min(folders)}. "
                'Nothing was changed. Say replace="written" to keep them, or replace="all" to remove them.'
            )


def refuse_other_datasets(
    export: Export, earlier: Iterable[Writer], location: str, has_files: Callable[[], object]
) -> None:
    for other in earlier:
        if other.dataset != export.writer.dataset and has_files():
            raise BarcaError(
                f"{location} holds the files of {other.dataset}, and {export.writer.dataset} would replace them. "
                "Give each its own folder. If the step was renamed, remove the old files first."
            )


def refuse_strangers(destination: Destination, keys: Iterable[str]) -> None:
    if found := list(islice(keys, 3)):
        raise BarcaError(
            f"{destination.objects.locate('')} holds files that no sink of this store wrote, such as "
            f"{', '.join(found)}. Nothing was changed. Export to a folder of its own, or move those files away."
        )


def _folder(key: str) -> str:
    return key[: key.rfind("/") + 1]


def _is_marker(key: str) -> bool:
    return key.rpartition("/")[2] == MARKER
