"""A column of numbers, times or repeating text as a parquet chunk: its pages, and what the footer says of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.formats.arrow.convert import to_numpy
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.parquet import encodings, layout, packing, thrift
from airflow_provider_barca.formats.parquet.packing import PLAIN, RLE
from airflow_provider_barca.formats.parquet.thrift import BINARY, I32, I64, LIST, STRUCT, TRUE

_PHYSICAL_TYPES = {"i4": 1, "i8": 2, "f4": 4, "f8": 5}
_BYTE_ARRAY = 6
_LONGEST_BOUND_BYTES = 256
_UNCOMPRESSED = 0
_LZ4_RAW = 7
_DATA_PAGE = 0
_DICTIONARY_PAGE = 2


def is_number(kind: pa.DataType) -> bool:
    """Whether parquet holds the stored type as a signed integer or a float."""
    if types.is_decimal128(kind):
        return kind.precision <= 18
    is_signed = types.is_signed_integer(kind) or kind in (pa.uint8(), pa.uint16())
    return is_signed or types.is_temporal(kind) or kind in (pa.float32(), pa.float64())


def of_numbers(field: pa.Field, column: pa.ChunkedArray) -> layout.Chunk:
    array = _whole(column)
    values = _physical(_present(array))
    low, high = (values.min(), values.max()) if len(values) else (np.float64("nan"),) * 2
    bounds: thrift.Struct = {}
    if not np.isnan(low):  # Engines that sort NaN last would skip its row group by the other values.
        zero = values.dtype.type(0)  # The format asks for -0.0 as a least value and 0.0 as a greatest.
        bounds = _bounds((low or -zero).tobytes(), (high or zero).tobytes())
        bounds = {1: bounds[5], 2: bounds[6], **bounds}  # where older readers look
    return _chunk(field, array, _PHYSICAL_TYPES[values.dtype.str[1:]], packing.numbers(values, low, high), bounds)


def of_repeating_text(field: pa.Field, column: pa.ChunkedArray) -> layout.Chunk:
    """It has some values, and less than 1 GB of them."""
    import pyarrow.compute as pc

    array = _whole(column)
    encoded, labels = packing.repeating_texts(_present(array))
    least, greatest = (bound.as_py() for bound in pc.min_max(labels).values())
    bounds = _bounds(least, greatest) if max(len(least), len(greatest)) <= _LONGEST_BOUND_BYTES else {}
    return _chunk(field, array, _BYTE_ARRAY, encoded, bounds)


def _chunk(
    field: pa.Field, array: pa.Array, physical_type: int, encoded: packing.Encoded, bounds: thrift.Struct
) -> layout.Chunk:
    if array.null_count and not field.nullable:
        raise InexactError(f"column {field.name!r} has nulls, but is declared to have none")
    encoding, buffers, dictionary, distinct = encoded
    largest = max(buffers[-1], () if dictionary is None else dictionary, key=len)
    codec = _LZ4_RAW if encodings.is_worth_compressing(largest) else _UNCOMPRESSED
    first = list[Any]()
    first_raw_bytes = 0
    if dictionary is not None:
        header: thrift.Struct = {7: (STRUCT, {1: (I32, distinct), 2: (I32, PLAIN)})}
        first, first_raw_bytes = _page(_DICTIONARY_PAGE, header, [dictionary], codec)
    header = {5: (STRUCT, {1: (I32, len(array)), 2: (I32, encoding), 3: (I32, RLE), 4: (I32, RLE)})}
    data, raw_bytes = _page(_DATA_PAGE, header, [*(_levels(array) if field.nullable else ()), *buffers], codec)
    metadata: thrift.Struct = {
        1: (I32, physical_type),
        2: (LIST, (I32, [*([PLAIN] if first else []), RLE, encoding])),
        3: (LIST, (BINARY, [field.name.encode()])),
        4: (I32, codec),
        5: (I64, len(array)),
        layout.RAW_BYTES: (I64, first_raw_bytes + raw_bytes),
        layout.STORED_BYTES: (I64, _size(first + data)),
        layout.DATA_OFFSET: (I64, _size(first)),
        **({layout.DICTIONARY_OFFSET: (I64, 0)} if first else {}),
        12: (STRUCT, {3: (I64, array.null_count), **bounds}),
    }
    return layout.Chunk(first + data, metadata)


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)


def _present(array: pa.Array) -> pa.Array:
    return array.drop_null() if array.null_count else array


def _physical(array: pa.Array) -> np.ndarray:
    kind = array.type
    if types.is_decimal(kind):
        return to_numpy(array, np.dtype(("int64", 2)))[:, 0].astype("int32" if kind.precision <= 9 else "int64")
    family = "float" if types.is_floating(kind) else "uint" if types.is_unsigned_integer(kind) else "int"
    values = to_numpy(array, f"{family}{kind.bit_width}")
    return values if kind.bit_width >= 32 else values.astype("int32")


def _levels(array: pa.Array) -> list[Any]:
    """Which rows have a value."""
    if array.null_count:
        start = array.offset
        end = array.offset + len(array)
        bits = np.unpackbits(np.frombuffer(array.buffers()[0], "uint8")[start // 8 : -(-end // 8)], bitorder="little")
        runs = packing.bit_packed_run(np.packbits(bits[start % 8 :][: len(array)], bitorder="little"), len(array))
    else:
        runs = [thrift.varint(len(array) << 1) + b"\1"]
    return [_size(runs).to_bytes(4, "little"), *runs]


def _page(kind: int, header: thrift.Struct, buffers: Sequence[Any], codec: int) -> tuple[list[Any], int]:
    """The page's buffers, and the size that it would have without compression."""
    stored = [pa.compress(b"".join(buffers), "lz4_raw")] if codec == _LZ4_RAW else buffers
    opening = thrift.encode({1: (I32, kind), 2: (I32, _size(buffers)), 3: (I32, _size(stored)), **header})
    return [opening, *stored], len(opening) + _size(buffers)


def _bounds(least: bytes, greatest: bytes) -> thrift.Struct:
    return {5: (BINARY, greatest), 6: (BINARY, least), 7: (TRUE, None), 8: (TRUE, None)}


def _size(buffers: Sequence[Any]) -> int:
    return sum(map(len, buffers))
