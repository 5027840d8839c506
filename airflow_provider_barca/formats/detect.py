"""Which library a value or an annotation belongs to, found without importing any of them."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from typing import Any, TypeGuard

from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.model import TableType

_COLUMNS = ("pandas.Series", "polars.Series", "pyarrow.ChunkedArray")


def is_instance(value: object, class_path: str) -> bool:
    """Tell whether `value` is of a class such as "numpy.ndarray", without importing its module."""
    module, _, name = class_path.rpartition(".")
    cls = getattr(sys.modules.get(module), name, None)
    return cls is not None and isinstance(value, cls)


def reader_for(cls: object) -> TableType | None:
    """The reader that an annotation asks for, or None if it is not a table class."""
    if not isinstance(cls, type):
        return None
    for reader in TableType:
        library, name = reader.value.split(".")
        # A class of a library that nobody has imported cannot be in anyone's hands.
        table_class = getattr(sys.modules.get(library), name, None)
        if table_class is not None and table_class in cls.__mro__:
            return reader
    return None


def table_type(value: object) -> TableType | None:
    """Which of the five table types `value` is, if any."""
    return reader_for(type(value))


def refuse_subclass(table: object, kind: TableType) -> None:
    if not kind.is_lazy and type(table).__module__.split(".")[0] != kind.value.split(".")[0]:
        raise InexactError(f"{type_name(table)} is a subclass of {kind.value}")


def is_stream(value: object) -> TypeGuard[Iterator[Any]]:
    """Whether `value` is taken to yield tables. An open file is an iterator too, but of lines."""
    return isinstance(value, Iterator) and not isinstance(value, io.IOBase)


def is_arrow_stream(value: object) -> bool:
    """Tell whether `value` is another library's table. A column has the method too, and one of structs would pass."""
    if not hasattr(type(value), "__arrow_c_stream__") or table_type(value):
        return False
    return not any(is_instance(value, column) for column in _COLUMNS)


def type_name(value: object) -> str:
    cls = type(value)
    return cls.__qualname__ if cls.__module__ == "builtins" else f"{cls.__module__.split('.')[0]}.{cls.__qualname__}"
