"""Arrays from one Arrow type to another, at any depth, with every value kept or an error that names the column."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.formats.faults import InexactError

INTERVAL_PARTS = pa.struct([("months", pa.int32()), ("days", pa.int32()), ("microseconds", pa.int64())])
"""How an interval is stored. Parquet's own INTERVAL has no sign and no microseconds."""

UNITS_A_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_INTERVALS = (INTERVAL_PARTS, pa.month_day_nano_interval(), pa.binary(12))
_MONTH_DAY_NANO = np.dtype([("months", "<i4"), ("days", "<i4"), ("nanoseconds", "<i8")])


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """`table` with the names, types and metadata of `schema`, column by column."""
    if not len(schema):
        return without_columns(len(table), schema.metadata)
    columns = [convert_column(column, field) for column, field in zip(table.columns, schema, strict=True)]
    return pa.Table.from_arrays(columns, schema=schema)


def without_columns(rows: int, metadata: dict[bytes, bytes] | None = None) -> pa.Table:
    return pa.Table.from_arrays([pa.nulls(rows)], [""], metadata=metadata).select([])


def convert_column(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    if column.type == field.type and not _has_categories(field):
        return column
    try:
        chunks = column.chunks or [pa.nulls(0, column.type)]
        return pa.chunked_array(_convert_all(chunks, field), field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise InexactError(f"column {field.name!r} does not fit {fields.describe(field)} ({error})") from error


def _has_categories(field: pa.Field) -> bool:
    return any(
        fields.mark(part, "categories") or fields.POLARS_ENUM in (part.metadata or ())
        for part in (fields.walk(field) if field.type.num_fields else [field])
    )


def _convert_all(arrays: list[pa.Array], field: pa.Field) -> list[pa.Array]:
    if types.is_dictionary(field.type):
        return _encode(arrays, field)
    return [_convert(array, field) for array in arrays]


def _convert(array: pa.Array, field: pa.Field) -> pa.Array:
    have = array.type
    want = field.type
    if have == want and not _has_categories(field):
        return array
    if types.is_null(have) or types.is_null(want):
        return pa.nulls(len(array), want)
    if types.is_dictionary(have):
        return _convert(_convert(array.dictionary, field.with_type(without_views(want))).take(array.indices), field)
    if types.is_run_end_encoded(have):
        return _convert(_compute().run_end_decode(array), field)
    if types.is_run_end_encoded(want):
        values = _convert(array, field.with_type(want.value_type))
        return _compute().run_end_encode(values, run_end_type=want.run_end_type)
    if fields.extension_name(have) == "arrow.uuid" and fields.is_text(want):
        return _uuids_as_text(array.storage).cast(want)
    if fields.extension_name(want) == "arrow.uuid" and fields.is_text(have):
        return want.wrap_array(_uuids_from_text(array))
    if fields.extension_name(have):
        return _convert(array.storage, field)
    if fields.extension_name(want):
        return want.wrap_array(_convert(array, field.with_type(want.storage_type)))
    if types.is_interval(want) or (have in _INTERVALS and (types.is_duration(want) or want == INTERVAL_PARTS)):
        return _convert_interval(array, want)
    if fields.children(want):
        return _convert_nested(array, want)
    return array.cast(want)


def without_views(kind: pa.DataType) -> pa.DataType:
    """pyarrow has neither `take` nor `index_in` for its view types."""
    if types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if types.is_binary_view(kind) else kind


def _convert_nested(array: pa.Array, want: pa.DataType) -> pa.Array:
    mask = array.is_null() if array.null_count else None
    values = fields.child_arrays(array)
    if types.is_struct(want) and array.type.names != want.names:
        by_name = dict(zip(array.type.names, values, strict=True))
        values = [by_name.get(name, pa.nulls(len(array))) for name in want.names]
    values = [_convert_all([value], child)[0] for value, child in zip(values, fields.children(want), strict=True)]
    if types.is_struct(want):
        return pa.StructArray.from_arrays(values, fields=list(want), mask=mask)
    if types.is_fixed_size_list(want):
        lists = pa.LargeListArray.from_arrays(from_numpy(list_offsets(array), pa.int64()), values[0], mask=mask)
        return lists.cast(want)
    offsets = list_offsets(array)
    width = pa.int64() if types.is_large_list(want) or types.is_large_list_view(want) else pa.int32()
    starts = from_numpy(offsets, pa.int64()).cast(width)
    if types.is_list_view(want) or types.is_large_list_view(want):
        view = pa.ListViewArray if types.is_list_view(want) else pa.LargeListViewArray
        sizes = from_numpy(np.diff(offsets), pa.int64()).cast(width)
        return view.from_arrays(starts[:-1], sizes, values[0], type=want, mask=mask)
    if types.is_map(want):
        return pa.MapArray.from_arrays(starts, *values, type=want, mask=mask)
    lists = pa.LargeListArray if types.is_large_list(want) else pa.ListArray
    return lists.from_arrays(starts, values[0], type=want, mask=mask)


def list_offsets(array: pa.Array) -> np.ndarray:
    """Where each list or map starts in its `child_arrays`, and where the last one ends."""
    lengths = _compute().list_value_length(fields.entries(array) if types.is_map(array.type) else array)
    sizes = to_numpy(lengths, f"int{lengths.type.bit_width}")
    if array.null_count:
        sizes = sizes * _is_valid(array)
    return np.concatenate([[0], sizes.cumsum(dtype="int64")])


def _encode(arrays: list[pa.Array], field: pa.Field) -> list[pa.Array]:
    """Dictionary arrays over the field's recorded categories, or else over the values that they hold."""
    want = field.type
    known = fields.categories(field)
    plain = pa.field(field.name, without_views(want.value_type))
    if known is None:
        arrays = [a if types.is_dictionary(a.type) else _convert(a, plain).dictionary_encode() for a in arrays]
        pairs = [(array.indices, array.dictionary) for array in arrays]
    else:
        pairs = [(codes, known) for codes in _codes(arrays, _convert(known, plain), plain)]
    value_field = plain.with_type(want.value_type)
    return [
        pa.DictionaryArray.from_arrays(
            codes.cast(want.index_type), _convert(values, value_field), ordered=want.ordered, safe=False
        )
        for codes, values in pairs
    ]


def _codes(arrays: list[pa.Array], known: pa.Array, plain: pa.Field) -> list[pa.Array]:
    """The position in `known` of each value. One search serves all the arrays, because it hashes all of `known`."""
    if not types.is_dictionary(arrays[0].type):
        values = pa.chunked_array([_convert(array, plain) for array in arrays])
        return _compute().index_in(values, value_set=known, skip_nulls=True).chunks or [pa.nulls(0)]
    dictionaries = [_convert(array.dictionary, plain) for array in arrays]
    if all(dictionary.equals(known) for dictionary in dictionaries):
        return [array.indices for array in arrays]
    found = _compute().index_in(pa.chunked_array(dictionaries), value_set=known, skip_nulls=True).combine_chunks()
    starts = accumulate(map(len, dictionaries), initial=0)
    return [found.slice(start).take(array.indices) for start, array in zip(starts, arrays, strict=False)]


def _convert_interval(array: pa.Array, want: pa.DataType) -> pa.Array:
    """Between the stored parts, Arrow's interval, parquet's twelve bytes and a duration."""
    valid = _is_valid(array)
    if types.is_struct(array.type):
        months, days, micros = (to_numpy(part, f"int{part.type.bit_width}") * valid for part in array.flatten())
    elif types.is_interval(array.type):
        months, days, nanos = (to_numpy(array, _MONTH_DAY_NANO)[name] * valid for name in _MONTH_DAY_NANO.names or ())
        micros = nanos // 1000
        if (nanos % 1000).any():
            raise pa.ArrowInvalid("an interval has nanoseconds")
    else:
        months, days, millis = to_numpy(array, np.dtype(("<i4", 3))).T * valid
        micros = millis.view("uint32").astype("int64") * 1000
    if types.is_struct(want):
        parts = [from_numpy(part, child.type) for part, child in zip((months, days, micros), want, strict=True)]
        return pa.StructArray.from_arrays(parts, fields=list(want), mask=array.is_null())
    if types.is_duration(want):
        if months.any() or (np.abs(days * float(UNITS_A_DAY["us"]) + micros) >= 2.0**63).any():
            raise pa.ArrowInvalid("an interval has months, whose length varies")
        return from_numpy(days.astype("int64") * UNITS_A_DAY["us"] + micros, pa.duration("us"), array).cast(want)
    if (np.abs(micros) >= 2**63 // 1000).any():
        raise pa.ArrowInvalid("an interval has over 292 years of hours")
    return from_numpy(np.rec.fromarrays([months, days, micros * 1000], dtype=_MONTH_DAY_NANO), want, array)


def _uuids_as_text(array: pa.Array) -> pa.Array:
    digits = np.frombuffer(to_numpy(array, "V16").tobytes().hex().encode(), "uint8").reshape(-1, 32)
    texts = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
    return from_numpy(texts, pa.binary(36), array).cast(pa.large_binary())


def _uuids_from_text(array: pa.Array) -> pa.Array:
    present = array.drop_null().cast(pa.binary(36))
    values = np.zeros(len(array), "V16")
    digits = to_numpy(present, "V36").tobytes().replace(b"-", b"").decode()
    values[_is_valid(array)] = np.frombuffer(bytes.fromhex(digits), "V16")
    return from_numpy(values, pa.binary(16), array)


def to_numpy(array: pa.Array, dtype: Any) -> np.ndarray:
    """A view of a fixed-width array's values, whatever lies under its nulls. `Array.to_numpy` would import pandas."""
    data = array.buffers()[1] if len(array) else b""
    return np.frombuffer(data, dtype, len(array), array.offset * np.dtype(dtype).itemsize if len(array) else 0)


def _is_valid(array: pa.Array) -> np.ndarray:
    return to_numpy(array.is_valid().cast(pa.uint8()), "bool")


def from_numpy(values: np.ndarray, kind: pa.DataType, nulls_of: pa.Array | None = None) -> pa.Array:
    validity = None
    if nulls_of is not None and nulls_of.null_count:
        validity = pa.concat_arrays([nulls_of.is_valid()]).buffers()[1]  # a copy, so that it has no offset
    return pa.Array.from_buffers(
        kind, len(values), [validity, pa.py_buffer(np.ascontiguousarray(values).view("uint8"))]
    )


def _compute() -> Any:
    """Imported late, because a table of plain types has no need of it."""
    import pyarrow.compute

    return pyarrow.compute
