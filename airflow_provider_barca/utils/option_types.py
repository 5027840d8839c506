"""Refusing an option of the wrong type where it is given, and by its name."""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Mapping
from typing import Any

from airflow_provider_barca.errors import BarcaError

A_PARTITION = "a dict such as {'ds': '2024-01-31'}"


def check_type(kind: Any, takes: str, /, **options: object) -> None:
    """`takes` is `kind` in words. The message leaves the value out, because it may be a secret."""
    for option, value in options.items():
        if not isinstance(value, kind):
            raise BarcaError(f"{option}= takes {takes}, not a value of type {type(value).__name__}.")


def names_in(option: str, value: Any) -> tuple[str, ...]:
    """One name, or several in order. A set would have another order in each process."""
    names = (value,) if isinstance(value, str) else value
    is_listed = isinstance(names, Collection) and not isinstance(names, set | frozenset | Mapping | bytes)
    if not (is_listed and all(isinstance(name, str) for name in names)):
        raise BarcaError(f"{option}= takes a name, or a list or tuple of names, not {shown(value)}.")
    return tuple(names)


def shown(value: Any) -> str:
    """For a message, however long or deep the value is."""
    try:
        return repr(value) if isinstance(value, str) and len(value) <= 100 else reprlib.repr(value)
    except ValueError:  # Python refuses to print an integer of thousands of digits.
        return f"(a huge {type(value).__name__})"
