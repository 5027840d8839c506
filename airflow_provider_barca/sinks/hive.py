"""A sink that is a Hive dataset. A result replaces the folder, or *scope*, of its partition."""

from __future__ import annotations

from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.sinks.declaration import HIVE_FORMATS, Sink
from airflow_provider_barca.sinks.destination import Destination
from airflow_provider_barca.sinks.records import HiveLayout, SinkRecords, Writer
from airflow_provider_barca.sinks.scope import ScopeWrite, refuse_strangers
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.hive_folders import level
from airflow_provider_barca.store.partitions import value_text

if TYPE_CHECKING:
    from airflow_provider_barca.sinks.staging import Staged


def write_dataset(sink: Sink, url: str, artifact: Artifact, writer: Writer, ledger: SinkRecords, staging: Path) -> None:
    dimensions = tuple(artifact.partition)
    columns = tuple(name for name in sink.partition_by if name not in dimensions)
    layout = HiveLayout(dimensions, columns, HIVE_FORMATS.get(sink.serializer or artifact.format, "parquet"))
    destination = Destination(url)
    scope = _scope_of(artifact, layout)

    def stage() -> Staged:
        from airflow_provider_barca.sinks.staging import make_files  # An export that is up to date needs no pyarrow.

        return make_files(artifact, scope, layout, sink, staging)

    with ledger.hold(destination, scope) as written:
        _check_layout(sink, destination, layout, ledger)
        ScopeWrite(sink, destination, layout, scope, writer, ledger).run(written, stage)
    if not ledger.read(place := destination.identity(""), HiveLayout):  # `gc` found the folder empty just before.
        ledger.write(place, layout)


def empty_partition(sink: Sink, url: str, result: Artifact, writer: Writer, ledger: SinkRecords) -> None:
    from airflow_provider_barca.sinks.staging import Staged

    layout = ledger.read((destination := Destination(url)).identity(""), HiveLayout)
    if layout and set(layout.dimensions) == result.partition.keys():
        scope = _scope_of(result, layout)
        with ledger.hold(destination, scope) as written, TemporaryDirectory(prefix="barca-") as staging:
            nothing = Staged(Path(staging), written.key_types, {scope: {}})
            ScopeWrite(sink, destination, layout, scope, writer, ledger).run(written, lambda: nothing)


def _scope_of(result: Artifact, layout: HiveLayout) -> str:
    return "".join(level(name, value_text(result.partition[name])) for name in layout.dimensions)


def _check_layout(sink: Sink, destination: Destination, layout: HiveLayout, ledger: SinkRecords) -> None:
    objects = destination.objects
    place = destination.identity("")
    if ledger.read(place, HiveLayout) != layout and (found := list(islice(destination.keys(), 3))):
        # Read again: a writer of another scope records the layout before its first file.
        known = ledger.read(place, HiveLayout)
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
