"""The Arrow type that holds every JSON value seen so far, exactly."""

from __future__ import annotations

from collections import defaultdict
from decimal import Decimal
from itertools import accumulate, chain
from typing import Any

import msgspec
import pyarrow as pa

MAX_DEPTH = 32
MAX_KEYS = 2_000
EXACT_INTEGERS = 2**53
"""Up to here, a float holds every integer."""
SHORT_NUMBER = 16
"""A fraction of this many characters has at most 15 digits, which a float keeps."""

_ENCODER = msgspec.json.Encoder(decimal_format="number")


def read_number(text: str) -> float | Decimal:
    """A float if `text` is how a program would print that float, else the exact number."""
    number = float(text)
    if (len(text) <= SHORT_NUMBER and "e" not in text.lower()) or text == repr(number):
        return number
    exact = Decimal(text)
    return number if exact in (Decimal(repr(number)), Decimal(f"{number:.17g}")) else exact


class Shape:
    """What has been seen at one place in the rows: a column, a field of an object, or the items of a list."""

    def __init__(self, place: str, depth: int = 0) -> None:
        if depth > MAX_DEPTH:
            raise ValueError(f"{place} is nested deeper than the limit of {MAX_DEPTH} levels")
        self._place = place
        self._depth = depth
        self._seen: set[type] = set()
        self._fields: dict[str, Shape] = {}
        self._items: Shape | None = None
        self._largest: Any = 0
        self._scale = 0
        self.type = pa.null()

    @property
    def is_plain(self) -> bool:
        """Whether each place has values of one JSON type, and one more small number would change nothing."""
        if pa.types.is_struct(self.type):
            return all(shape.is_plain for shape in self._fields.values())
        if pa.types.is_list(self.type) and self._items:
            return self._items.is_plain
        if self.type == pa.float64():
            return self._largest <= EXACT_INTEGERS
        return self._seen == {str} or self.type in (pa.null(), pa.bool_(), pa.int64())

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
                    self._fields[key] = Shape(self._place or f"column {key!r}", self._depth + 1)
                if (keys := keys + 1 + self._fields[key].see(found)) > MAX_KEYS:
                    raise ValueError(f"the rows have more than the limit of {MAX_KEYS:,} different keys")
        elif self._seen == {list}:
            self._items = self._items or Shape(self._place, self._depth + 1)
            keys = self._items.see([*chain.from_iterable(filter(None, values))])
        elif self._seen <= {int, float, Decimal}:
            self._measure([*filter(None, values)])
        self.type = self._choose_type()
        return keys

    def _measure(self, numbers: list[Any]) -> None:
        sizes = (each.copy_abs() if type(each) is Decimal else abs(each) for each in numbers)
        self._largest = max([self._largest, *sizes])
        # This is slow, so it waits until decimals are needed. That changes the type, and all rows are then seen again.
        if self._choose_type() not in (pa.int64(), pa.float64()):
            exact = (Decimal(str(each)) for each in set(numbers))
            self._scale = max([self._scale, *(-int(each.as_tuple().exponent) for each in exact)])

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
        if seen == {float} or (seen == {int, float} and self._largest <= EXACT_INTEGERS):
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
