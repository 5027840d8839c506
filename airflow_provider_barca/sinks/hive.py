"""A sink that is a Hive dataset. A result replaces the folder, or *scope*, of its partition."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, cast

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.sinks.base import Export, Target
from airflow_provider_barca.sinks.destination import Destination
from airflow_provider_barca.sinks.path_sink import PathSink
from airflow_provider_barca.sinks.records import HiveLayout, SinkRecords
from airflow_provider_barca.sinks.scope import ScopeWrite, refuse_other_datasets, refuse_strangers
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.hive_folders import level
from airflow_provider_barca.store.partitions import value_text

if TYPE_CHECKING:
    from airflow_provider_barca.sinks.staging import Staged

_FORMATS = {"parquet": "parquet", "csv": "csv", "json": "jsonl", "jsonl": "jsonl"}


@dataclass(frozen=True, kw_only=True)
class _Scope(Target):
    key: str
    layout: HiveLayout
    is_emptied: bool


class HiveSink(PathSink):
    serializers = tuple(_FORMATS)

    def __post_init__(self) -> None:
        super().__post_init__()
        names = self.partition_by
        if not all(names) or len(set(names)) < len(names):
            self.refuse(f"takes distinct column names as partition_by=, not {names}")
        if self.rows_per_file is not None and not (type(self.rows_per_file) is int and self.rows_per_file > 0):
            self.refuse(f"takes a whole number, 1 or more, as rows_per_file=, not {self.rows_per_file!r}")
        if self.replace not in (None, "all", "written"):
            self.refuse(f"takes 'all' or 'written' as replace=, not {self.replace!r}")

    def target(self, url: str, result: Artifact) -> Target:
        dimensions = tuple(result.partition)
        columns = tuple(name for name in self.partition_by if name not in dimensions)
        layout = HiveLayout(dimensions, columns, _FORMATS.get(self.serializer or result.format, "parquet"))
        return self._scope(Destination(url), result, layout, is_emptied=False)

    def target_to_empty(self, url: str, result: Artifact, records: SinkRecords) -> Target | None:
        destination = Destination(url)
        layout = records.read(destination.identity(""), HiveLayout)
        if layout and set(layout.dimensions) == result.partition.keys():
            return self._scope(destination, result, layout, is_emptied=True)
        return None

    def check(self, export: Export) -> None:
        scope = cast(_Scope, export.target)
        if not scope.is_emptied:
            _check_layout(self, Destination(export.url), scope.layout, export.records)
        if not scope.is_ranked_in_parts:
            refuse_other_datasets(
                export,
                export.written.writers.values(),
                scope.location,
                lambda: Destination(export.url).versions(scope.key),
            )

    def write(self, export: Export) -> None:
        scope = cast(_Scope, export.target)

        def stage() -> Staged:
            from airflow_provider_barca.sinks.staging import (
                make_files,  # An export that is up to date needs no pyarrow.
            )

            return make_files(export.result, scope.key, scope.layout, self, export.staging)

        ScopeWrite(export, scope.key, scope.layout, self.replace).run(stage)
        place = Destination(export.url).identity("")
        if not export.records.read(place, HiveLayout):  # `gc` found the folder empty just before.
            export.records.write(place, scope.layout)

    def empty(self, export: Export) -> None:
        from airflow_provider_barca.sinks.staging import Staged

        scope = cast(_Scope, export.target)
        nothing = Staged(export.staging, export.written.key_types, {scope.key: {}})
        ScopeWrite(export, scope.key, scope.layout, self.replace).run(lambda: nothing)

    def _scope(self, destination: Destination, result: Artifact, layout: HiveLayout, *, is_emptied: bool) -> _Scope:
        key = "".join(level(name, value_text(result.partition[name])) for name in layout.dimensions)
        return _Scope(
            destination.identity(key),
            destination.objects.locate(key),
            destination.root,
            is_ranked_in_parts=self.replace == "written" and bool(layout.columns),
            key=key,
            layout=layout,
            is_emptied=is_emptied,
        )


def _check_layout(sink: HiveSink, destination: Destination, layout: HiveLayout, records: SinkRecords) -> None:
    objects = destination.objects
    place = destination.identity("")
    if records.read(place, HiveLayout) != layout and (found := list(islice(destination.keys(), 3))):
        # Read again: a writer of another scope records the layout before its first file.
        known = records.read(place, HiveLayout)
        if known is None:
            refuse_strangers(destination, found)
        elif known != layout and (
            layout.dimensions or known.dimensions or (sink.replace == "written" and layout.columns)
        ):
            raise BarcaError(
                f"{objects.locate('')} holds {known}, and this write is {layout}. No reader could take "
                "the two together. Export to another folder, or empty this one first."
            )
    if layout.dimensions:
        beside = (info.key for info in objects.scan("", recursive=False))
        refuse_strangers(destination, (key for key in beside if not key.startswith((".", "_"))))
