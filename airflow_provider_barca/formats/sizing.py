"""Choices of size that hold for whichever library writes a parquet file."""

import math

SAMPLE_ROWS = 4096
_MAX_ROWS = 131_072
_BYTES = 16 * 2**20
_BYTES_A_COLUMN = 256 * 2**10


def row_group_rows(bytes_a_row: float, columns: int, total_rows: int | None = None) -> int:
    """Small enough to keep all cores busy and memory flat, and large enough that each column is worth a request."""
    # A power of two does not move with the small differences between layouts of the same values.
    row_bytes = 2 ** round(math.log2(max(bytes_a_row, 1)))
    rows = min(max(max(_BYTES, columns * _BYTES_A_COLUMN) // row_bytes, 1), _MAX_ROWS)
    if total_rows is None or total_rows <= rows // 2:
        return rows
    # Larger groups are quicker to encode, and a table that is in memory already takes no more for it.
    # They are equal, and come in pairs: one pair is written while the next is encoded.
    pairs = 1 if total_rows <= 4 * rows else max(2, math.ceil(total_rows / (8 * rows)))
    return math.ceil(total_rows / (2 * pairs))
