"""
A parquet file as column chunks: taken out of the files that pyarrow writes, and put together as one.

pyarrow writes a file on one core. With these two steps, each core encodes row groups of its own. The numbers of the
fields are those of parquet.thrift, in the format's specification.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from airflow_provider_barca.formats.parquet import thrift
from airflow_provider_barca.formats.parquet.thrift import I64, LIST, STRUCT

_MAGIC = b"PAR1"
_FILE_ROWS = 3
_FILE_GROUPS = 4
_GROUP_CHUNKS = 1
_GROUP_RAW_BYTES = 2
_GROUP_ROWS = 3
_GROUP_OFFSET = 5
_GROUP_BYTES = 6
_CHUNK_OFFSET = 2
_CHUNK_METADATA = 3
RAW_BYTES = 6
STORED_BYTES = 7
DATA_OFFSET = 9
DICTIONARY_OFFSET = 11


class Chunk(NamedTuple):
    """One of parquet's own columns in one row group."""

    pages: Sequence[Any]
    """Buffers, to be written one after another."""
    metadata: thrift.Struct
    """Its ColumnMetaData, with offsets that count from the first page."""


class RowGroup(NamedTuple):
    rows: int
    chunks: Sequence[Chunk]


def chunks_of(file: pa.Buffer) -> list[Chunk]:
    """Of a file with one row group."""
    (group,) = _footer(file)[_FILE_GROUPS][1][1]
    chunks = []
    for chunk in group[_GROUP_CHUNKS][1][1]:
        metadata = chunk[_CHUNK_METADATA][1]
        start = metadata.get(DICTIONARY_OFFSET, metadata[DATA_OFFSET])[1]
        chunks.append(Chunk([file.slice(start, metadata[STORED_BYTES][1])], _moved(metadata, -start)))
    return chunks


def join(groups: Iterable[RowGroup], empty: pa.Buffer, path: Path) -> None:
    """Write the groups as one file, with the schema and metadata of the file `empty`."""
    described = []
    rows = 0
    with path.open("wb") as file:
        file.write(_MAGIC)
        for group in groups:
            described.append(_describe(group, file.tell()))
            file.writelines(page for chunk in group.chunks for page in chunk.pages)
            rows += group.rows
        footer = thrift.encode(_footer(empty) | {_FILE_ROWS: (I64, rows), _FILE_GROUPS: (LIST, (STRUCT, described))})
        file.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)


def _describe(group: RowGroup, start: int) -> bytes:
    chunks = []
    end = start
    for chunk in group.chunks:
        chunks.append({_CHUNK_OFFSET: (I64, 0), _CHUNK_METADATA: (STRUCT, _moved(chunk.metadata, end))})
        end += chunk.metadata[STORED_BYTES][1]
    return thrift.encode(
        {
            _GROUP_CHUNKS: (LIST, (STRUCT, chunks)),
            _GROUP_RAW_BYTES: (I64, sum(chunk.metadata[RAW_BYTES][1] for chunk in group.chunks)),
            _GROUP_ROWS: (I64, group.rows),
            _GROUP_OFFSET: (I64, start),
            _GROUP_BYTES: (I64, end - start),
        }
    )


def _moved(metadata: thrift.Struct, distance: int) -> thrift.Struct:
    offsets = metadata.keys() & {DATA_OFFSET, DICTIONARY_OFFSET}
    return metadata | {field: (I64, metadata[field][1] + distance) for field in offsets}


def _footer(file: pa.Buffer) -> thrift.Struct:
    end = len(file) - len(_MAGIC) - 4
    return thrift.decode(file[end - int.from_bytes(file[end : end + 4], "little") : end].to_pybytes())
