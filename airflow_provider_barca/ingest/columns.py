"""A column's type, narrowed down as the blocks of a file go by. Every value has a say, however far down it is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.ingest.kinds import Kind, without
from airflow_provider_barca.ingest.options import setting

_QUESTIONS = {
    "decimal": ("may have a decimal mark or a thousands separator", ".", ","),
    "day_first": ("may have the day or the month first", True, False),
}


class Column:
    """Threads share it without a lock: kinds are only ever ruled out, so the order of the blocks does not matter."""

    def __init__(self, name: str, kinds: Sequence[Kind], null_values: Sequence[str]) -> None:
        self.name = name
        self._kinds = kinds
        self.null_values = ("", *null_values)
        self._ruled_out: set[Kind] = set()
        self.two_way_value: str | None = None

    @property
    def kind(self) -> Kind:
        """The narrowest kind that no value has ruled out."""
        return next((kind for kind in self._kinds if kind not in self._ruled_out), self._kinds[-1])

    def rival_of(self, kind: Kind) -> Kind | None:
        """The reading that assumes the opposite of `kind`, while the values still allow it."""
        if not kind.assumes:
            return None
        entry, value = kind.assumes
        rivals = [
            each for each in self._kinds if each.assumes and each.assumes[0] == entry and each.assumes[1] != value
        ]
        return rivals[-1] if rivals and rivals[-1] not in self._ruled_out else None

    def assume(self, entry: str, answer: object) -> None:
        self._ruled_out.update([kind for kind in self._kinds if kind.assumes not in (None, (entry, answer))])

    def widen_to(self, type_: pa.DataType) -> None:
        if any(kind.type == type_ for kind in self._kinds):
            self._ruled_out.update([kind for kind in self._kinds if kind.type != type_ and kind.name != "text"])

    def convert(self, text: pa.Array) -> tuple[Kind, pa.Array | None]:
        """The narrowest kind so far, and the values in it: None if they do not fit the declared type."""
        text = without(text, self.null_values)
        for kind in self._kinds:
            if kind not in self._ruled_out:
                if (values := kind.convert(text)) is not None:
                    self._compare_with_rival(kind, text, values)
                    return kind, values
                self._ruled_out.add(kind)
        return kind, None

    def first_misfit(self, text: pa.Array) -> int:
        """The row at which the values stop fitting the declared type."""
        text = without(text, self.null_values)
        fitting = 0
        failing = len(text)
        while failing - fitting > 1:
            middle = (fitting + failing) // 2
            fits = any(kind.convert(text[:middle]) is not None for kind in self._kinds)
            fitting, failing = (middle, failing) if fits else (fitting, middle)
        return fitting

    def _compare_with_rival(self, kind: Kind, text: pa.Array, values: pa.Array) -> None:
        if rival := self.rival_of(kind):
            if (other := rival.convert(text)) is None:
                self._ruled_out.add(rival)
            elif self.two_way_value is None and len(differing := text.filter(pc.not_equal(values, other))):
                self.two_way_value = differing[0].as_py()


def convert_fields(fields: Mapping[Column, pa.Array]) -> dict[Column, tuple[Kind, pa.Array | None]]:
    """`Column.convert` for each. Columns of one kind are first tried as one, which keeps a wide table quick."""
    groups = defaultdict(list)
    for column in fields:
        if (kind := column.kind).type != pa.string() and not column.rival_of(kind):
            groups[kind].append(column)
    converted: dict[Column, tuple[Kind, pa.Array | None]] = {}
    for kind, group in groups.items():
        values = kind.convert(without(pa.concat_arrays([fields[each] for each in group]), group[0].null_values))
        if values is not None:
            rows = len(values) // len(group)
            converted.update({each: (kind, values.slice(at * rows, rows)) for at, each in enumerate(group)})
    return {column: converted.get(column) or column.convert(text) for column, text in fields.items()}


def settle_doubts(path: str, columns: Sequence[Column], delimiter: str) -> None:
    """Read 1.234 and 01/02/2024 as the file's other columns show them to be meant, or refuse."""
    shown = {column.kind.assumes for column in columns if not column.rival_of(column.kind)}
    for column in columns:
        value = column.two_way_value
        assumes = column.kind.assumes
        if value is None or assumes is None or not column.rival_of(column.kind):
            continue
        entry = assumes[0]
        question, *answers = _QUESTIONS[entry]
        likely = [answer for answer in answers if (entry, answer) in shown]
        if not likely and entry == "decimal" and delimiter == "," and "," not in value:
            likely = ["."]  # Where commas separate the fields, a point is a decimal point.
        if len(likely) != 1:
            raise BarcaError(
                f"{path}, column {column.name!r}: {value!r} {question}, and nothing in the file tells which. "
                f"Say which: {setting(**{entry: answers[0]})} or {setting(**{entry: answers[1]})}. "
                f"To keep it as written: {setting(types={column.name: 'text'})}."
            )
        column.assume(entry, likely[0])


def align_kinds(columns: Sequence[Column]) -> None:
    """Make one column agree across files, where a file had too few values to show what the others do."""
    types = {column.kind.name: column.kind.type for column in columns}
    wider = {"markers": sorted(types.keys() - {"empty", "markers"}), "integer": ["code"], "date": ["timestamp"]}
    for column in columns:
        if found := [types[name] for name in wider.get(column.kind.name, []) if name in types]:
            column.widen_to(found[0])
