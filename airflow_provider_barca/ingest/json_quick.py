"""The quick way for JSON Lines: Arrow's parser, for a block in which it would lose nothing.

Arrow checks the syntax, the keys and the type of each value. What it would let through, or round, is checked here.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from airflow_provider_barca.ingest.json_shapes import EXACT_INTEGERS, SHORT_NUMBER, read_number
from airflow_provider_barca.ingest.scanning import cut, is_any, matches

# No half of a surrogate pair, NaN, -0, exponent past the range of floats, or row that is not an object.
_STRING = r'"(?:[^"\\\x00-\x1f]|\\[^u]|\\u(?:[^dD]|.[0-7]|.[89abAB]..\\u[dD][c-fC-F]))*"'
_NUMBER = r"(?:0|-?[1-9]\d*|-?\d+\.\d+)(?:[eE][-+]?\d\d?)?"
_ITEM = rf"[ \t{{\[]*(?:{_STRING}|{_NUMBER}|true|false|null)?[ \t}}\]]*"
_LINES = rf"(?:[ \t]*(?:\{{{_ITEM}(?:[,:]{_ITEM})*)?\n)*"


def parse_plain(data: bytes, row_type: pa.StructType) -> pa.Table | None:
    """The rows, if they are all exactly of this type, which is that of a plain `Shape`. None for any other block."""
    if not matches(data, _LINES):
        return None
    try:
        table = json.read_json(
            pa.BufferReader(data),
            json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            json.ParseOptions(pa.schema(row_type), unexpected_field_behavior="error"),
        )
        table.validate()
    except pa.ArrowInvalid:
        return None
    leaves = [*_leaves(table.columns)]
    if not all(map(_is_small, leaves)):
        return None
    return table if all(leaf.type != pa.float64() for leaf in leaves) or _has_only_floats(data) else None


def _leaves(columns: list[pa.ChunkedArray]) -> Iterator[pa.ChunkedArray]:
    for column in columns:
        if pa.types.is_struct(column.type):
            yield from _leaves(column.flatten())
        elif pa.types.is_list(column.type):
            yield from _leaves([pc.list_flatten(column)])
        else:
            yield column


def _is_small(leaf: pa.ChunkedArray) -> bool:
    """Whether its numbers, if it has any, stay below the size at which a column changes type."""
    limit = {pa.int64(): 2**63, pa.float64(): EXACT_INTEGERS}.get(leaf.type)
    return not limit or all(abs(end or 0) < limit for end in pc.min_max(leaf).as_py().values())


def _has_only_floats(data: bytes) -> bool:
    """Whether each long fraction is how a program would print a float. Some inside text count too, which is safe."""
    codes = np.frombuffer(data, np.uint8)
    in_number = (codes >= ord("-")) & (codes <= ord("9")) | is_any(codes, "eE+")
    edges = np.flatnonzero(in_number[:-1] != in_number[1:]) + 1
    starts = edges[::2]
    ends = edges[1::2]
    long = np.flatnonzero(ends - starts > SHORT_NUMBER)
    long = long[is_any(codes[starts[long] - 1], ":,[ \t")]
    texts = cut(data, edges).take(2 * long + 1).view(pa.string())
    texts = texts.filter(pc.match_substring_regex(texts, r"^-?\d+(?:\.\d+)?[.eE][-+]?\d+$"))
    try:
        unusual = texts.filter(pc.not_equal(texts, texts.cast(pa.float64()).cast(pa.string())))
    except pa.ArrowInvalid:
        return False
    return all(type(read_number(text)) is float for text in unusual.to_pylist())
