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
from airflow_provider_barca.sinks.base import Export, Target
from airflow_provider_barca.sinks.destination import Destination
from airflow_provider_barca.sinks.path_sink import PathSink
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


class FileSink(PathSink):
    serializers = ("parquet", "csv", "json", "jsonl", "arrow", "pickle")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.partition_by or self.rows_per_file is not None or self.replace:
            self.refuse("is one file, and partition_by=, rows_per_file= and replace= need a folder. End it with /")

    def target(self, url: str, result: Artifact) -> Target:
        folder, name = _split(url)
        destination = Destination(folder)
        return Target(destination.identity(name), destination.objects.locate(name), destination.root, is_shared=True)

    def write(self, export: Export) -> None:
        folder, name = _split(export.url)
        destination = Destination(folder, export.guard)
        location = export.target.location
        if destination.objects.is_local and Path(location).is_dir():
            raise BarcaError(f"{location} is a folder. Name a file in it, or end the path with / for a Hive dataset.")

        artifact = export.result
        extension = PurePosixPath(name).suffix.lower()
        exporters = _exporters(self, extension, artifact)
        # Before result types wrote sinks, the same result gave other bytes, such as text in JSON's quotes.
        export.content += extension * bool(exporters)
        present = _version(destination, name)
        if export.written.content == export.content and export.written.files == present:
            log.info("%s is up to date.", location)
            return
        file = _by_type(exporters, artifact, export.staging / f"file{extension}") if exporters else None
        file = file or _as_file(artifact, _format(self, extension, artifact), self.formulas, export.staging / "file")
        destination.put({name: file}, present)
        export.written.files = _version(destination, name)
        log.info("Exported %s", location)

    def empty(self, export: Export) -> None:
        folder, name = _split(export.url)
        destination = Destination(folder, export.guard)
        destination.remove([name], _version(destination, name))
        export.written.files = {}
        export.content = ""


def _split(url: str) -> tuple[str, str]:
    folder, slash, name = url.rpartition("/")
    return folder + slash or ".", name


def _version(destination: Destination, name: str) -> dict[str, str]:
    return {name: info.version} if (info := destination.objects.stat(name)) else {}


def _is_copy(sink: FileSink, extension: str, artifact: Artifact) -> bool:
    """Tell whether the sink takes the stored file as it is."""
    return artifact.format == "file" or (not sink.serializer and PurePosixPath(artifact.key).suffix == extension)


def _exporters(sink: FileSink, extension: str, artifact: Artifact) -> list[formats.ResultType]:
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


def _format(sink: FileSink, extension: str, artifact: Artifact) -> str:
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
