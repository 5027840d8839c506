"""How often to look, and for how long a file must stand still."""

from __future__ import annotations

import datetime as dt
import math

from airflow_provider_barca.errors import BarcaError

DEFAULT_SETTLE = 2.0


def seconds(option: str, value: dt.timedelta | float, *, may_be_zero: bool = False) -> float:
    number = value.total_seconds() if isinstance(value, dt.timedelta) else value
    is_number = isinstance(number, int | float) and not isinstance(number, bool)
    if not (is_number and 0 <= number < math.inf and (number or may_be_zero)):
        least = "0 or more" if may_be_zero else "more than 0"
        raise BarcaError(f"{option}={value!r} must be {least} seconds, as a number or a timedelta.")
    return float(number)
