"""A table's first rows, and what each column looks like in a sample of them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from airflow_provider_barca import settings
from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.formats.arrow import fields
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.preview import cell_text, first_rows
from airflow_provider_barca.store.records import encode_record

SAMPLE_ROWS = 10_000
SHOWN_ROWS = 10
SHOWN_COLUMNS = 100
_BINS = 24
_TOP_VALUES = 3
_CELL_WIDTH = 80


@dataclass
class Column:
    name: str
    type: str
    cells: list[str | None]
    is_number: bool
    null_share: float
    bins: list[int] = field(default_factory=list)
    ends: tuple[str, str] | None = None
    """The least and the greatest of the values in `bins`."""
    top: list[tuple[str, float]] = field(default_factory=list)
    """The commonest values, with their shares of the rows."""
    distinct: int | None = None


@dataclass
class Profile:
    columns: list[Column]
    sampled_rows: int

    @property
    def shown_rows(self) -> int:
        return min(self.sampled_rows, SHOWN_ROWS)


def remembered_profile(artifact: Artifact) -> Profile:
    """Profile an artifact of the configured store, once. The caller checks that it is still there."""
    return _profile_of(settings.store_url(), encode_record(artifact.reference()))


@lru_cache(maxsize=64)
def _profile_of(store_url: str, record: bytes) -> Profile:
    return profile(Artifact.parse(record, open_store(store_url)))


def profile(artifact: Artifact) -> Profile:
    sample = first_rows(artifact, SAMPLE_ROWS, SHOWN_COLUMNS)
    kinds = dict(artifact.schema or ())
    named = zip(sample.column_names, sample.columns, strict=True)
    return Profile([_column(name, kinds.get(name, str(values.type)), values) for name, values in named], len(sample))


def _column(name: str, kind: str, values: pa.ChunkedArray) -> Column:
    cells = [cell_text(cell, _CELL_WIDTH) if cell.is_valid else None for cell in values[:SHOWN_ROWS]]
    is_number = types.is_integer(values.type) or types.is_floating(values.type) or types.is_decimal(values.type)
    column = Column(name, kind, cells, is_number, values.null_count / max(len(values), 1))
    if types.is_string_view(values.type):
        values = values.cast(pa.large_string())
    try:
        if is_number or (types.is_temporal(values.type) and not types.is_interval(values.type)):
            _add_histogram(column, values.drop_null())
        elif fields.is_text(values.type) or types.is_boolean(values.type) or types.is_dictionary(values.type):
            _add_top_values(column, values)
    except pa.ArrowNotImplementedError:
        pass  # Arrow computes nothing for a few rare types. They go without a plot, as nested ones do.
    return column


def _add_histogram(column: Column, values: pa.ChunkedArray) -> None:
    counted = values if column.is_number else values.cast(pa.int32() if values.type.bit_width == 32 else pa.int64())
    numbers = counted.cast(pa.float64(), safe=False).to_numpy()
    finite = np.flatnonzero(np.isfinite(numbers))
    if len(finite):
        numbers = numbers[finite] / 2  # Halved, so that the range between any two floats is finite too.
        least = numbers.min()
        span = np.ptp(numbers)
        count = (
            min(_BINS, int(span * 2) + 1) if types.is_integer(values.type) or types.is_date32(values.type) else _BINS
        )
        places = np.minimum((numbers - least) / (span or 1) * count, count - 1).astype(int)
        column.bins = np.bincount(places).tolist()
        first, last = (values[int(finite[position])] for position in (numbers.argmin(), numbers.argmax()))
        column.ends = _end_text(first), _end_text(last)


def _end_text(value: pa.Scalar) -> str:
    if types.is_floating(value.type):
        return f"{value.as_py():.6g}"
    return cell_text(value, 40)[:16] if types.is_timestamp(value.type) else cell_text(value)


def _add_top_values(column: Column, values: pa.ChunkedArray) -> None:
    counts = pc.value_counts(values.drop_null())
    column.distinct = len(counts)
    for position in np.argsort(-counts.field("counts").to_numpy(), kind="stable")[:_TOP_VALUES].tolist():
        share = counts.field("counts")[position].as_py() / len(values)
        column.top.append((cell_text(counts.field("values")[position], 40), share))
