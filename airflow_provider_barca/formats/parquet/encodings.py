"""The encoding of each column that pyarrow writes, chosen from a sample. Every one of them is old and widely read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import conform
from airflow_provider_barca.formats.sizing import SAMPLE_ROWS

_PROBE_BYTES = 8192
_PHRASE_BYTES = 64


def choose(table: pa.Table, stored: pa.Schema) -> dict[str, Any]:
    """Options for `ParquetWriter`. Left alone, it would fill a dictionary for every column before giving up on it."""
    if len(table) < SAMPLE_ROWS:
        return {}
    head = conform(table.slice(0, SAMPLE_ROWS), stored).combine_chunks()
    leaves = [
        leaf
        for name, column in zip(head.column_names, head.columns, strict=True)
        for leaf in _leaves(name, column.chunk(0))
    ]
    if len(dict(leaves)) < len(leaves):  # options go by path, and two columns share one
        return {}
    encodings = {path: _encoding(sample) for path, sample in leaves}
    return {
        "use_dictionary": [path for path, encoding in encodings.items() if encoding is None],
        "column_encoding": {path: encoding for path, encoding in encodings.items() if encoding},
        "compression": {path: _codec(sample, encodings[path]) for path, sample in leaves},
        "write_statistics": [path for path, sample in leaves if not _is_shuffled_text(sample)],
    }


def is_worth_compressing(numbers: Any) -> bool:
    """Numbers that are packed already, or that are close to random, would take time to save next to nothing."""
    probe = numbers[:_PROBE_BYTES]
    return pa.compress(probe, "lz4_raw").size < 0.6 * len(probe)


def _leaves(path: str, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    kind = array.type
    if fields.extension_name(kind):
        yield from _leaves(path, array.storage)
    elif nested := fields.child_arrays(array):
        steps = (
            kind.names
            if types.is_struct(kind)
            else ["key_value.key", "key_value.value"]
            if types.is_map(kind)
            else ["list.element"]
        )
        for step, child in zip(steps, nested, strict=True):
            yield from _leaves(f"{path}.{step}", child.slice(0, SAMPLE_ROWS))
    else:
        yield path, array


def _encoding(sample: pa.Array) -> str | None:
    """None stands for a dictionary."""
    kind = sample.type
    present = len(sample) - sample.null_count
    if types.is_dictionary(kind) or types.is_boolean(kind) or types.is_float16(kind) or not present:
        return None
    distinct = len(sample.unique()) / present
    if (types.is_integer(kind) or types.is_temporal(kind)) and distinct > 0.9:
        return "DELTA_BINARY_PACKED"
    return "PLAIN" if distinct > 0.95 else None


def _codec(sample: pa.Array, encoding: str | None) -> str:
    if encoding != "PLAIN":
        return "lz4"
    present = pa.concat_arrays([sample.drop_null()])  # What lies under a null is arbitrary.
    if types.is_floating(sample.type):
        return "lz4" if is_worth_compressing(present.buffers()[1][: len(present) * present.type.byte_width]) else "none"
    if fields.is_text(sample.type):
        _, offsets, letters = present.cast(pa.large_string()).buffers()
        letters = letters[: np.frombuffer(offsets, "int64")[len(present)]]
        if len(letters) < _PHRASE_BYTES * len(present) and pa.compress(letters, "snappy").size < len(letters) / 2:
            return "snappy"  # quicker than LZ4 on short phrases of few words, and smaller
    return "lz4"


def _is_shuffled_text(sample: pa.Array) -> bool:
    """Its least and greatest values would rule out no row group, and finding them takes a third of its time."""
    import pyarrow.compute as pc

    if not fields.is_text(sample.type):
        return False
    texts = sample.cast(pa.large_string())
    return (pc.mean(pc.less(texts[1:], texts[:-1])).as_py() or 0) > 0.15
