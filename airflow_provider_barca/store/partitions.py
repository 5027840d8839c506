"""Partitions: what they may hold, how they compare, and how some are picked."""

from __future__ import annotations

import datetime as dt
import enum
import numbers
import re
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.utils.option_types import shown

T = TypeVar("T")

Value = str | int | bool
Partition = dict[str, Value]

PERIODS = ("ds", "ts", "partition_key")
"""The dimensions that name a period of time."""
FILE = "file"
"""The dimension that tells a drop's files apart where its path names none."""

MAX_DIMENSIONS = 8
MAX_NAMES_BYTES = 200
MAX_VALUE_LENGTH = 1000
MAX_JOINED = 100_000
_NAMED_VALUES = 20

_DIGIT_RUN = re.compile(rb"[0-9]+")
_MIDNIGHT = re.compile(r"\A(\d{4}-\d\d-\d\d)[T ]00:00:00(Z|[-+]\d\d:\d\d)?\Z")
_NEGATIVE_INTEGER = re.compile(r"-[0-9]{1,19}")


def make_partition(values: Mapping[str, Any]) -> Partition:
    """Check a user's dimensions, and give each value in the form in which it is stored."""
    if not isinstance(values, Mapping):
        raise BarcaError(f"A partition is a dict such as {{'ds': '2024-01-31'}}, not {shown(values)}.")
    check_dimensions(list(values))
    return {name: make_value(name, value) for name, value in values.items()}


def check_dimensions(names: list[str]) -> None:
    for name in names:
        if not (isinstance(name, str) and name.isidentifier()):
            raise BarcaError(f"A dimension is named like a Python parameter, and {shown(name)} is not. Rename it.")
    if len(names) > MAX_DIMENSIONS or len(",".join(names).encode()) > MAX_NAMES_BYTES:
        raise BarcaError(
            f"A partition has at most {MAX_DIMENSIONS} dimensions, whose names take at most {MAX_NAMES_BYTES} bytes "
            f"in all. Use fewer or shorter ones than {shown(names)}."
        )


def make_value(name: str, value: Any) -> Value:
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, dt.date):
        return value.isoformat()
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral) and -(2**63) <= int(value) < 2**63:
        return int(value)
    if isinstance(value, str | uuid.UUID) and len(text := str(value)) <= MAX_VALUE_LENGTH and _is_storable(text):
        return text
    raise BarcaError(
        f"The dimension {name!r} cannot have the value {shown(value)}. Give it a date, a boolean, a 64-bit integer, "
        f"or text of up to {MAX_VALUE_LENGTH} characters."
    )


def value_text(value: Value) -> str:
    """Values with one text are one value, so that `7` from a Dag and "7" from a template or shell agree."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def partition_id(partition: Mapping[str, Value]) -> str:
    """Flat text that is equal for equal partitions, such as `ds=2024-01-31/store=north`."""
    return "/".join(f"{name}={quote(value_text(partition[name]), safe=':+')}" for name in sorted(partition))


def sort_key(value: Value) -> bytes:
    """Bytes that order values as people do: runs of digits count as numbers, so `v9` is before `v10`."""
    text = value_text(value)
    if _NEGATIVE_INTEGER.fullmatch(text):
        return b"\x01%020d" % (10**19 + int(text))

    def with_length(digits: re.Match[bytes]) -> bytes:
        number = digits[0].lstrip(b"0")
        return bytes([ord("0") + min(len(number), 200)]) + number

    return _DIGIT_RUN.sub(with_length, text.encode())


def partition_order(partition: Mapping[str, Value]) -> list[tuple[bytes, str]]:
    return [(sort_key(partition[name]), value_text(partition[name])) for name in sorted(partition)]


def within(dimensions: Collection[str], partition: Mapping[str, Value]) -> Partition:
    return {name: value for name, value in partition.items() if name in dimensions}


def agree(one: Mapping[str, Value], other: Mapping[str, Value]) -> bool:
    """Whether two partitions differ in no dimension that both have."""
    return all(value_text(one[name]) == value_text(other[name]) for name in one.keys() & other.keys())


def agreed(partitions: Iterable[Mapping[str, Value]]) -> Partition:
    """The dimensions that have one value among the partitions that have them."""
    values: dict[str, dict[str, Value]] = {}
    for partition in partitions:
        for name, value in partition.items():
            values.setdefault(name, {})[value_text(value)] = value
    return {name: next(iter(seen.values())) for name, seen in sorted(values.items()) if len(seen) == 1}


class ByPartition(Generic[T]):
    """Finds the items whose partitions agree with a given one, without a pass over the others."""

    def __init__(self, pairs: Iterable[tuple[Partition, T]]) -> None:
        self._pairs = list(pairs)
        self._shapes = {frozenset(partition) for partition, _ in self._pairs}
        self._indexes: dict[frozenset[str], dict[tuple[frozenset[str], str], list[int]]] = {}

    def agreeing(self, wanted: Partition) -> list[T]:
        if (names := frozenset(wanted)) not in self._indexes:
            self._indexes[names] = defaultdict(list)
            for place, (partition, _) in enumerate(self._pairs):
                self._indexes[names][frozenset(partition), partition_id(within(names, partition))].append(place)
        found = (self._indexes[names].get((shape, partition_id(within(shape, wanted))), ()) for shape in self._shapes)
        return [self._pairs[place][1] for place in sorted(place for places in found for place in places)]


def joined(spans: Iterable[Iterable[Partition]]) -> list[Partition]:
    """Each way to take one partition from every span so that they agree, in order."""
    found: list[Partition] = [{}]
    for span in spans:
        distinct = ByPartition({partition_id(each): (each, each) for each in span}.values())
        pairs = (one | other for one in found for other in distinct.agreeing(one))
        if len(found := list(islice(pairs, MAX_JOINED + 1))) > MAX_JOINED:
            raise BarcaError(
                f"The events that started this run come to over {MAX_JOINED:,} partitions, which is the most that a "
                "step is called for. Take them in one call with partition_on=, or schedule the Dag on when_complete."
            )
    return sorted({partition_id(each): each for each in found}.values(), key=partition_order)


@dataclass(frozen=True)
class Selector:
    """Which partitions of a Dataset are meant. An empty one means all."""

    among: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    between: Mapping[str, tuple[Value, Value]] = field(default_factory=dict)
    """Both ends are included."""
    last: str | None = None
    """Of the partitions that match, keep those with the greatest value of this dimension."""

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Selector:
        """Each dimension has the given value, or one of those in a list."""
        check_dimensions(list(values))
        listed = {name: given if isinstance(given, list | tuple) else [given] for name, given in values.items()}
        return cls({name: tuple(make_value(name, value) for value in given) for name, given in listed.items()})

    def __post_init__(self) -> None:
        # A range that starts at midnight takes in that day, whose date alone would sort just before it.
        from_dates = {
            name: (_MIDNIGHT.sub(r"\1", first) if isinstance(first, str) else first, last)
            for name, (first, last) in self.between.items()
        }
        object.__setattr__(self, "between", from_dates)

    @property
    def dimensions(self) -> set[str]:
        return {*self.among, *self.between, *([self.last] if self.last else [])}

    def matches(self, partition: Mapping[str, Value]) -> bool:
        return (
            self.dimensions <= partition.keys()
            and all(value_text(partition[name]) in texts for name, texts in self._texts.items())
            and all(sort_key(a) <= sort_key(partition[name]) <= sort_key(b) for name, (a, b) in self.between.items())
        )

    @property
    def canonical(self) -> str:
        """Text that is equal for all spellings of one selection."""
        among = {name: sorted(texts) for name, texts in self._texts.items()}
        between = {name: list(map(value_text, ends)) for name, ends in self.between.items()}
        return repr([sorted(among.items()), sorted(between.items()), self.last])

    def narrow_to_last(self, found: list[tuple[Partition, T]]) -> list[tuple[Partition, T]]:
        if not (self.last and found):
            return found
        keys = [sort_key(partition[self.last]) for partition, _ in found]
        greatest = max(keys)
        return [each for each, key in zip(found, keys, strict=True) if key == greatest]

    @cached_property
    def _texts(self) -> dict[str, set[str]]:
        return {name: set(map(value_text, given)) for name, given in self.among.items()}

    def __str__(self) -> str:
        terms = [
            f"{name}={'|'.join(map(value_text, given[:_NAMED_VALUES]))}{'|...' * (len(given) > _NAMED_VALUES)}"
            for name, given in sorted(self.among.items())
        ]
        terms += [f"{name}={value_text(a)}..{value_text(b)}" for name, (a, b) in sorted(self.between.items())]
        return ", ".join([*terms, *([f"the last {self.last}"] if self.last else [])]) or "any partition"


def _is_storable(text: str) -> bool:
    # Postgres refuses NUL and lone surrogates in JSON.
    return not re.search("[\0\ud800-\udfff]", text)
