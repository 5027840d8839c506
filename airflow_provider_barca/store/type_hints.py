"""`TypeHint`: what an annotation asks for."""

from __future__ import annotations

import types
import typing
from collections import abc
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from airflow_provider_barca.formats import TableType, reader_for

_SEQUENCES = (list, tuple, abc.Sequence, abc.MutableSequence, abc.Iterable, abc.Collection)
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)


@dataclass(frozen=True)
class Unresolved:
    """An annotation that could not be evaluated. That matters only if a table has to be read by it."""

    text: str
    reason: str

    def __repr__(self) -> str:
        return f"{self.text!r} (which cannot be resolved: {self.reason})"


class TypeHint:
    """Aliases, `Annotated` and unions are undone. `table_types` are the table types among what is left."""

    def __init__(self, annotation: Any = None) -> None:
        self.annotation = annotation
        options = _options(annotation)
        self.allows_none = type(None) in options
        self._options = [option for option in options if option is not type(None)]
        self.table_types: list[TableType] = [reader for option in self._options if (reader := _table_type(option))]

    @property
    def is_open(self) -> bool:
        """Whether anything will do."""
        return all(option in (None, Any, object) or isinstance(option, TypeVar) for option in self._options)

    def is_for(self, kind: type) -> bool:
        return any(option is kind for option in self._options)

    @property
    def is_for_many(self) -> bool:
        return self._container(_SEQUENCES) is not None

    def of_item(self, position: int) -> TypeHint:
        container = self._container(_SEQUENCES)
        items = get_args(container)
        if get_origin(container) is tuple and ... not in items:
            items = items[position:]
        return TypeHint(items[0] if items else None)

    def of_value(self, key: Any) -> TypeHint:
        if typed := next(filter(typing.is_typeddict, self._options), None):
            return TypeHint(typing.get_type_hints(typed).get(key))
        return TypeHint(next(reversed(get_args(self._container(_MAPPINGS))), None))

    def _container(self, kinds: tuple[Any, ...]) -> Any:
        return next((option for option in self._options if (get_origin(option) or option) in kinds), None)

    def __str__(self) -> str:
        return self.annotation.__name__ if type(self.annotation) is type else repr(self.annotation)


def _options(annotation: Any) -> list[Any]:
    if type(annotation).__name__ == "TypeAliasType":
        return _options(annotation.__value__)
    origin = get_origin(annotation)
    if origin is Annotated:
        return _options(get_args(annotation)[0])
    if origin in (Union, types.UnionType):
        return [option for member in get_args(annotation) for option in _options(member)]
    return [annotation]


def _table_type(option: Any) -> TableType | None:
    kind = get_origin(option) or option  # Such as pandera's DataFrame[Schema].
    return reader_for(kind) if isinstance(kind, type) else None
