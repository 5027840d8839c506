"""JSON and JSON Lines as Arrow tables.

The standard library parses, since the table libraries round large integers and take text for dates. One pass over the
rows finds each column's type, and a second converts them.
"""

from __future__ import annotations

import gzip
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from itertools import accumulate, chain
from typing import Any

import msgspec
import pyarrow as pa

from airflow_provider_barca.delivered.options import ReadOptions, setting
from airflow_provider_barca.delivered.stream import MIB, Block, empty_file_error, open_bytes, read_blocks
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.file import File

MAX_DOCUMENT = 512 * MIB
MAX_DEPTH = 32
MAX_KEYS = 2_000
_BLANK = re.compile(r"\s*")

Rows = list[dict[str, Any]]


def _number(text: str) -> float | Decimal:
    """A float if `text` is how a program would print that float, else the exact number."""
    number = float(text)
    if (len(text) <= 16 and "e" not in text.lower()) or text == repr(number):
        return number
    exact = Decimal(text)
    return number if exact in (Decimal(repr(number)), Decimal(f"{number:.17g}")) else exact


def _constant(text: str) -> str | None:
    return None if text == "NaN" else text


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(pairs)) < len(pairs):
        seen: dict[str, int] = {}
        repeated = next(key for at, (key, _) in enumerate(pairs) if seen.setdefault(key, at) != at)
        raise ValueError(f"an object has the key {repeated!r} twice")
    return result


_DECODER = json.JSONDecoder(parse_float=_number, parse_constant=_constant, object_pairs_hook=_object)
_ENCODER = msgspec.json.Encoder(decimal_format="number")


class _Shape:
    """What has been seen at one place in the rows: a column, a field of an object, or the items of a list."""

    def __init__(self, place: str, depth: int = 0) -> None:
        if depth > MAX_DEPTH:
            raise ValueError(f"{place} is nested deeper than the limit of {MAX_DEPTH} levels")
        self._place, self._depth = place, depth
        self._seen: set[type] = set()
        self._fields: dict[str, _Shape] = {}
        self._items: _Shape | None = None
        self._largest: Any = 0
        self._scale = 0
        self.type = pa.null()

    def see(self, values: list[Any]) -> int:
        """Take in more values, and return how many keys are known at and below this place."""
        self._seen |= set(map(type, values)) - {type(None)}
        keys = 0
        if self._seen == {dict}:
            by_key: dict[str, list[Any]] = defaultdict(list, {key: [] for key in self._fields})
            for key, value in chain.from_iterable(each.items() for each in values if each):
                by_key[key].append(value)
            for key, found in by_key.items():
                if key not in self._fields:
                    self._fields[key] = _Shape(self._place or f"column {key!r}", self._depth + 1)
                if (keys := keys + 1 + self._fields[key].see(found)) > MAX_KEYS:
                    raise ValueError(f"the rows have more than the limit of {MAX_KEYS:,} different keys")
        elif self._seen == {list}:
            self._items = self._items or _Shape(self._place, self._depth + 1)
            keys = self._items.see([*chain.from_iterable(filter(None, values))])
        elif self._seen <= {int, float, Decimal}:
            self._measure([*filter(None, values)])
        self.type = self._choose_type()
        return keys

    def _measure(self, numbers: list[Any]) -> None:
        self._largest = max(
            [self._largest, *(each.copy_abs() if type(each) is Decimal else abs(each) for each in numbers)]
        )
        if self._seen != {int}:
            exact = (Decimal(str(each)) for each in set(numbers))
            self._scale = max([self._scale, *(-int(each.as_tuple().exponent) for each in exact)])
            if any(type(each) is int and abs(each) > 2**53 for each in numbers):
                self._seen.add(Decimal)

    def _choose_type(self) -> pa.DataType:
        seen = self._seen
        if not seen:
            return pa.null()
        if seen == {bool}:
            return pa.bool_()
        if seen == {dict} and self._fields:
            return pa.struct({key: shape.type for key, shape in self._fields.items()})
        if seen == {list} and self._items:
            return pa.list_(self._items.type)
        if seen == {int} and self._largest < 2**63:
            return pa.int64()
        if seen == {float} or (seen == {int, float} and self._largest <= 2**53):
            return pa.float64()
        if seen <= {int, float, Decimal} and self._scale <= 38 and self._largest < 10 ** (38 - self._scale):
            return pa.decimal128(38, self._scale)
        return pa.string()

    def to_array(self, values: list[Any]) -> pa.Array:
        missing = pa.array([value is None for value in values], pa.bool_()) if pa.types.is_nested(self.type) else None
        if pa.types.is_struct(self.type):
            objects = [value or {} for value in values]
            fields = [shape.to_array([each.get(key) for each in objects]) for key, shape in self._fields.items()]
            return pa.StructArray.from_arrays(fields, list(self._fields), mask=missing)
        if pa.types.is_list(self.type) and self._items:
            offsets = pa.array(accumulate((len(value or ()) for value in values), initial=0), pa.int32())
            items = self._items.to_array([*chain.from_iterable(filter(None, values))])
            return pa.ListArray.from_arrays(offsets, items, mask=missing)
        if pa.types.is_decimal(self.type):
            values = [None if value is None else Decimal(str(value)) for value in values]
        elif self.type == pa.string() and self._seen != {str}:
            values = [
                value if value is None or type(value) is str else _ENCODER.encode(value).decode() for value in values
            ]
        return pa.array(values, self.type)


def json_tables(file: File, options: ReadOptions, *, is_lines: bool) -> Iterator[pa.Table]:
    """The file's rows, as tables of one schema."""
    document = None if is_lines else _document_rows(file, options)

    def batches() -> Iterator[Rows]:
        if document is None:
            return filter(None, (_rows(file, _decode(file, block)) for block in read_blocks(file, options)))
        return (document[start : start + 50_000] for start in range(0, len(document), 50_000))

    shape = _Shape("")
    try:
        for rows in batches():
            shape.see(rows)
        if not pa.types.is_struct(shape.type):
            raise empty_file_error(file)
        _refuse_twins(shape.type.names)
        for rows in batches():
            yield pa.Table.from_struct_array(shape.to_array(rows))
    except ValueError as error:
        raise _not_a_table(file.path, error) from None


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
    text, values = block.data.decode(), []
    line, counted, end = block.line, 0, 0
    while (start := _BLANK.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            line += text.count("\n", start, min(error.pos, len(text) - 1))
            raise _not_a_table(f"{file.path}, line {line}", f"this is not valid JSON ({error.msg})") from None
        except RecursionError:
            raise _not_a_table(f"{file.path}, line {line}", f"nesting passes the limit of {MAX_DEPTH} levels") from None
        except (ValueError, ArithmeticError) as error:
            raise _not_a_table(f"{file.path}, from line {line}", error) from None
        values.append((line, value))
    return values


def _rows(file: File, values: list[tuple[int, Any]], unit: str = "line") -> Rows:
    for number, value in values:
        if type(value) is not dict:
            raise _not_a_table(f"{file.path}, {unit} {number}", "this is not a JSON object, so it cannot be a row")
    return [value for _, value in values]


def _document_rows(file: File, options: ReadOptions) -> Rows:
    """The rows of a .json file, which is parsed whole."""
    if _is_too_large(file, options):
        raise BarcaError(
            f"{file.path} is larger than the limit of {MAX_DOCUMENT:,} bytes for one JSON document. Deliver it as "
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
        f"{file.path} holds one JSON object, not a list with an object for each row. {choice}, "
        f"read it as one row with {setting(format='jsonl')}, or annotate the parameter with `File`."
    )
