"""A sink that is a Hive dataset. A result replaces the folder, or *scope*, of each partition that it stands for."""

from __future__ import annotations

from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.sinks.declaration import HIVE_FORMATS, Sink
from airflow_provider_barca.sinks.destination import Destination
from airflow_provider_barca.sinks.keys import level
from airflow_provider_barca.sinks.ledger import Layout, Ledger, Writer
from airflow_provider_barca.sinks.scope import ScopeWrite, refuse_strangers
from airflow_provider_barca.store import merged
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.partitions import value_text

if TYPE_CHECKING:
    from airflow_provider_barca.sinks.staging import Staged


def write_dataset(sink: Sink, url: str, artifact: Artifact, writer: Writer, ledger: Ledger, staging: Path) -> None:
    dimensions = tuple(artifact.dimensions if artifact.covers else artifact.partition)
    if any(len(each) < len(dimensions) for each in artifact.covers):
        raise merged.refusal(artifact, "Those do not all have the same dimensions, as a Hive dataset's folders must")
    columns = tuple(name for name in sink.partition_by if name not in dimensions)
    layout = Layout(dimensions, columns, HIVE_FORMATS.get(sink.serializer or artifact.format, "parquet"))
    scopes = {
        "".join(level(name, value_text(partition[name])) for name in dimensions): partition
        for partition in artifact.stands_for or [{}]
    }

    @cache
    def stage() -> Staged:
        from airflow_provider_barca.sinks.staging import make_files  # An export that is up to date needs no pyarrow.

        return make_files(artifact, scopes, layout, sink, staging)

    destination = Destination(url)
    for position, scope in enumerate(scopes):
        with ledger.hold(destination, scope) as written:
            if position == 0:
                _check_layout(sink, destination, layout, ledger)
            ScopeWrite(sink, destination, layout, scope, writer, ledger).run(written, stage)
    if not ledger.read(place := destination.identity(""), Layout):  # `gc` found the folder empty just before.
        ledger.write(place, layout)


def _check_layout(sink: Sink, destination: Destination, layout: Layout, ledger: Ledger) -> None:
    objects, place = destination.objects, destination.identity("")
    if ledger.read(place, Layout) != layout and (found := list(islice(destination.keys(), 3))):
        # Read again: a writer of another scope records the layout before its first file.
        known = ledger.read(place, Layout)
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
