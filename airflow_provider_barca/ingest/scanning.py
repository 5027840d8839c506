"""Looking through a block of bytes with no loop in Python, so that threads do it side by side."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

WINDOW = 1 << 19


def literal(text: str) -> str:
    """A pattern for exactly this text."""
    return "".join(each if each.isalnum() or not each.isascii() else f"\\x{ord(each):02x}" for each in text)


def matches(value: bytes | pa.Array, pattern: str) -> bool:
    """Whether the bytes, or an array's one value, match from end to end. It takes linear time."""
    return pc.match_substring_regex(cut(value) if isinstance(value, bytes) else value, rf"\A(?:{pattern})\z")[0].as_py()


def replace(data: bytes, pattern: str, replacement: str) -> bytes:
    return pc.replace_substring_regex(cut(data), pattern, replacement)[0].as_py()


def cut(data: bytes, positions: np.ndarray | tuple[()] = ()) -> pa.Array:
    """The pieces between these positions, with no copy made."""
    offsets = np.concatenate([[0], positions, [len(data)]], dtype=np.int32, casting="unsafe")
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def is_any(codes: np.ndarray, characters: str) -> np.ndarray:
    """Which of the bytes are among these few ASCII characters. `np.isin` takes several times as long."""
    first, *others = characters.encode()
    found = codes == first
    for code in others:
        found |= codes == code
    return found


def find_between(data: bytes, these: str, those: str) -> np.ndarray:
    """The positions with one of these characters on one side and one of those on the other."""
    codes = np.frombuffer(data, np.uint8)
    found = []
    for start in range(0, len(codes), WINDOW):  # Masks of a whole block would each take fresh pages.
        window = codes[start : start + WINDOW + 1]
        is_this = is_any(window, these)
        is_that = is_any(window, those)
        found.append(np.flatnonzero(is_this[:-1] & is_that[1:] | is_that[:-1] & is_this[1:]) + start + 1)
    return np.concatenate(found)


def count_lines(data: bytes) -> int:
    """In a third of the time that `bytes.count` takes."""
    return int(np.count_nonzero(is_any(np.frombuffer(data, np.uint8), "\n")))
