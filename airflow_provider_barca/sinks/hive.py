"""A sink that is a Hive dataset: what a write may replace, and in which order."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.sinks.declaration import HIVE_FORMATS, Sink
from airflow_provider_barca.sinks.destination import Destination, is_hidden
from airflow_provider_barca.sinks.keys import level
from airflow_provider_barca.sinks.ledger import Layout, Ledger, Writer, Written
from airflow_provider_barca.store import merged
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.partitions import value_text

log = logging.getLogger(__name__)

MARKER = "_SUCCESS"


class HiveWrite:
    """
    One result's write. Its *scope* is the folder that the result's dimensions name, and it touches nothing else.

    Every file is made, and every check passed, before the first change.
    """

    def __init__(self, sink: Sink, url: str, artifact: Artifact, writer: Writer, ledger: Ledger) -> None:
        self._sink, self._artifact, self._writer, self._ledger = sink, artifact, writer, ledger
        self._destination = Destination(url)
        format = HIVE_FORMATS.get(sink.serializer or artifact.format, "parquet")
        columns = tuple(name for name in sink.partition_by if name not in artifact.partition)
        self._layout = Layout(tuple(artifact.partition), columns, format)
        self._scope = "".join(level(name, value_text(value)) for name, value in artifact.partition.items())
        self._location = self._destination.objects.locate(self._scope)
        self._is_partial = sink.replace == "written" and bool(columns)

    def run(self, staging: Path) -> None:
        with self._ledger.hold(self._destination, self._scope) as written:
            self._check_layout()
            present = self._destination.versions(self._scope)
            self._refuse_strangers(key for key in present if key not in written.files and not _is_marker(key))
            if not self._is_partial and self._yields(written.writers.values(), present, self._location):
                return
            if written.content == self._writer.content and written.files == present:
                same = [folder for folder, other in written.writers.items() if other.content == written.content]
                self._finish(written, self._ours(same, written, present), present)
                log.info("%s is up to date.", self._location)
            else:
                self._write(written, present, staging)

    def _write(self, written: Written, present: dict[str, str], staging: Path) -> None:
        from airflow_provider_barca.formats.arrow.fields import pack_schema
        from airflow_provider_barca.sinks import splitting, tables

        table, layout, dimensions = tables.open_table(self._artifact), self._layout, self._artifact.partition
        key_types = splitting.key_schema(table.schema, dimensions, layout.columns)
        made = splitting.write_partitions(table, dimensions, layout, self._sink, staging)
        folders = self._ours([self._scope + folder for folder in made], written, present)
        files = {
            f"{folder}part-{number}.{layout.format}": path
            for folder in folders
            for number, path in enumerate(made[folder.removeprefix(self._scope)])
        }
        # What a killed write had begun is in the record, and may or may not be there.
        old = {key for key in {*present, *written.files} if not self._is_partial or _folder(key) in folders}
        self._refuse_unasked_removal({_folder(key) for key in old & present.keys()} - {*folders, ""})
        unmarked = {_folder(key) for key in present.keys() - old if _folder(key) + MARKER not in present}
        marks_scope = bool(self._scope or not layout.columns) and not unmarked

        self._ledger.write(self._destination.identity(""), layout)
        written.files |= dict.fromkeys(files, "")
        written.content, written.key_types = "", pack_schema(key_types)
        self._ledger.write(self._destination.identity(self._scope), written)
        self._replace(old, files, folders, marks_scope, staging)
        written.content = self._writer.content if len(folders) == len(made) else ""
        self._finish(written, folders, self._destination.versions(self._scope))
        log.info("Exported %s: %d files in %d partitions.", self._location, len(files), len(folders))

    def _replace(
        self, old: set[str], files: dict[str, Path], folders: set[str], marks_scope: bool, staging: Path
    ) -> None:
        """Markers go first and come back last, the scope's outermost, so that none is ever over mixed files."""
        destination, empty = self._destination, staging / MARKER
        empty.touch()
        markers = {folder + MARKER: empty for folder in folders - {self._scope}}
        destination.remove([self._scope + MARKER])
        destination.remove([key for key in old if _is_marker(key)])
        destination.put(files)
        destination.remove(stale := old - files.keys())
        destination.tidy(stale, self._scope)
        destination.put(markers)
        destination.put({self._scope + MARKER: empty} if marks_scope else {})

    def _finish(self, written: Written, folders: set[str], present: dict[str, str]) -> None:
        ours = dict.fromkeys(folders, self._writer)
        written.writers = written.writers | ours if self._is_partial else {"": self._writer}
        written.files = {key: version for key, version in present.items() if key in written.files or _is_marker(key)}
        self._ledger.write(self._destination.identity(self._scope), written)

    def _ours(self, folders: Iterable[str], written: Written, present: dict[str, str]) -> set[str]:
        """Where only the written partitions are replaced, each may have a newer writer of its own."""
        if not self._is_partial:
            return set(folders)
        filled = {_folder(key) for key in present}

        def is_ours(folder: str) -> bool:
            other = written.writers.get(folder) or (written.writers.get("") if folder in filled else None)
            location = self._destination.objects.locate(folder)
            return not (other and self._yields([other], {folder} & filled, location))

        return set(filter(is_ours, folders))

    def _yields(self, earlier: Collection[Writer], files: Collection[str], location: str) -> bool:
        for other in earlier if files else ():
            if other.dataset != self._writer.dataset:
                raise BarcaError(
                    f"{location} holds the files of {other.dataset}, and {self._writer.dataset} would replace them. "
                    "Give each its own folder. If the step was renamed, remove the old files first."
                )
            self._refuse_lost_partitions(other, location)
        return self._ledger.yields_to(earlier, self._writer, location)

    def _refuse_lost_partitions(self, other: Writer, location: str) -> None:
        """Merged results for different partitions come to one folder, unless those become folders below it."""
        in_folders = {*self._layout.dimensions, *self._layout.columns} >= set(self._artifact.dimensions)
        if not self._writer.covers or self._sink.replace == "all" or (self._is_partial and in_folders):
            return
        older, newer = (self._writer, other) if other.is_newer_than(self._writer) else (other, self._writer)
        if lost := set(older.covers) - set(newer.covers):
            problem = f"{location} has room for it or for that of run {other.producer.run_id}, so it would lack"
            raise merged.refusal(self._artifact, f"{problem} {min(lost)}. Nothing was changed")

    def _check_layout(self) -> None:
        objects, place = self._destination.objects, self._destination.identity("")
        known = self._ledger.read(place, Layout)
        if known != self._layout:
            found = list(islice((key for key in objects.keys("") if not is_hidden(key)), 3))
            # Read again: a writer of another scope records the layout before its first file.
            known = self._ledger.read(place, Layout)
            if known is None:
                self._refuse_strangers(found)
            elif found and known != self._layout and (self._scope or known.dimensions or self._is_partial):
                if self._artifact.covers and sorted(known.dimensions) == self._artifact.dimensions:
                    problem = f"{objects.locate('')} has a folder for each, and nothing was changed there"
                    raise merged.refusal(self._artifact, problem)
                raise BarcaError(
                    f"{objects.locate('')} holds {known}, and this write is {self._layout}. No reader could take "
                    "the two together. Export to another folder, or empty this one first."
                )
        if self._scope:
            beside = (info.key for info in objects.scan("", recursive=False))
            self._refuse_strangers(key for key in beside if not key.startswith((".", "_")))

    def _refuse_strangers(self, keys: Iterable[str]) -> None:
        if found := list(islice(keys, 3)):
            raise BarcaError(
                f"{self._destination.objects.locate('')} holds files that no sink of this store wrote, such as "
                f"{', '.join(found)}. Nothing was changed. Export to a folder of its own, or move those files away."
            )

    def _refuse_unasked_removal(self, folders: set[str]) -> None:
        if folders and not self._scope and self._sink.replace is None:
            raise BarcaError(
                f"{self._location} has {len(folders):,} partitions that this result lacks, such as {min(folders)}. "
                'Nothing was changed. Say replace="written" to keep them, or replace="all" to remove them.'
            )


def _folder(key: str) -> str:
    return key[: key.rfind("/") + 1]


def _is_marker(key: str) -> bool:
    return key.rpartition("/")[2] == MARKER
