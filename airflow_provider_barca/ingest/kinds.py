"""The ways in which a column's text may be read: each has a pattern that every value must match, and a conversion."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_barca.ingest.options import ReadOptions
from airflow_provider_barca.ingest.scanning import literal, matches

MISSING_MARKERS = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "\\N")
"""These mean "missing" among numbers, dates and booleans. Among text they are text: NA is also Namibia."""

FEW_VALUES = 500
_ZERO = pa.scalar(0, pa.int32())

_WHOLE = r"(?:0|[1-9]\d{0,14})"  # A leading zero or a 16th digit makes it a code.
_INTEGER = f"-?{_WHOLE}"
_EXPONENT = r"[-+]?0?(?:\d\d?|[12]\d\d)"
_UP_TO_17_DIGITS = "|".join(
    [r"0?\.0*(?:[1-9]\d{0,16}0*)?", *(rf"[1-9]\d{{{whole - 1}}}\.\d{{1,{17 - whole}}}0*" for whole in range(1, 16))]
)
# 12E3 is more likely a product code than a number, and +49 a dialling code.
_FLOAT = (
    rf"{_INTEGER}|[-+]?(?:{_UP_TO_17_DIGITS}|{_WHOLE}\.\d+[eE]{_EXPONENT}|\d(?:e{_EXPONENT}|E[-+]\d\d?)"
    r"|[iI]nf(?:inity)?)"
)
_SHORT_FLOAT = r"-?(?:0|[1-9]\d{0,8})(?:\.\d{1,8})?"
LONG_FLOAT = r"-?(?:\d|[1-9][\d.]{0,16}\d|0\.0*(?:0|[1-9]\d{0,16})|\d(?:\.\d+)?e-\d\d)"
"""Far smaller than `_FLOAT`. What else it lets through, Arrow refuses (1.2.3) or reads as `LONG_FLOAT_END` or more."""

LONG_FLOAT_END = 1e15
# Marks such as 2- and (1), a telephone number, an IP address: a column of nothing else is not one of numbers.
_NUMBER_LIKE_CODE = r"\d+-?|\(\d+\)|\d{3} \d{3} \d{3}|\d{3}(?:\.\d{3}){3}"
_ISO_DATE = r"(?:[1-9]\d{3}|0001)-\d\d-\d\d"
_CLOCK = r"[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,%d})?)?"
_ZONE = r"(?:Z|[-+]\d\d(?::?\d\d)?)"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_GROUP_MARKS = " \u00a0\u202f'\u2019"  # spaces, and the apostrophes of Switzerland


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    """What `types` in `read_options` calls it."""

    type: pa.DataType
    pattern: str | None
    """None matches everything."""

    prepare: Callable[[pa.Array], pa.Array] | None = None
    """Rewrites the values so that Arrow can cast them. It raises `ValueError` if it cannot."""

    plain: str | None = None
    """The pattern of the values that Arrow's CSV parser reads as they stand."""

    assumes: tuple[str, object] | None = None
    """The entry of `read_options` that it takes for granted. Its rival takes the opposite."""

    def convert(self, text: pa.Array) -> pa.Array | None:
        """The values, or None if any of them is not of this kind."""
        if self.pattern and not _all_match(self.pattern, {*text[:3].to_pylist()} - {None, *MISSING_MARKERS}):
            return None  # Most kinds are ruled out here, at little cost.
        if self.type != pa.string() and self.name != "empty":
            text = without(text, MISSING_MARKERS)
        if text.null_count == len(text):
            return pa.nulls(len(text), self.type)
        try:
            if self.pattern is not None:
                _require(text, self.pattern)
            return (self.prepare(text) if self.prepare else text).cast(self.type)
        except ValueError:
            return None


def without(text: pa.Array, missing: tuple[str, ...]) -> pa.Array:
    is_missing = pc.is_in(text, pa.array(missing)) if any(missing) else pc.equal(pc.binary_length(text), _ZERO)
    return pc.if_else(is_missing, pa.scalar(None, text.type), text) if is_missing.true_count else text


def _joined(text: pa.Array) -> pa.Array:
    """One match over all the values takes half the time of one for each."""
    values = text.drop_null()
    return pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), "\n")


def _all_match(pattern: str, values: Iterable[str]) -> bool:
    return all(map(re.compile(pattern, re.ASCII).fullmatch, values))


def _require(text: pa.Array, pattern: str) -> None:
    if len(text) < FEW_VALUES:  # Arrow compiles a pattern at each call, which would be most of the work.
        fits = _all_match(pattern, text.drop_null().to_pylist())
    else:
        fits = matches(_joined(text), rf"(?:(?:{pattern})(?:\n|\z))*")
    if not fits:
        raise ValueError(pattern)


def _numbers(point: str, *, is_declared: bool) -> list[Kind]:
    """Integers and floats with this decimal mark, whose digits may be grouped in threes, or as in India."""
    marks = ".,".replace(point, "") + _GROUP_MARKS
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:[{m}]\d{{3}})+|[1-9]\d?(?:[{m}]\d\d)+[{m}]\d{{3}}" for m in marks)

    def prepare(cautious_pattern: str, text: pa.Array) -> pa.Array:
        if pc.match_substring_regex(joined := _joined(text), r"[(\x{2212}]|-\n|-$")[0].as_py():
            text = pc.replace_substring_regex(text, r"^\((.*)\)$|^\x{2212}(.*)|(.*)-$", r"-\1\2\3")
        if pc.match_substring_regex(joined, f"[{marks}]")[0].as_py():
            text = pc.replace_substring_regex(text, f"[{marks}]", "")
        if point != ".":
            text = pc.replace_substring(text, point, ".")
        if not is_declared:
            _require(text, cautious_pattern)
        elif cautious_pattern == _INTEGER:
            text = pc.replace_substring_regex(text, r"^\+|\.0+$", "")
        return text

    def signed(number: str) -> str:
        return f"[-+\u2212]?(?:{number})|[(](?:{number})[)]|(?:{number})-"

    whole = rf"(?:\d*|{grouped})"
    assumes = ("decimal", point)
    real = signed(rf"{whole}(?:[{point}]\d+)?(?:[eE]{_EXPONENT})?|[iI]nf(?:inity)?")
    return [
        Kind("integer", pa.int64(), signed(rf"{whole}(?:[{point}]0+)?"), partial(prepare, _INTEGER), None, assumes),
        Kind("float", pa.float64(), real, partial(prepare, _FLOAT), _SHORT_FLOAT if point == "." else None, assumes),
    ]


def _parse_times(formats: list[str], text: pa.Array) -> pa.Array:
    import polars as pl  # Arrow's own `strptime` takes the 31st of February for a day in March.

    values = pl.Series(text)
    times = values.str.to_datetime(formats[0], time_unit="us", strict=False)
    for each in formats[1:]:
        if times.null_count() > text.null_count:
            times = times.fill_null(values.str.to_datetime(each, time_unit="us", strict=False))
    if times.null_count() > text.null_count:
        raise ValueError(formats)
    return times.to_arrow()


def _dates(pattern: str, formats: list[str], assumes: tuple[str, object] | None = None) -> list[Kind]:
    with_clock = rf"(?:{pattern})(?: \d\d?:\d\d(?::\d\d)?(?: [AP]M)?)?"
    clock_formats = [each + clock for each in formats for clock in _CLOCKS]
    return [
        Kind("date", pa.date32(), pattern, partial(_parse_times, formats), assumes=assumes),
        Kind("timestamp", pa.timestamp("us"), with_clock, partial(_parse_times, clock_formats), assumes=assumes),
    ]


def _plain(name: str, type_: pa.DataType, pattern: str) -> Kind:
    return Kind(name, type_, pattern, plain=pattern)


def _in_format(date_format: str) -> Kind:
    prepare = partial(_parse_times, [date_format.replace(".%f", "%.f")])
    if not any(f"%{code}" in date_format for code in "HIRTs"):
        return Kind("date", pa.date32(), None, prepare)
    return Kind("timestamp", pa.timestamp("us", "UTC" if "%z" in date_format else None), None, prepare)


def list_kinds(options: ReadOptions, declared: str | None = None) -> list[Kind]:
    """The kinds that a column may be of, narrowest first. A declared type drops the caution about codes."""
    markers = "|".join(map(literal, MISSING_MARKERS))
    day_and_month = r"\d\d?[-/.]\d\d?[-/.]\d{4}"
    kinds = [
        Kind("empty", pa.null(), ""),
        Kind("markers", pa.string(), markers),
        *([_in_format(options.date_format)] if options.date_format else []),
        _plain("integer", pa.int64(), _INTEGER),
        Kind("code", pa.string(), _NUMBER_LIKE_CODE),
        *_numbers(".", is_declared=bool(declared)),
        *_numbers(",", is_declared=bool(declared)),
        Kind(
            "boolean", pa.bool_(), f"(?i:true|false{'|1|0' if declared else ''})", plain="[Tt]rue|[Ff]alse|TRUE|FALSE"
        ),
        _plain("date", pa.date32(), _ISO_DATE),
        _plain("timestamp", pa.timestamp("us"), f"{_ISO_DATE}(?:{_CLOCK % 6})?"),
        _plain("timestamp", pa.timestamp("ns"), f"{_ISO_DATE}(?:{_CLOCK % 9})?"),
        _plain("timestamp", pa.timestamp("us", "UTC"), f"{_ISO_DATE}{_CLOCK % 6}{_ZONE}"),
        *_dates(r"\d{4}/\d\d?/\d\d?", ["%Y/%m/%d"]),
        *_dates(r"\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}", ["%d %B %Y", "%d-%B-%Y"]),
        *_dates(r"[A-Za-z]{3,9} \d\d?, \d{4}", ["%B %d, %Y"]),
        *_dates(day_and_month, ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"], ("day_first", True)),
        *_dates(day_and_month, ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"], ("day_first", False)),
        Kind("code", pa.string(), rf"[-+]?\d+|{markers}"),
        Kind("text", pa.string(), None),
    ]
    return [
        kind
        for kind in kinds
        if declared in (None, kind.name)
        and (not kind.assumes or getattr(options, kind.assumes[0]) in (None, kind.assumes[1]))
    ]
