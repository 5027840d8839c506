"""A sink that is one file."""

from __future__ import annotations

import json
import logging
import shutil
from pathlib import Path, PurePosixPath

from airflow_provider_barca import formats
from airflow_provider_barca.compat.stores import pickle_refusal
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.detect import type_name
from airflow_provider_barca.formats.json import write as write_json
from airflow_provider_barca.sinks.declaration import Sink
from airflow_provider_barca.sinks.destination import Destination
from airflow_provider_barca.sinks.records import SinkRecords, Writer
from airflow_provider_barca.store.artifact import Artifact

log = logging.getLogger(__name__)

_FORMATS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".arrow", ".feather"], "arrow"),
    **dict.fromkeys([".pkl", ".pickle"], "pickle"),
    ".csv": "csv",
    ".json": "json",
}
_OTHER_FORMATS = {".tsv", ".xlsx", ".xls", ".orc", ".avro"}
_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".zip"}
_COPY_BYTES = 16 << 20


def write_file(sink: Sink, url: str, artifact: Artifact, writer: Writer, ledger: SinkRecords, staging: Path) -> None:
    folder, slash, name = url.rpartition("/")
    destination = Destination(folder + slash or ".")
    location = destination.objects.locate(name)
    if destination.objects.is_local and Path(location).is_dir():
        raise BarcaError(f"{location} is a folder. Name a file in it, or end the path with / for a Hive dataset.")

    extension = PurePosixPath(name).suffix.lower()
    exporters = _exporters(sink, extension, artifact)
    # Before result types wrote sinks, the same result gave other bytes, such as text in JSON's quotes.
    content = writer.content + extension * bool(exporters)

    def version() -> dict[str, str]:
        return {name: info.version} if (info := destination.objects.stat(name)) else {}

    with ledger.hold(destination, name) as written:
        if ledger.yields_to(written.writers.values(), writer, location):
            return
        present = version()
        if written.content == content and written.files == present:
            log.info("%s is up to date.", location)
        else:
            file = _by_type(exporters, artifact, staging / f"file{extension}") if exporters else None
            file = file or _as_file(artifact, _format(sink, extension, artifact), sink.formulas, staging / "file")
            destination.put({name: file}, present)
            log.info("Exported %s", location)
        written.files = version()
        written.writers = {"": writer}
        written.content = content
        ledger.write(destination.identity(name), written)


def _is_copy(sink: Sink, extension: str, artifact: Artifact) -> bool:
    """Tell whether the sink takes the stored file as it is."""
    return artifact.format == "file" or (not sink.serializer and PurePosixPath(artifact.key).suffix == extension)


def _exporters(sink: Sink, extension: str, artifact: Artifact) -> list[formats.ResultType]:
    if sink.serializer or artifact.table_type or _is_copy(sink, extension, artifact):
        return []
    return formats.exporters(artifact.format, extension)


def _by_type(exporters: list[formats.ResultType], artifact: Artifact, path: Path) -> Path | None:
    """Have the result's type write `path`. Give None for any other JSON value, which stays JSON."""
    value = artifact.store.load(artifact)
    if exporter := next((each for each in exporters if each.claims(value)), None):
        exporter.export(value, path)
        return path
    if artifact.format == "json":
        return None
    raise BarcaError(
        f"The result, a {type_name(value)}, cannot be written as {path.suffix}. Return what such a file holds (for a "
        "plot, its .figure), or make the file in the step and return File(path)."
    )


def _format(sink: Sink, extension: str, artifact: Artifact) -> str:
    if _is_copy(sink, extension, artifact):
        return artifact.format
    if extension in _COMPRESSED or (extension in _OTHER_FORMATS and not sink.serializer):
        raise BarcaError(
            f"barca does not write {extension} files. Use one of {', '.join(_FORMATS)}, "
            "or make the file in the step and return File(path)."
        )
    return sink.serializer or _FORMATS.get(extension, artifact.format)


def _as_file(artifact: Artifact, format: str, formulas: str | None, path: Path) -> Path:
    """A local file that holds the result in `format`: the artifact itself, or else `path`."""
    store = artifact.store
    # A CSV artifact may hold formulas, and has bare numbers for durations, whose unit only its reference knows.
    if format == artifact.format != "csv":
        file = store.open_file(artifact)
        if file.source.is_local:
            return Path(file.path)
        with file.open() as stream, path.open("wb") as copy:
            shutil.copyfileobj(stream, copy, _COPY_BYTES)
    elif artifact.table_type and format != "pickle":
        from airflow_provider_barca.sinks import tables

        tables.write(tables.open_table(artifact), path, format, formulas)
    elif format == "jsonl":
        _write_lines(store.load(artifact), path)
    elif format == "json":
        write_json(store.load(artifact), path)
    elif format == "pickle":
        formats.write(store.load(artifact), path, serializer=format, allow_pickle=not pickle_refusal())
    else:
        raise BarcaError(f"The result is not a table, so it cannot be {format}. Return a table, or export to .json.")
    return path


def _write_lines(value: object, path: Path) -> None:
    write_json(value, path)  # It refuses what JSON would alter.
    with path.open("w", encoding="ascii") as file:
        file.writelines(json.dumps(item) + "\n" for item in (value if isinstance(value, list) else [value]))
