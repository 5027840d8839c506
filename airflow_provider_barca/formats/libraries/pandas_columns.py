"""One pandas column to Arrow and back. The mark `pandas` says which of several dtypes for those values it had."""

from __future__ import annotations

import json
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.arrow.convert import convert_column, to_numpy
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.libraries import pandas_cells, pyarrow

_MISSING = {"None": None, "nan": np.nan, "NA": pd.NA, "NaT": pd.NaT}
_NAT = np.iinfo("int64").min
_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)

Column = tuple[pa.Field, Any]


def to_arrow(name: str, values: pd.Series | pd.Index) -> Column:
    try:
        field, array, described = _to_arrow(name, values)
    except InexactError as error:
        raise InexactError(f"column {name!r} {error}") from error
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise InexactError(f"column {name!r} of dtype {values.dtype} does not convert ({error})") from error
    return (fields.marked(field, pandas=json.dumps(described)) if described else field), array


def _to_arrow(name: str, values: Any) -> tuple[pa.Field, Any, dict[str, Any]]:
    dtype = values.dtype
    described = dict[str, Any]()
    if isinstance(dtype, np.dtype) and dtype.kind == "O":
        return _objects_to_arrow(name, values.to_numpy().tolist())
    if isinstance(dtype, pd.CategoricalDtype):
        return _categorical(name, values.array)
    if isinstance(dtype, pd.PeriodDtype):
        field, array, described = _categorical(name, pd.Categorical(values))
        return field, array, {**described, "dtype": "period", "inferable": False}
    if isinstance(dtype, pd.IntervalDtype):
        (left, lefts), (right, rights) = (to_arrow(end, getattr(values.array, end)) for end in ("left", "right"))
        array = pa.StructArray.from_arrays([lefts, rights], fields=[left, right], mask=pa.array(values.array.isna()))
        return pa.field(name, array.type), array, {"dtype": "interval", "closed": dtype.closed}
    if isinstance(dtype, pd.SparseDtype) and dtype.subtype.kind in "biuf" and dtype.fill_value is not pd.NA:
        fill = np.array(dtype.fill_value).item()
        if dtype.subtype.kind != "f" and isinstance(fill, float):
            raise InexactError(f"has the dtype {dtype}")
        array = pa.array(values.array.to_dense(), from_pandas=True)
        described = {"dtype": "sparse", "fill": fill}
    elif isinstance(dtype, pd.ArrowDtype):
        table = pyarrow.outgoing(pa.Table.from_arrays([values.array.__arrow_array__()], [name]))
        return table.schema.field(0), values.array.__arrow_array__(), {"dtype": "arrow"}
    elif isinstance(dtype, pd.StringDtype):
        array = pa.array(values.array, pa.large_string())
        if dtype.na_value is pd.NA or dtype.storage != "pyarrow":
            described = {"dtype": "nullable" if dtype.na_value is pd.NA else "str", "storage": dtype.storage}
    elif type(values.array) in _MASKED:
        array = pa.array(values.array)
        described = {"dtype": "nullable"}
    elif isinstance(dtype, pd.DatetimeTZDtype):
        array = pa.array(values)
        if type(dtype.tz).__module__.startswith("pendulum") and hasattr(dtype.tz, "key"):  # as Airflow's dates have
            described = {"dtype": "pendulum"}
        elif array.type.to_pandas_dtype() != dtype:
            raise InexactError(f"has the time zone {dtype.tz!r}, which has no name")
    elif isinstance(dtype, np.dtype) and dtype.kind in "biufmM":
        array = _numbers_to_arrow(values.to_numpy())
    else:
        raise InexactError(f"has the dtype {dtype}")
    return pa.field(name, array.type), array, described


def _numbers_to_arrow(values: np.ndarray) -> pa.Array:
    """In numpy, NaN or NaT is how a missing value is written. pyarrow takes four times as long to find them."""
    if values.dtype.kind == "f":
        array = pa.array(values)
        is_present = values == values
    elif values.dtype.kind in "mM" and values.dtype.isnative:
        ticks = values.view("int64")
        array = pa.array(ticks).view(pa.from_numpy_dtype(values.dtype))
        is_present = ticks != _NAT
    else:
        return pa.array(values, from_pandas=True)
    if is_present.all():
        return array
    validity = pa.py_buffer(np.packbits(is_present, bitorder="little"))
    return pa.Array.from_buffers(array.type, len(array), [validity, array.buffers()[1]])


def _objects_to_arrow(name: str, cells: list[Any]) -> tuple[pa.Field, Any, dict[str, Any]]:
    """A column may use one of pandas' four missing values, and the mark says which."""
    kinds = set(map(type, cells))
    used = [label for label, missing in _MISSING.items() if type(missing) in kinds]
    if "nan" in used and not all(cell != cell for cell in cells if type(cell) is float):
        used.remove("nan")  # it is a column of floats
    if len(used) > 1:
        raise InexactError(f"has both {' and '.join(used)} for missing values")
    if used and used != ["None"]:
        kind = type(_MISSING[used[0]])
        cells = [None if type(cell) is kind else cell for cell in cells]
        kinds = kinds - {kind} | {type(None)}
    return *pandas_cells.to_arrow(name, cells, found=kinds), {"dtype": "object", "missing": used[0] if used else "None"}


def _categorical(name: str, values: pd.Categorical) -> tuple[pa.Field, Any, dict[str, Any]]:
    categories = values.categories
    described = dict[str, Any]()
    if isinstance(categories.dtype, pd.IntervalDtype | pd.PeriodDtype):
        # No other library has these, so they get the labels that pandas prints.
        labels = pa.array([str(category) for category in categories], pa.string())
        if len(labels.unique()) < len(labels):
            raise InexactError("has categories that print alike")
        described["categories"] = pack(categories)
    else:
        label_field, labels = to_arrow("categories", categories)
        labels = labels.combine_chunks() if isinstance(labels, pa.ChunkedArray) else labels
        if types.is_nested(labels.type) or fields.extension_name(labels.type):
            raise InexactError(f"has categories of type {labels.type}")
        if label_field.metadata:
            described["categories"] = pack(categories)
    is_used = np.bincount(values.codes.astype("int64") + 1, minlength=len(categories) + 1)[1:].all()
    # A CSV holds only the values, so it can take a categorical only if sorting them gives the categories back.
    described["inferable"] = bool(is_used and categories.is_monotonic_increasing and "categories" not in described)
    codes = pa.array(values.codes, mask=values.codes < 0)
    array = pa.DictionaryArray.from_arrays(codes, labels, ordered=bool(values.ordered), safe=False)
    return fields.with_categories(pa.field(name, array.type), labels), array, described


def pack(values: pd.Index) -> str:
    """Labels or categories as text. Those of mixed types, as in `["id", 2024]`, get a column each."""
    if isinstance(values.dtype, pd.PeriodDtype):
        field, array = to_arrow("all", pd.Index(values.asi8))
        columns = [(fields.marked(field, period=values.dtype.name), array)]
    else:
        try:
            columns = [to_arrow("all", values)]
        except InexactError:
            if values.dtype != object:
                raise
            columns = [to_arrow(str(label), pd.Series([label], dtype=object)) for label in values]
            columns = [(field.with_name("one"), array) for field, array in columns]
    return fields.pack(pa.Table.from_arrays([array for _, array in columns], schema=pa.schema(f for f, _ in columns)))


def unpack(text: str) -> pd.Index:
    table = fields.unpack(text)
    arrays = [from_arrow(field, column) for field, column in zip(table.schema, table.columns, strict=True)]
    if period := fields.mark(table.schema.field(0), "period"):
        return pd.Index(pd.arrays.PeriodArray(arrays[0], dtype=pd.api.types.pandas_dtype(period)))
    values = arrays[0] if table.column_names == ["all"] else np.concatenate(arrays)
    return pd.Index(values, dtype=values.dtype, tupleize_cols=False)


def from_arrow(field: pa.Field, column: pa.ChunkedArray, *, is_owned: bool = False) -> Any:
    """A writable array of the nearest dtype. If `is_owned`, nothing else uses the column's memory."""
    kind = field.type
    described = json.loads(fields.mark(field, "pandas") or "{}")
    dtype = described.get("dtype")
    if dtype == "arrow":
        return pd.arrays.ArrowExtensionArray(column)
    if dtype == "object":
        return _objects(field, column, _MISSING[described["missing"]])
    if dtype == "interval":
        ends = [from_arrow(*pair) for pair in zip(kind, column.flatten(), strict=True)]
        return pd.arrays.IntervalArray.from_arrays(*ends, closed=described["closed"])
    if dtype and dtype.startswith("period["):
        return _periods_from_labels(field.name, column, dtype)
    if dtype == "pendulum":
        import pendulum

        return _times(column, is_owned).tz_convert(pendulum.timezone(kind.tz))
    if dtype == "sparse":
        return pd.arrays.SparseArray(_numbers(column, is_owned), fill_value=described["fill"])
    if types.is_dictionary(kind) and not types.is_nested(kind.value_type):
        values = _categorical_from_arrow(column, described)
        return values.categories.array.take(values.codes, allow_fill=True) if dtype == "period" else values
    if (fields.extension_name(kind) or "").startswith("pandas."):
        return kind.to_pandas_dtype().__from_arrow__(column).copy()
    if types.is_run_end_encoded(kind) or fields.extension_name(kind) in ("arrow.json", "arrow.bool8"):
        plain = {"arrow.json": pa.large_string(), "arrow.bool8": pa.bool_()}.get(fields.extension_name(kind) or "")
        field = field.with_type(plain or kind.value_type)
        return from_arrow(field, convert_column(column, field))
    if fields.is_text(kind):
        text = pd.StringDtype(described.get("storage", "pyarrow"), pd.NA if dtype == "nullable" else np.nan)
        return text.__from_arrow__(column.cast(pa.large_string()))
    if fields.mark(field, "type") in fields.WIDE_INTEGERS:
        try:
            return from_arrow(pa.field("", pa.int64()), column.cast(pa.int64()), is_owned=True)
        except pa.ArrowInvalid:
            return _objects(field, column, None)
    if types.is_timestamp(kind) or types.is_duration(kind):
        return _times(column, is_owned)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        if dtype == "nullable" or (column.null_count and not types.is_floating(kind)):
            return _nullable(column)
        values = _numbers(column, is_owned)
        # A float column takes NaN for its nulls, unless it has NaNs of its own.
        return _nullable(column) if 0 < column.null_count < np.count_nonzero(values != values) else values
    return _objects(field, column, None)


def _numbers(column: pa.ChunkedArray, is_owned: bool) -> np.ndarray:
    kind = column.type
    if types.is_floating(kind) and column.null_count:  # pyarrow would look at the rows one by one
        values = _raw(column, is_owned)
        values[np.flatnonzero(_nulls(column))] = np.nan
    elif column.null_count or types.is_boolean(kind):
        values = column.to_numpy()
    else:
        values = _raw(column, is_owned)
    return values if values.flags.writeable else values.copy()


def _nulls(column: pa.ChunkedArray) -> np.ndarray:
    bits = pa.concat_arrays(column.is_null().chunks or [pa.nulls(0, pa.bool_())]).buffers()[1]
    return np.unpackbits(np.frombuffer(bits, "uint8"), count=len(column), bitorder="little").view("bool")


def _raw(column: pa.ChunkedArray, is_owned: bool) -> np.ndarray:
    """Writable values, with whatever lies under the nulls."""
    kind = column.type
    dtype = f"M8[{kind.unit}]" if types.is_timestamp(kind) else kind.to_pandas_dtype()
    views = [to_numpy(chunk, dtype) for chunk in column.chunks]
    if is_owned and len(views) == 1 and views[0].flags.writeable:
        return views[0]
    values = np.frombuffer(pa.allocate_buffer(len(column) * kind.byte_width), dtype)  # which reuses freed pages
    return np.concatenate(views, out=values) if views else values


def _nullable(column: pa.ChunkedArray) -> Any:
    if types.is_float16(column.type):
        column = column.cast(pa.float32())
    mask = _nulls(column)
    if types.is_boolean(column.type):
        return pd.arrays.BooleanArray(column.fill_null(False).to_numpy(), mask)
    values = _raw(column, is_owned=False)
    values[mask] = 0
    return (pd.arrays.IntegerArray if types.is_integer(column.type) else pd.arrays.FloatingArray)(values, mask)


def _times(column: pa.ChunkedArray, is_owned: bool) -> Any:
    values = _numbers(column, is_owned)
    if np.count_nonzero(values.view("int64") == _NAT) > column.null_count:  # pandas' NaT is a real time in Arrow
        return pd.arrays.ArrowExtensionArray(column)
    if getattr(column.type, "tz", None):
        return pd.array(values, copy=False).view(column.type.to_pandas_dtype())
    return values


def _periods_from_labels(name: str, column: pa.ChunkedArray, dtype: str) -> pd.arrays.PeriodArray:
    """For tables that were united, which leaves of their periods only the text."""
    codes, labels = pd.factorize(column.to_pandas())
    with suppress(ValueError):
        periods = pd.array(labels, dtype)
        if list(map(str, periods)) == list(labels):
            return periods.take(codes, allow_fill=True)
    raise InexactError(f"column {name!r} holds periods that pandas cannot read back from their text")


def _categorical_from_arrow(column: pa.ChunkedArray, described: dict[str, Any]) -> pd.Categorical:
    kind = column.type
    chunks = column.chunks or [pa.nulls(0, kind)]
    labels = chunks[0].dictionary
    is_shared = all(chunk.dictionary.equals(labels) for chunk in chunks[1:])
    if not is_shared or len(labels.drop_null().unique()) < len(labels):
        labels = pa.chunked_array([chunk.dictionary for chunk in chunks]).drop_null().unique()
        wide = pa.field("", pa.dictionary(pa.int32(), kind.value_type))
        chunks = convert_column(column, fields.with_categories(wide, labels)).chunks
    codes = pa.chunked_array([chunk.indices for chunk in chunks])
    codes = (codes if types.is_signed_integer(codes.type) else codes.cast(pa.int32())).fill_null(-1)
    if "categories" in described:
        categories = unpack(described["categories"])
    else:
        values = from_arrow(pa.field("", labels.type), pa.chunked_array([labels]))
        categories = pd.Index(values, dtype=values.dtype)
    if categories.hasnans:  # NaN is a value in Arrow, and cannot be a category
        return pd.arrays.ArrowExtensionArray(column)
    values = pd.Categorical.from_codes(codes.to_numpy().copy(), categories, kind.ordered, validate=False)
    return values.reorder_categories(categories.sort_values()).copy() if described.get("sort") else values


def _objects(field: pa.Field, column: pa.ChunkedArray, missing: object) -> Any:
    try:
        if types.is_date32(field.type) and missing is None:
            return column.to_pandas().to_numpy(copy=True)  # which makes one object for each distinct date
        pieces = [pandas_cells.from_arrow(field, chunk) for chunk in column.chunks]
    except pandas_cells.NO_PYTHON_VALUE:
        return pd.arrays.ArrowExtensionArray(column)
    values = np.fromiter(chain.from_iterable(pieces), object, len(column))
    if missing is not None and column.null_count:
        values[_nulls(column)] = missing
    return values
