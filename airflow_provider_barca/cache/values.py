"""The fingerprint of a value: equal only for values that no step can tell apart, and the same in every process."""

from __future__ import annotations

import copyreg
import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, Protocol

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.detect import type_name
from airflow_provider_barca.formats.file import File

_SCALARS = {type(None), bool, int, float, complex, str, type(...), type(NotImplemented)}
_EMBEDDED_PICKLE = re.compile(rb"\x80[\x04\x05]\xcc?\x95")


class FingerprintError(BarcaError):
    """Something that may decide a step's result cannot be put into its key, so the step has to run."""


def digest(data: str | bytes) -> str:
    return hashlib.sha256(data.encode(errors="surrogatepass") if isinstance(data, str) else data).hexdigest()[:32]


class Code(Protocol):
    """What the encoder asks about the code that it meets in values."""

    def refer(self, value: Any, name: str | None = None) -> str:
        """Text that stands for a function, a class, a module, or the object that its module calls `name`."""

    def is_project(self, cls: type) -> bool: ...


class ValueEncoder:
    """
    Writes a value as text that no other value has.

    An object is taken apart as pickle would, but pickle's own bytes will not do: they change with the order of a set
    and with which equal strings are one object, and they name a function without saying what it does.
    """

    def __init__(self, code: Code) -> None:
        self._code = code
        self._seen: dict[int, tuple[str, object]] = {}  # holding the object keeps its id from being reused
        self._label = ""
        self._count = 0

    def encode(self, value: object, label: str = "") -> str:
        """An object that is met again, under this label or another, is written as where it was first met."""
        if label != self._label:
            self._label = label
            self._count = 0
        return self._encode(value)

    def _encode(self, value: Any) -> str:
        cls = type(value)
        if cls in _SCALARS:
            return hex(value) if cls is int else repr(value)
        if cls is bytes:
            return f"bytes({digest(value)})"
        if cls is tuple:
            return f"({self._join(value)})"
        if cls is frozenset:
            return f"frozenset({self._join_unordered(value)})"
        if issubclass(cls, (FunctionType, type, ModuleType, CodeType)):
            return self._code.refer(value)
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._count += 1
        self._seen[id(value)] = (f"same({self._label!r}, {self._count})", value)
        if cls is list:
            return f"[{self._join(value)}]"
        if cls is dict:
            return f"{{{self._join(value)}:{self._join(value.values())}}}"
        if cls is set:
            return f"set({self._join_unordered(value)})"
        return self._encode_object(value)

    def _join(self, items: Any) -> str:
        return ",".join([self._encode(item) for item in items])

    def _join_unordered(self, items: Any) -> str:
        texts = []
        known = len(self._seen)
        count = self._count
        for item in items:
            texts.append(self._encode(item))
            self._count = count  # no member may be written in terms of one that happened to come before it
            while len(self._seen) > known:
                self._seen.popitem()
        return ",".join(sorted(texts))

    def _encode_object(self, value: Any) -> str:
        cls = type(value)
        state = _state(value)
        if isinstance(state, str):
            return self._code.refer(value, state)
        # A project's class may leave out of its pickle the very attribute that its methods read.
        attributes = object.__getstate__(value) if self._code.is_project(cls) else None
        return f"object({self._join((cls, state, attributes))})"


def _state(value: Any) -> tuple[Any, ...] | str:
    """What an object is made of, or the name by which its module knows it."""
    cls = type(value)
    for base in cls.__mro__:
        if take_apart := _STATES.get(f"{str(base.__module__).partition('.')[0].lstrip('_')}.{base.__name__}"):
            return (take_apart(value),)
    if str(cls.__module__).startswith("airflow."):
        raise FingerprintError(f"Airflow's {cls.__name__} stands for more than it holds. Pass the value that is needed")
    if isinstance(value, set | frozenset):
        return (frozenset(value),)
    try:
        reduce = copyreg.dispatch_table.get(cls)
        state = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception as error:  # `__reduce__` may raise anything
        raise FingerprintError(f"a {type_name(value)} is not plain data") from error
    if isinstance(state, str):
        return state
    return (*state[:3], *(list(part) if isinstance(part, Iterator) else part for part in state[3:]))


def _file_content(file: File) -> tuple[str, str]:
    with file.open() as stream:
        return file.name, hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[arg-type]


def _polars_plan(plan: Any) -> bytes:
    state = plan.__getstate__()
    if _EMBEDDED_PICKLE.search(state):
        raise FingerprintError("a polars expression hides the Python function that it calls. Build it inside the step")
    return state


def _default_connection(connection: Any) -> None:
    if connection is not sys.modules["duckdb"].default_connection():
        raise FingerprintError(
            "a DuckDB connection is not plain data. Use `duckdb_connection()`, or open it in the step"
        )


def _attributes(*names: str) -> Callable[[Any], object]:
    return lambda value: [getattr(value, name) for name in names]


_STATES: dict[str, Callable[[Any], object]] = {
    # These hold nothing that decides a result, or are the outside world itself.
    **dict.fromkeys(["logging.Logger", "structlog.BoundLoggerLazyProxy", "os._Environ"], _attributes()),
    **dict.fromkeys(["thread.lock", "thread.RLock"], _attributes()),
    "duckdb.DuckDBPyConnection": _default_connection,
    # Pickle refuses these, or gives only their name.
    **dict.fromkeys(["builtins.staticmethod", "builtins.classmethod"], _attributes("__func__")),
    **dict.fromkeys(["builtins.dict_keys", "builtins.dict_values", "builtins.dict_items"], list),
    "builtins.mappingproxy": dict,
    "thread._local": vars,
    "builtins.method": _attributes("__func__", "__self__"),
    "builtins.property": _attributes("fget", "fset", "fdel"),
    "functools.cached_property": _attributes("func"),
    "functools.singledispatchmethod": _attributes("dispatcher"),
    "functools._lru_cache_wrapper": lambda wrapper: (wrapper.__wrapped__, wrapper.cache_parameters()),
    "typing.ForwardRef": _attributes("__forward_arg__"),
    "typing.NewType": _attributes("__name__", "__supertype__"),
    "typing.TypeAliasType": _attributes("__name__", "__value__"),
    "typing.TypeVar": _attributes("__name__", "__bound__", "__constraints__"),
    "typing.ParamSpec": _attributes("__name__"),
    "msgspec.StructConfig": lambda config: [getattr(config, name) for name in dir(config) if name[0] != "_"],
    "airflow._TaskDecorator": _attributes("function"),
    # The pickles of these hold what does not count, or lack what does.
    "pathlib.PurePath": str,
    "polars.Expr": _polars_plan,
    "polars.LazyFrame": _polars_plan,
    "pydantic.Decorator": _attributes("cls_var_name", "func", "info"),
    "airflow_provider_barca.File": _file_content,
}
