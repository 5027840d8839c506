"""Text that a spreadsheet would run as a formula when it opens a CSV file. Quoting the cell does not stop it."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.table import Outgoing

# A sign before nothing but digits, as in "-", "-5.5" or "+44 20 7946 0958", computes nothing.
_FORMULA = r"^([=@\t\r]|[+-][0-9 .,]*[^0-9 .,])"


def guarded(table: Outgoing, choice: str | None) -> Outgoing:
    """No spelling is both text to a spreadsheet and the same value to other readers, so the user has to choose."""
    if choice == "keep":
        return table

    def guard(cells: pa.Array | pa.ChunkedArray, where: str) -> pa.Array | pa.ChunkedArray:
        if not (fields.is_text(cells.type) and pc.any(pc.match_substring_regex(cells, _FORMULA)).as_py()):
            return cells
        if choice is None:
            raise BarcaError(
                f"{where} holds text that starts with =, +, -, @, a tab or a carriage return, which a spreadsheet "
                'would run as a formula. Nothing was written. Say formulas="escape" to put an apostrophe before such '
                'text, or formulas="keep" if only programs read the file.'
            )
        return pc.replace_substring_regex(cells, _FORMULA, r"'\1")

    names = guard(fields.array_of(table.schema.names), "The header").to_pylist()
    schema = pa.schema(map(pa.Field.with_name, table.schema, names), table.schema.metadata)
    places = [f"Column {name!r}" for name in names]
    pieces = (pa.Table.from_arrays(list(map(guard, piece.columns, places)), schema=schema) for piece in table.pieces)
    return Outgoing(schema, pieces)
