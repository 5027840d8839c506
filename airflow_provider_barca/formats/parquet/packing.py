"""
Parquet's encodings, a whole array at a time.

pyarrow looks up and packs one value after another, which takes three times as long as these few passes of numpy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from airflow_provider_barca.formats.arrow.convert import from_numpy, to_numpy
from airflow_provider_barca.formats.parquet.thrift import varint, zigzag

PLAIN = 0
RLE = 3
DELTA_BINARY_PACKED = 5
RLE_DICTIONARY = 8

_SAMPLE_VALUES = 2048
_DISTINCT_SHARE = 0.93
_SPARE_BITS = 4
_ALWAYS_WORTH_A_RANGE = _GLANCE = 32
_BLOCK = 128
_MINIBLOCKS = 4
_WORD_BYTES = 8


class Encoded(NamedTuple):
    encoding: int
    buffers: Sequence[Any]
    dictionary: np.ndarray | None = None
    distinct: int = 0


def numbers(values: np.ndarray, low: Any, high: Any) -> Encoded:
    """Integers or floats, of 32 or 64 bits, from `low` to `high`. With a NaN among them, both are NaN."""
    found = _by_range(values, low, high, _ALWAYS_WORTH_A_RANGE)
    if not found and (distinct := _distinct_if_repeating(values)):
        found = _by_range(values, low, high, min(distinct << _SPARE_BITS, len(values) // 8)) or _by_hash(values)
    if found:
        codes, dictionary = found
        return _with_dictionary(codes, dictionary.view("uint8"), len(dictionary))
    return _deltas(values, low, high) or Encoded(PLAIN, [values.view("uint8")])


def repeating_texts(texts: pa.Array) -> tuple[Encoded, pa.LargeBinaryArray]:
    """At least one text and no null, and also the distinct ones among them."""
    codes, labels = _by_letters(texts) or _by_arrow(texts)
    labels = labels.cast(pa.large_binary())
    offsets = np.frombuffer(labels.buffers()[1], "int64", len(labels) + 1)
    content = np.frombuffer(labels.buffers()[2], "uint8", offsets[-1])
    each_after_its_length = np.insert(content, offsets[:-1].repeat(4), np.diff(offsets).astype("<u4").view("uint8"))
    return _with_dictionary(codes, each_after_its_length, len(labels)), labels


def bit_packed_run(packed: np.ndarray, count: int) -> list[Any]:
    return [varint(-(-count // 8) << 1 | 1), packed]


def _with_dictionary(codes: np.ndarray, dictionary: np.ndarray, distinct: int) -> Encoded:
    width = _width(distinct - 1)
    buffers = [bytes([width]), *bit_packed_run(_pack(codes, width), len(codes))]
    return Encoded(RLE_DICTIONARY, buffers, dictionary, distinct)


def _distinct_if_repeating(values: np.ndarray) -> int | None:
    """In a sample."""
    sample = np.sort(_bits(values)[:: len(values) // _SAMPLE_VALUES | 1])
    distinct = 1 + int(np.count_nonzero(sample[1:] != sample[:-1]))
    return distinct if distinct < _DISTINCT_SHARE * len(sample) else None


def _by_range(values: np.ndarray, low: Any, high: Any, longest: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Whole numbers that lie close together need no search: a dictionary may hold values that are never used."""
    if not _span(low, high) < longest:
        return None
    dictionary = np.arange(int(high - low) + 1, dtype=values.dtype) + low
    lane = _lane(_width(len(dictionary) - 1))
    if values.dtype.kind == "i":
        return values.astype(lane) - low.astype(lane), dictionary  # both wrap around alike
    if ((values[:_GLANCE] - low) % 1).any():
        return None
    codes = (values - low).astype(lane)
    # Bit for bit, so that neither a fraction nor the sign of a zero is lost.
    return (codes, dictionary) if np.array_equal(_bits(codes.astype(values.dtype) + low), _bits(values)) else None


def _by_hash(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, dictionary = _by_arrow(from_numpy(values, pa.int64() if values.itemsize == 8 else pa.int32()))
    return codes, to_numpy(dictionary, values.dtype)


def _by_arrow(array: pa.Array) -> tuple[np.ndarray, pa.Array]:
    found = array.dictionary_encode()
    return to_numpy(found.indices, "int32"), found.dictionary


def _by_letters(texts: pa.Array) -> tuple[np.ndarray, pa.Array] | None:
    """Codes of one short length, such as currencies, are looked up as numbers, which takes half the time."""
    offset_type = "int64" if texts.type == pa.large_string() else "int32"
    offsets = np.frombuffer(texts.buffers()[1], offset_type)[texts.offset :][: len(texts) + 1]
    length, remainder = divmod(int(offsets[-1] - offsets[0]), len(texts))
    if remainder or not 0 < length <= _WORD_BYTES or (np.diff(offsets) != length).any():
        return None
    letters = np.frombuffer(texts.buffers()[2], "uint8", length * len(texts), offsets[0])
    if length <= 2:
        codes, words = _by_table(letters.view(f"<u{length}"))
    else:
        padded = np.concatenate([letters, np.zeros(_WORD_BYTES, "uint8")])
        overlapping = np.ndarray(len(texts), "<u4" if length <= 4 else "<u8", padded, strides=(length,))
        codes, words = _by_hash(overlapping & (256**length - 1))
    return codes, from_numpy(np.ndarray(len(words), f"V{length}", words, strides=words.strides), pa.binary(length))


def _by_table(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers of one or two bytes, so that a table can have a place for each."""
    places = values.astype("intp")
    is_used = np.zeros(256**values.itemsize, "bool")
    is_used[places] = True
    return (is_used.cumsum() - 1).astype(values.dtype).take(places), np.flatnonzero(is_used).astype(values.dtype)


def _deltas(values: np.ndarray, low: Any, high: Any) -> Encoded | None:
    """Every block gets the same least step and the same width, so that all are packed at once."""
    bits = 8 * values.itemsize
    if values.dtype.kind == "f" or len(values) < 2 or _span(low, high) >= 2 ** (bits - 2):
        return None
    steps = np.diff(values)
    least = int(steps.min())
    width = _width(int(steps.max()) - least)
    if width > min(bits - 8, 32):
        return None
    packed = _pack(np.subtract(steps, least, out=steps), width, multiple=_BLOCK).reshape(-1, _BLOCK * width // 8)
    opening = np.frombuffer(varint(zigzag(least)) + bytes([width] * _MINIBLOCKS), "uint8")
    blocks = np.hstack([np.broadcast_to(opening, (len(packed), len(opening))), packed]).ravel()
    unused_bytes = -len(steps) % _BLOCK // (_BLOCK // _MINIBLOCKS) * (_BLOCK // _MINIBLOCKS) * width // 8
    header = b"".join(map(varint, (_BLOCK, _MINIBLOCKS, len(values), zigzag(int(values[0])))))
    return Encoded(DELTA_BINARY_PACKED, [header, blocks[: len(blocks) - unused_bytes]])


def _span(low: Any, high: Any) -> float:
    return np.array(high).item() - np.array(low).item()  # in Python's numbers, which do not overflow


def _width(greatest: int) -> int:
    """Bits for each value, rounded up so that the values in two 64-bit words make whole bytes."""
    bits = max(greatest.bit_length(), 1)
    return bits + (bits > 16 and bits % 2)


def _lane(width: int) -> np.dtype:
    return np.dtype("<u1" if width <= 8 else "<u2" if width <= 16 else "<u4")


def _pack(numbers: np.ndarray, width: int, multiple: int = 8) -> np.ndarray:
    """The low `width` bits of each number, end to end, with zeros up to a multiple of that many numbers."""
    words = np.zeros(len(numbers) + -len(numbers) % multiple, _lane(width))
    words[: len(numbers)] = numbers
    while width < (lane := 8 * words.itemsize) < 64:  # each pair of neighbours becomes one word
        words = words.view(f"<u{lane // 4}")
        upper = words >> lane
        upper <<= width
        words &= 2**lane - 1
        words |= upper
        width *= 2
    if width % 8:  # and each pair of those, one run of bytes
        words[::2] |= words[1::2] << width
        words[1::2] >>= 64 - width
        width = 2 * width
        lane = 128
    if width < lane:
        words = np.ndarray(words.nbytes * 8 // lane, f"V{width // 8}", words, strides=(lane // 8,)).copy()
    return words.view("uint8")


def _bits(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")
