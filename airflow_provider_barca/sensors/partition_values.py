"""A sensor's `partition=` argument, once rendered: for each dimension, a value or a list of them."""

from __future__ import annotations

import datetime as dt
import enum
import math
from collections.abc import Mapping
from typing import Any

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.utils.option_types import shown

MAX_PARTITIONS = 10_000


def partition_values(partition: Any, time_separator: str = " ") -> list[tuple[str, list[Any]]]:
    """List each dimension with its awaited values, as pairs, because a dict loses its order in the database."""
    if not isinstance(partition, Mapping) or not all(isinstance(name, str) and name for name in partition):
        raise BarcaError(f"partition={shown(partition)} must map names to values, as in {{'ds': '{{{{ ds }}}}'}}.")
    many = (list, tuple, set, frozenset, range)
    pairs = [(name, values if isinstance(values, many) else [values]) for name, values in partition.items()]
    # A range may be too long for `len`.
    count = math.prod(len(each[: MAX_PARTITIONS + 1] if isinstance(each, range) else each) for _, each in pairs)
    if not 0 < count <= MAX_PARTITIONS:
        raise BarcaError(
            f"partition= names {'too many' if count else 'no'} partitions of {', '.join(partition)}, "
            f"and a sensor waits for 1 to {MAX_PARTITIONS:,}. Check its lists of values."
        )
    return [(name, list(dict.fromkeys(_plain(value, time_separator) for value in values))) for name, values in pairs]


def describe_partition(pairs: list[tuple[str, list[Any]]]) -> str:
    return ", ".join(
        f"{name}={values[0]}" if len(values) == 1 else f"{len(values):,} values of {name}" for name, values in pairs
    )


def _plain(value: Any, time_separator: str) -> Any:
    value = value.value if isinstance(value, enum.Enum) else value
    if isinstance(value, dt.datetime):
        return value.isoformat(time_separator)  # SQL and Hive have a space there, and a Dataset's partition a "T".
    return value if value is None or isinstance(value, (str, int, float)) else str(value)
