"""The Python objects in a column of dtype `object`, to Arrow and back."""

from __future__ import annotations

import datetime as dt
import decimal
import uuid
from functools import reduce
from itertools import pairwise
from operator import attrgetter, iadd, itemgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import list_offsets
from airflow_provider_barca.formats.faults import InexactError

NO_PYTHON_VALUE = (InexactError, OverflowError, ValueError)

_MAX_DEPTH = 30
_NONE = type(None)
_SIMPLE = {
    str: pa.large_string(),
    bytes: pa.large_binary(),
    bool: pa.bool_(),
    float: pa.float64(),
    dt.date: pa.date32(),
    dt.timedelta: pa.duration("us"),
    uuid.UUID: pa.uuid(),
}
# As in JSON, a numpy number counts as the Python number of the same value.
_SAME_AS = {np.dtype(code).type: type(np.dtype(code).type().item()) for code in "?bBhHiIlLqQefd"}


def to_arrow(name: str, cells: list[Any], depth: int = 0, found: set[type] | None = None) -> tuple[pa.Field, pa.Array]:
    """The cells, whose types are `found`. All but the Nones must be of one kind: pyarrow would coerce them to one."""
    found = set(map(type, cells)) if found is None else found
    if found & _SAME_AS.keys():
        cells = [cell.item() if type(cell) in _SAME_AS else cell for cell in cells]
    kinds = {_SAME_AS.get(kind, kind) for kind in found} - {_NONE}
    if len(kinds) > 1:
        raise InexactError(f"mixes {' and '.join(sorted(kind.__name__ for kind in kinds))}")
    if depth > _MAX_DEPTH:
        raise InexactError(f"is nested more than {_MAX_DEPTH} deep")
    if not kinds:
        return pa.field(name, pa.null()), pa.nulls(len(cells))
    kind = kinds.pop()
    if kind in _SIMPLE:
        return pa.field(name, _SIMPLE[kind]), pa.array(cells, _SIMPLE[kind])
    if kind is int:
        return _integers(name, cells)
    present = [cell for cell in cells if cell is not None] if _NONE in found else cells
    mask = pa.array([cell is None for cell in cells]) if _NONE in found else None
    if depth > 3 and kind in (list, dict) and len(set(map(id, present))) * 1000 < len(present):
        # The same few objects, a thousand times each: following them would multiply the cells at each level.
        raise InexactError("contains itself")
    if kind in (list, tuple, np.ndarray):
        return _lists(name, cells, present, mask, depth)
    if kind is dict:
        return _structs(name, cells, present, mask, depth)
    if kind in (dt.datetime, dt.time, pd.Timestamp):
        return _times(name, cells, present)
    if kind is decimal.Decimal and all(map(decimal.Decimal.is_finite, present)):
        array = pa.array(cells)
        return pa.field(name, array.type), array
    raise InexactError(f"holds {kind.__name__} objects" + (" that are not finite" if kind is decimal.Decimal else ""))


def _integers(name: str, cells: list[Any]) -> tuple[pa.Field, pa.Array]:
    try:
        return pa.field(name, pa.int64()), pa.array(cells, pa.int64())
    except OverflowError:
        return fields.marked(pa.field(name, fields.WIDE_INTEGER), type="HUGEINT"), pa.array(cells, fields.WIDE_INTEGER)


def _lists(name: str, cells: list[Any], present: list[Any], mask: Any, depth: int) -> tuple[pa.Field, pa.Array]:
    style = type(present[0]).__name__
    if style == "ndarray":
        dtypes = set(map(attrgetter("dtype", "ndim"), present))
        if len(dtypes) > 1 or present[0].ndim != 1 or present[0].dtype.kind not in "biufO":
            raise InexactError("holds arrays that are not all flat, of one plain dtype")
        style = present[0].dtype.name
    if style in ("list", "tuple", "object"):
        flat: list[Any] = reduce(iadd, map(list, present) if style == "object" else present, [])
        item, values = to_arrow("item", flat, depth + 1)
    else:
        values = pa.array(np.concatenate(present))
        item = pa.field("item", values.type)
    lengths = map(len, cells) if mask is None else (0 if cell is None else len(cell) for cell in cells)
    offsets = np.concatenate([[0], np.fromiter(lengths, "int64", len(cells)).cumsum()])
    array = pa.LargeListArray.from_arrays(offsets, values, type=pa.large_list(item), mask=mask)
    field = pa.field(name, array.type)
    return (field if style == "list" else fields.marked(field, cells=style)), array


def _structs(name: str, cells: list[Any], present: list[Any], mask: Any, depth: int) -> tuple[pa.Field, pa.Array]:
    keys = tuple(present[0])
    unlike = InexactError("holds dicts that do not all have the same text keys")
    if set(map(type, keys)) != {str} or len(set(map(len, present))) > 1:
        raise unlike
    if mask is not None:
        blank = dict.fromkeys(keys)
        cells = [blank if cell is None else cell for cell in cells]
    try:
        columns = [to_arrow(key, list(map(itemgetter(key), cells)), depth + 1) for key in keys]
    except KeyError:
        raise unlike from None
    members, arrays = zip(*columns, strict=True)
    array = pa.StructArray.from_arrays(arrays, fields=members, mask=mask)
    return pa.field(name, array.type), array


def _times(name: str, cells: list[Any], present: list[Any]) -> tuple[pa.Field, pa.Array]:
    first = present[0]
    if any(cell.tzinfo != first.tzinfo for cell in present) or (type(first) is dt.time and first.tzinfo):
        raise InexactError("holds times in several zones, or with and without one")
    if first.tzinfo is None and any(cell.fold for cell in present):
        raise InexactError("holds a time with fold=1 and no zone")
    if type(first) is pd.Timestamp:
        array = pa.array(pd.array(cells))
        return fields.marked(pa.field(name, array.type), cells="Timestamp"), array
    array = pa.array(cells)
    if first.tzinfo and any(
        ours.isoformat() != theirs.isoformat() for ours, theirs in zip(array.to_pylist(), cells, strict=True) if ours
    ):
        raise InexactError(f"holds times that the zone {array.type.tz} would change")
    return pa.field(name, array.type), array


def from_arrow(field: pa.Field, array: pa.Array) -> list[Any]:
    """The values as Python objects. Raises one of `NO_PYTHON_VALUE` where Python has none that hold them."""
    kind = array.type
    style = fields.mark(field, "cells")
    if style == "Timestamp":
        return [None if cell is pd.NaT else cell for cell in array.to_pandas()]
    if fields.mark(field, "type") in fields.WIDE_INTEGERS:
        return [None if cell is None else int(cell) for cell in array.to_pylist()]
    if not any(map(_differs_from_pylist, fields.walk(field))):
        return array.to_pylist()
    if types.is_time64(kind):
        return array.cast(pa.time64("us")).to_pylist()
    if fields.extension_name(kind):
        return from_arrow(field.with_type(kind.storage_type), array.storage)
    return _nested_from_arrow(field, array, style)


def _differs_from_pylist(field: pa.Field) -> bool:
    is_marked = fields.mark(field, "cells") or fields.mark(field, "type") in fields.WIDE_INTEGERS
    return bool(is_marked) or field.type == pa.time64("ns") or types.is_map(field.type)


def _nested_from_arrow(field: pa.Field, array: pa.Array, style: str | None) -> list[Any]:
    kind = field.type
    arrays = fields.child_arrays(array)
    values: Any
    cells: list[Any]
    if style not in (None, "tuple", "object"):
        values = [arrays[0].to_numpy(zero_copy_only=False, writable=True)]
    else:
        values = [from_arrow(*pair) for pair in zip(fields.children(kind), arrays, strict=True)]
    if types.is_struct(kind):
        cells = [dict(zip(kind.names, row, strict=True)) for row in zip(*values, strict=True)]
    else:
        flat = list(zip(*values, strict=True)) if types.is_map(kind) else values[0]
        flat = np.fromiter(flat, object, len(flat)) if style == "object" else tuple(flat) if style == "tuple" else flat
        cells = [flat[start:end] for start, end in pairwise(list_offsets(array).tolist())]
    if types.is_map(kind):
        cells = _as_dicts(cells)
    if array.null_count:
        cells = [cell if is_valid else None for cell, is_valid in zip(cells, array.is_valid().to_pylist(), strict=True)]
    return cells


def _as_dicts(maps: list[Any]) -> list[Any]:
    try:
        dicts = list(map(dict, maps))
    except TypeError as error:
        raise InexactError("a map has keys that a dict cannot") from error
    if sum(map(len, dicts)) < sum(map(len, maps)):
        raise InexactError("a map has a key twice")
    return dicts
