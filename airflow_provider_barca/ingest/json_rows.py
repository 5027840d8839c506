"""JSON and JSON Lines as Arrow tables.

The standard library parses, since the table libraries round large integers and take text for dates. Once it has shown
what the rows of a JSON Lines file are like, Arrow parses the blocks that have nothing new.
"""

from __future__ import annotations

import gzip
import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import accumulate, islice
from typing import Any, TypeVar

import pyarrow as pa

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.file import File
from airflow_provider_barca.formats.parallel import in_parallel
from airflow_provider_barca.ingest.json_quick import parse_plain
from airflow_provider_barca.ingest.json_shapes import MAX_DEPTH, Shape, read_number
from airflow_provider_barca.ingest.options import ReadOptions, setting
from airflow_provider_barca.ingest.stream import MIB, Block, empty_file_error, open_bytes, read_blocks

MAX_DOCUMENT = 512 * MIB
_BLANK = re.compile(r"\s*")

T = TypeVar("T")
Rows = list[dict[str, Any]]


def _constant(text: str) -> str | None:
    return None if text == "NaN" else text


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(pairs)) < len(pairs):
        seen: dict[str, int] = {}
        repeated = next(key for at, (key, _) in enumerate(pairs) if seen.setdefault(key, at) != at)
        raise ValueError(f"an object has the key {repeated!r} twice")
    return result


_DECODER = json.JSONDecoder(parse_float=read_number, parse_constant=_constant, object_pairs_hook=_object)


class _TypeChangedError(Exception):
    """The tables given so far are of a type that later rows do not fit."""


def read_json(file: File, options: ReadOptions, keep: Callable[[Iterable[pa.Table]], T], *, is_lines: bool) -> T:
    """Give `keep` the tables, all of one schema. It is called afresh when a value far down changes a type."""
    shape = Shape("")
    document = None if is_lines else _document_rows(file, options)

    def batches() -> Generator[Rows | pa.Table]:
        if document is None:
            return _line_batches(file, options, shape)
        return (document[start : start + 50_000] for start in range(0, len(document), 50_000))

    try:
        while True:
            with suppress(_TypeChangedError), closing(batches()) as reading:
                return keep(_tables(file, reading, shape))
    except ValueError as error:
        raise _not_a_table(file.origin, error) from None


def _tables(file: File, batches: Iterator[Rows | pa.Table], shape: Shape) -> Iterator[pa.Table]:
    """After a change the rest is only looked at, so that the next reading starts from what the whole file shows."""
    first, is_steady, fault = None, True, None
    for batch in filter(len, batches):
        if isinstance(batch, list):
            shape.see(batch)
            first = first or (shape.type, shape.is_plain)
            is_steady &= first == (shape.type, shape.is_plain) and pa.types.is_struct(shape.type)
        if is_steady and not fault:
            try:
                yield pa.Table.from_struct_array(shape.to_array(batch)) if isinstance(batch, list) else batch
            except UnicodeError as error:  # Half a surrogate pair. It has no line to name, so other faults go first.
                fault = error
    if not pa.types.is_struct(shape.type):
        raise empty_file_error(file)
    _refuse_twins(shape.type.names)
    if not is_steady:
        raise _TypeChangedError
    if fault:
        raise fault


def _line_batches(file: File, options: ReadOptions, shape: Shape) -> Generator[Rows | pa.Table]:
    """Each block as a table if it has nothing new for `shape`, else as rows."""

    def parse(job: tuple[Block, pa.StructType | None]) -> Block | pa.Table:
        block, row_type = job
        table = parse_plain(block.data, row_type) if row_type else None
        return block if table is None else table

    with closing(read_blocks(file, options)) as blocks:
        for block in islice(blocks, 1):  # Alone, so that the others start from its type.
            yield _rows(file, _decode(file, block))
        jobs = ((block, shape.type if shape.is_plain and shape.type.num_fields else None) for block in blocks)
        for parsed in in_parallel(parse, jobs):
            yield _rows(file, _decode(file, parsed)) if isinstance(parsed, Block) else parsed


def _refuse_twins(names: list[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (twin := seen.setdefault(name.lower(), name)) != name:
            raise ValueError(f"the keys {twin!r} and {name!r} differ only in case, and DuckDB cannot tell them apart")


def _not_a_table(where: str, problem: object) -> BarcaError:
    return BarcaError(
        f"{where}: {problem}. Correct the file, or annotate the parameter with `File` to read it yourself."
    )


def _decode(file: File, block: Block) -> list[tuple[int, Any]]:
    """The JSON values that follow one another in a block, each with its line."""
    text = block.data.decode()
    values = []
    line = block.line
    counted = 0
    end = 0
    while (start := _BLANK.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line = line + text.count("\n", counted, start)
        counted = start
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            line += text.count("\n", start, min(error.pos, len(text) - 1))
            raise _not_a_table(f"{file.origin}, line {line}", f"this is not valid JSON ({error.msg})") from None
        except RecursionError:
            raise _not_a_table(
                f"{file.origin}, line {line}", f"nesting passes the limit of {MAX_DEPTH} levels"
            ) from None
        except (ValueError, ArithmeticError) as error:
            raise _not_a_table(f"{file.origin}, from line {line}", error) from None
        values.append((line, value))
    return values


def _rows(file: File, values: list[tuple[int, Any]], unit: str = "line") -> Rows:
    for number, value in values:
        if type(value) is not dict:
            raise _not_a_table(f"{file.origin}, {unit} {number}", "this is not a JSON object, so it cannot be a row")
    return [value for _, value in values]


def _document_rows(file: File, options: ReadOptions) -> Rows:
    """The rows of a .json file, which is parsed whole."""
    if _is_too_large(file, options):
        raise BarcaError(
            f"{file.origin} is larger than the limit of {MAX_DOCUMENT:,} bytes for one JSON document. Deliver it as "
            f"JSON Lines, which has no such limit; if it already is, set {setting(format='jsonl')}."
        )
    data = bytearray()
    for block in read_blocks(file, options, MAX_DOCUMENT):
        data += block.data
    values = _decode(file, Block(1, data))
    if len(values) != 1:
        return _rows(file, values)
    document = values[0][1]
    if type(document) is dict:
        document = _unwrap(file, document, options.records)
    return _rows(file, list(enumerate(document, 1)), "item") if type(document) is list else _rows(file, values)


def _is_too_large(file: File, options: ReadOptions) -> bool:
    """Asked before any of it is kept: a document is often one line, which would be read whole."""
    with open_bytes(file, options) as stream:
        if not isinstance(stream.raw, gzip.GzipFile):
            return file.size_bytes > MAX_DOCUMENT
        sizes = accumulate(map(len, iter(lambda: stream.read(MIB), b"")))
        return any(size > MAX_DOCUMENT for size in sizes)


def _unwrap(file: File, document: dict[str, Any], records: str | None) -> list[Any]:
    """The rows in a document that is one object: those under a key, or else the object itself."""
    lists = [key for key, value in document.items() if type(value) is list and all(type(v) is dict for v in value)]
    if records in lists or (records is None and len(lists) == len(document) == 1):
        return document[records or lists[0]]
    has_rows = any(document[key] for key in lists) or all(type(value) in (list, dict) for value in document.values())
    if records is None and not has_rows:
        return [document]
    choice = f"Name the key that holds the rows, as in {setting(records=lists[0])}" if lists else "Deliver such a list"
    raise BarcaError(
        f"{file.origin} holds one JSON object, not a list with an object for each row. {choice}, "
        f"read it as one row with {setting(format='jsonl')}, or annotate the parameter with `File`."
    )
