"""pandas DataFrames, to and from storage: the index, the column labels and `attrs` around the columns."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pandas as pd
import pandas.core.arrays.arrow.extension_types  # teaches pyarrow the periods in files that pandas wrote
import pyarrow as pa

from airflow_provider_barca.formats import json as json_format
from airflow_provider_barca.formats.arrow import fields, limits
from airflow_provider_barca.formats.arrow.convert import without_columns
from airflow_provider_barca.formats.arrow.table import Incoming, Outgoing
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.json import collection_paused
from airflow_provider_barca.formats.libraries import pandas_columns

_MAX_BLOCKS = 64  # with over 100, pandas warns of a fragmented frame at each new column


def outgoing(frame: pd.DataFrame) -> Outgoing:
    names = [_name(label) for label in frame.columns]
    with collection_paused():
        columns = [
            pandas_columns.to_arrow(name, values) for name, (_, values) in zip(names, frame.items(), strict=True)
        ]
        levels = _index_columns(frame, names)
    named = [level for level in levels if not fields.mark(level[0], "hidden")]
    columns = [*named, *columns, *(level for level in levels if fields.mark(level[0], "hidden"))]
    schema = fields.marked(
        pa.schema(field for field, _ in columns), pandas=json.dumps(_layout(frame), default=np.generic.item)
    )
    if not columns:
        return Outgoing(schema, [without_columns(len(frame))])
    return Outgoing(schema, [pa.Table.from_arrays([array for _, array in columns], schema=schema)])


def _name(label: object) -> str:
    """What other libraries call the column. `("price", "mean")` becomes `price_mean`."""
    name = "_".join(str(part) for part in label if part != "") if isinstance(label, tuple) else str(label)
    if name != name.encode(errors="ignore").decode() or "\0" in name:
        raise InexactError(f"the name of column {label!r} is not valid text")
    return name


def _index_columns(frame: pd.DataFrame, names: list[str]) -> list[pandas_columns.Column]:
    index = frame.index
    columns = []
    if isinstance(index, pd.RangeIndex) and index.name is None:
        return []
    for level, (label, values) in enumerate(_levels(index, "index")):
        name = _name(label)
        is_copy = names.count(name) == 1 and values.equals(pd.Index(frame.iloc[:, names.index(name)]))
        is_hidden = label is None or is_copy
        field, array = pandas_columns.to_arrow(f"__index_level_{level}__" if is_hidden else name, values)
        field = fields.marked(field, index=json.dumps([level, label], default=np.generic.item))
        columns.append((fields.marked(field, hidden="1") if is_hidden else field, array))
    return columns


def _levels(index: pd.Index, what: str) -> list[tuple[Any, pd.Index]]:
    _require_json(list(index.names), f"the names of its {what}")
    unnamed = index.set_names([None] * index.nlevels)  # or a level named 0 would be taken for the first
    levels = [unnamed.get_level_values(level) for level in range(index.nlevels)]
    if isinstance(index, pd.MultiIndex) and [level.dtype for level in levels] != list(index.dtypes):
        raise InexactError(f"a level of its {what} has missing values among integers or booleans")
    return list(zip(index.names, levels, strict=True))


def _layout(frame: pd.DataFrame) -> dict[str, Any]:
    """All that is not in the columns, where it differs from a new frame's."""
    layout = _shape(frame.index)
    labels = frame.columns
    if type(labels) is not pd.Index or labels.dtype != "str" or labels.name is not None or labels.hasnans:
        levels = [[label, pandas_columns.pack(values)] for label, values in _levels(labels, "columns")]
        layout["labels"] = {**_shape(labels), "levels": levels}
    if frame.attrs:
        _require_json(frame.attrs, "its attrs")
        layout["attrs"] = frame.attrs
    if not frame.flags.allows_duplicate_labels:
        layout["unique_labels"] = True
    return layout


def _shape(index: pd.Index) -> dict[str, Any]:
    if isinstance(index, pd.RangeIndex):
        return {"range": [index.start, index.stop, index.step, index.name]}
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) and index.freq is not None:
        try:
            is_named = pd.tseries.frequencies.to_offset(index.freqstr) == index.freq
        except ValueError:
            is_named = False
        if not is_named:
            raise InexactError(f"its index has the frequency {index.freq!r}, which has no name")
        return {"freq": index.freqstr}
    return {"multi": True} if isinstance(index, pd.MultiIndex) else {}


def _require_json(value: object, what: str) -> None:
    try:
        json_format.check(value)
    except InexactError as error:
        raise InexactError(f"{what} cannot be written as JSON: {error}") from error


def read(table: Incoming, *, is_owned: bool) -> pd.DataFrame:
    """If `is_owned`, the table's memory is the frame's to keep and to write to."""
    limits.refuse_infinity(table)
    schema = limits.with_durations(table)
    layout = json.loads(fields.mark(schema, "pandas") or "{}")
    positions = [i for i, field in enumerate(schema) if fields.mark(field, "index") or not fields.mark(field, "hidden")]
    schema = fields.select(schema, positions)
    data = table.read(positions, schema)
    levels = []
    names = []
    arrays = []
    with collection_paused():
        for field, column in zip(schema, data.columns, strict=True):
            values = pandas_columns.from_arrow(field, column, is_owned=is_owned)
            if place := fields.mark(field, "index"):
                levels.append((*json.loads(place), values))
            else:
                names.append(field.name)
                # Given a bare array of objects, pandas would infer another dtype.
                arrays.append(pd.Series(values, dtype=object, copy=False) if values.dtype == object else values)
    frame = pd.DataFrame(dict(enumerate(arrays)), index=pd.RangeIndex(len(data)), copy=len(arrays) > _MAX_BLOCKS)
    frame.index = _index([level[1:] for level in sorted(levels, key=lambda level: level[0])], layout, len(data))
    frame.columns = _labels(layout.get("labels"), names)
    frame.attrs = layout.get("attrs", {})
    frame.flags.allows_duplicate_labels = not layout.get("unique_labels")
    return frame


def _index(levels: list[Any], shape: dict[str, Any], length: int) -> pd.Index:
    if "range" in shape and len(range(*shape["range"][:3])) == length:
        return pd.RangeIndex(*shape["range"][:3], name=shape["range"][3])
    indexes = [
        pd.Index(values, dtype=values.dtype, name=label, copy=False, tupleize_cols=False) for label, values in levels
    ]
    if len(indexes) > 1 or (indexes and shape.get("multi")):
        return pd.MultiIndex.from_arrays(indexes)
    if indexes and "freq" in shape:
        return type(indexes[0])(indexes[0], freq=shape["freq"])
    return indexes[0] if indexes else pd.RangeIndex(length)


def _labels(recorded: dict[str, Any] | None, names: list[str]) -> pd.Index:
    if recorded is None:
        return pd.Index(names, dtype="str")
    levels = [(label, pandas_columns.unpack(text)) for label, text in recorded["levels"]]
    labels = _index(levels, recorded, len(levels[0][1]))
    if len(labels) == len(names):
        return labels
    if [_name(label) for label in labels] != names[: len(labels)]:  # a CSV's index has become its first columns
        return pd.Index(names, dtype="str")
    padding = ("",) * (labels.nlevels - 1)
    added = [(name, *padding) if isinstance(labels, pd.MultiIndex) else name for name in names[len(labels) :]]
    return labels.append(pd.Index(added)).set_names(labels.names)
