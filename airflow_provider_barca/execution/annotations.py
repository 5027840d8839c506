"""A parameter's annotation as an object, however and wherever its names were imported."""

from __future__ import annotations

import ast
import builtins
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from airflow_provider_barca.store.type_hints import Unresolved


class Annotations:
    """
    Resolves one parameter at a time, so that an annotation which is never needed cannot fail or import anything.

    :param scope: the local names where the function was decorated, which Python does not keep for annotations.
    """

    def __init__(self, function: Callable[..., Any], scope: Mapping[str, Any]) -> None:
        self._parameters = inspect.signature(function).parameters
        self._function = inspect.unwrap(getattr(function, "func", function))
        self._globals = getattr(self._function, "__globals__", {})
        self._scope = scope

    def of(self, parameter: str) -> Any:
        written = self._parameters[parameter].annotation
        if written is inspect.Parameter.empty:
            return None
        names = dict(self._scope)
        while True:
            try:
                holder: Any = SimpleNamespace(__annotations__={parameter: written})
                return typing.get_type_hints(holder, self._globals, names)[parameter]
            except NameError as error:
                if not error.name or error.name in names or not self._import(error.name, names):
                    return Unresolved(str(written), str(error))
            except Exception as error:
                return Unresolved(str(written), str(error))

    def _import(self, name: str, names: dict[str, Any]) -> bool:
        """Run the file's own import of `name`, which may stand under `if TYPE_CHECKING` or in another function."""
        for statement in self.imports_of(name):
            module = ast.fix_missing_locations(ast.Module([statement], type_ignores=[]))
            context = {"__builtins__": builtins, "__package__": self._globals.get("__package__")}
            try:
                exec(compile(module, "<annotation>", "exec"), context, names)
            except ImportError:
                continue
            return True
        return False

    def imports_of(self, name: str) -> Iterator[ast.stmt]:
        for node in self._import_statements:
            for alias in node.names:
                if (alias.asname or alias.name.partition(".")[0]) == name:
                    is_from = isinstance(node, ast.ImportFrom)
                    yield ast.ImportFrom(node.module, [alias], node.level) if is_from else ast.Import([alias])  # type: ignore[union-attr]

    @cached_property
    def _import_statements(self) -> list[ast.Import | ast.ImportFrom]:
        """Those that the function could see, nearest first."""
        try:
            lines, _ = inspect.findsource(self._function)
        except (OSError, TypeError):
            return []
        line = self._function.__code__.co_firstlineno

        def visible(node: ast.AST) -> Iterator[ast.Import | ast.ImportFrom]:
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.Import | ast.ImportFrom):
                    yield child
                elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef) or _spans(child, line):
                    yield from visible(child)

        return list(visible(ast.parse("".join(lines))))[::-1]


def _spans(function: ast.FunctionDef | ast.AsyncFunctionDef, line: int) -> bool:
    first = min(node.lineno for node in [function, *function.decorator_list])
    return first <= line <= (function.end_lineno or function.lineno)
