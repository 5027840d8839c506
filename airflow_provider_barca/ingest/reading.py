"""From delivered files to the one table that a parameter asks for."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from airflow_provider_barca import formats
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import File, TableType
from airflow_provider_barca.formats.source import LocalSource, Source
from airflow_provider_barca.ingest.options import ReadOptions, parse_read_options, setting
from airflow_provider_barca.ingest.stream import BLOCK, empty_file_error, open_bytes
from airflow_provider_barca.utils.temporary_files import new_temporary_file

if TYPE_CHECKING:
    import pyarrow as pa

_FORMATS = {".csv": "csv", ".tsv": "tsv", ".parquet": "parquet", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}


def is_table_file(name: str) -> bool:
    """Whether the name is that of a CSV, TSV, parquet, JSON or JSON Lines file, gzipped or not."""
    return _format_of(name) is not None


def read_delivered(
    files: Sequence[File],
    as_type: TableType,
    read_options: Mapping[str, Any] | None = None,
    dimensions: Sequence[Mapping[str, str | int | bool]] | None = None,
) -> Any:
    """One table of all the files, united by column name, with `dimensions[i]` as columns where file `i` lacks them.

    Text is parsed in full before this returns. A lazy table scans temporary files, until `discard_temporary_files()`.
    """
    options = parse_read_options(read_options)
    if not files:
        raise BarcaError("There are no delivered files to read as a table.")
    if len(files) == 1 and not as_type.is_lazy and _require_format(files[0], options) != "parquet":
        import pyarrow as pa

        (table,) = _read_each(files, options, None)
        for name, value in (dimensions[0] if dimensions else {}).items():
            if name not in table.column_names:
                table = table.append_column(name, pa.repeat(value, table.num_rows))
        return formats.from_arrow(table, as_type)
    temporary_files = [new_temporary_file() for _ in files]
    with ExitStack() as cleanup:
        for temporary_file in temporary_files:
            cleanup.callback(temporary_file.unlink, missing_ok=True)
        try:
            table = formats.read_foreign(_read_each(files, options, temporary_files), as_type, dimensions)
        except BarcaError as error:
            message = str(error)
            for file, temporary_file in zip(files, temporary_files, strict=True):
                message = message.replace(str(temporary_file), file.origin)
            error.args = (message,)
            raise
        if as_type.is_lazy:
            cleanup.pop_all()
        return table


def _format_of(name: str) -> str | None:
    return _FORMATS.get(PurePosixPath(name.lower().removesuffix(".gz")).suffix)


def _require_format(file: File, options: ReadOptions) -> str:
    if format := options.format or _format_of(file.name):
        return format
    raise BarcaError(
        f"{file.origin} is not named like a table ({', '.join(_FORMATS)}, or one of them and .gz). If it is one, say "
        f"so, as in {setting(format='csv')}. Otherwise annotate the parameter with `File`."
    )


def _read_each(files: Sequence[File], options: ReadOptions, temporary_files: Sequence[Path] | None) -> list[Any]:
    """Each file as the `Source` of a parquet file or, with no temporary files to write to, as an Arrow table."""
    import pyarrow as pa

    from airflow_provider_barca.ingest.delimited import DelimitedFile, align_files
    from airflow_provider_barca.ingest.json_rows import read_json

    keeps = (
        [partial(_to_temporary_file, path) for path in temporary_files]
        if temporary_files
        else [pa.concat_tables] * len(files)
    )
    results: list[Any] = []
    delimited: dict[int, DelimitedFile] = {}
    for index, (file, keep) in enumerate(zip(files, keeps, strict=True)):
        format = _require_format(file, options)
        if format in ("csv", "tsv"):
            delimited[index] = DelimitedFile(file, options, is_tsv=format == "tsv")
            results.append(delimited[index].read(keep))
        elif format == "parquet" and temporary_files:
            results.append(_parquet_source(file, options, temporary_files[index]))
        else:
            results.append(read_json(file, options, keep, is_lines=format == "jsonl"))
    align_files([*delimited.values()], options)
    for index, each in delimited.items():
        if not each.is_read:
            results[index] = each.read(keeps[index])
    return results


def _to_temporary_file(path: Path, tables: Iterable[pa.Table]) -> Source:
    import pyarrow.parquet as pq

    rest = iter(tables)
    first = next(rest)
    with pq.ParquetWriter(path, first.schema, compression="lz4", use_dictionary=False) as writer:
        for table in chain([first], rest):
            writer.write_table(table)
    return LocalSource(path)


def _parquet_source(file: File, options: ReadOptions, temporary_file: Path) -> Source:
    source = file.source
    # The readers map a local file into memory, and would crash if its owner rewrote it meanwhile.
    if source.is_local or file.name.lower().endswith(".gz"):
        with open_bytes(file, options) as stream, temporary_file.open("wb") as copy:
            shutil.copyfileobj(stream, copy, BLOCK)
        source = LocalSource(temporary_file)
    if file.size_bytes == 0:
        raise empty_file_error(file)
    return source
