"""All the sinks of one step, written from what it stored."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import Environment

from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.compat.task_states import AirflowTaskStates
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.sinks.declaration import Sink
from airflow_provider_barca.sinks.destination import Destination
from airflow_provider_barca.sinks.hive import empty_partition, write_dataset
from airflow_provider_barca.sinks.paths import render_path
from airflow_provider_barca.sinks.records import SinkRecords, Writer
from airflow_provider_barca.sinks.single import write_file
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.names import short_hash

log = logging.getLogger(__name__)

SCRATCH_EXPORTS: ContextVar[str | None] = ContextVar("barca_scratch_exports", default=None)
"""While it names a folder, every sink writes under that, whatever its path says."""


def export_all(
    sinks: Sequence[Sink], artifacts: Mapping[str | None, Artifact], names: Mapping[str, Any], environment: Environment
) -> None:
    """Try every sink, then fail if any did. `names` are what the paths see, beside each artifact's `output`."""
    scratch = SCRATCH_EXPORTS.get()
    failures: list[tuple[Sink, Exception]] = []
    for sink in sinks:
        try:
            targets = {
                render_path(sink.path, {**names, "output": output} if output else names, environment): artifact
                for output, artifact in artifacts.items()
            }
            if len(targets) < len(artifacts):
                raise BarcaError(f"The outputs {list(artifacts)} need a path each. Put {{{{ output }}}} in it.")
            for url, artifact in targets.items():
                export(sink, _inside(scratch, url) if scratch else url, artifact, _records(artifact))
        except Exception as error:
            failures.append((sink, error))
    if failures:
        reasons = [f"The sink {sink.path!r} failed. {error}" for sink, error in failures]
        raise BarcaError("\n".join(reasons)) from failures[0][1]


def export(sink: Sink, url: str, artifact: Artifact, ledger: SinkRecords) -> None:
    writer = Writer.of(
        artifact, short_hash(artifact.digest, repr(artifact.details), repr(sink), repr(artifact.partition))
    )
    with tempfile.TemporaryDirectory(prefix="barca-") as staging:
        try:
            (write_dataset if sink.is_hive else write_file)(sink, url, artifact, writer, ledger, Path(staging))
        except InexactError as error:
            raise BarcaError(
                f"Its format cannot hold the result exactly: {error}. Convert that, or export in another format."
            ) from error
        except OSError as error:
            raise BarcaError(f"{error}. Check that folder, its permissions and its free space.") from error


def empty_exports(sinks: Sequence[Sink], result: Artifact, names: Mapping[str, Any], environment: Environment) -> None:
    """A result with no parts empties its partition of each Hive dataset, and removes a file that held its partition."""
    ledger = _records(result)
    writer = Writer.of(result, result.content_digest)
    for sink in sinks:
        try:
            url = render_path(sink.path, names, environment)
        except BarcaError:
            continue  # Its path needs the arguments of a map index, so it is no target of this result.
        url = _inside(scratch, url) if (scratch := SCRATCH_EXPORTS.get()) else url
        if sink.is_hive:
            empty_partition(sink, url, result, writer, ledger)
            continue
        folder, slash, name = url.rpartition("/")
        with ledger.hold(destination := Destination(folder + slash or "."), name) as written:
            earlier = written.writers.values()
            is_ours = [(each.dataset, each.partition) for each in earlier] == [(result.dataset, result.partition)]
            if is_ours and not ledger.yields_to(earlier, writer, destination.objects.locate(name)):
                present = destination.objects.stat(name)
                destination.remove([name], {name: present.version} if present else {})
                ledger.write(destination.identity(name), replace(written, files={}, writers={"": writer}, content=""))


def _records(artifact: Artifact) -> SinkRecords:
    scratch = SCRATCH_EXPORTS.get()
    return SinkRecords(open_store(f"{scratch}/.records") if scratch else artifact.store, AirflowTaskStates())


def _inside(scratch: str, url: str) -> str:
    location = open_object_store(url).locate("").replace("://", "/")
    return scratch + os.path.normpath("/" + location.lstrip("/")) + "/" * url.endswith("/")
