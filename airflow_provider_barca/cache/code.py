"""The fingerprint of a function: a named part for it, and for each function, class, constant and library it reaches."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from airflow_provider_barca.cache import ambient, opaque
from airflow_provider_barca.cache.bytecode import read_code
from airflow_provider_barca.cache.libraries import Libraries
from airflow_provider_barca.cache.names import Names, Scope
from airflow_provider_barca.cache.parts import Parts
from airflow_provider_barca.cache.values import ValueEncoder

_HEAP_TYPE = 1 << 9
_IMMUTABLE_TYPE = 1 << 8
_CLASS_TRIVIA = re.compile(
    "__(doc|module|firstlineno|dict|weakref|classdictcell|annotat.*)__"
    "|__(slotnames|msgspec_cache|signature)__|_abc_impl"  # filled in on first use
    "|__pydantic_(core_schema|validator|serializer|parent_namespace)__"  # made from the rest, with addresses in them
)
_SQL_NAMES = {"sql", "query", "SQLContext", "duckdb_connection"}


class Fingerprint:
    """
    The fingerprint of a call: its function, and whatever is added. Every method may raise `FingerprintError`.

    Code and values are read as they stand in this process, so a constant counts by what it holds now, however it
    came by it. No project module and no library is imported.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        inner = inspect.unwrap(function)
        module = inner.__module__ if isinstance(inner, FunctionType) else ""
        self._parts = Parts(_checkout(module))
        self._libraries = Libraries(project=module.partition(".")[0])
        self._encode = ValueEncoder(self).encode
        self._names = Names(self._parts, self._libraries, self._encode)
        self._more_libraries = {"airflow_provider_barca"}
        self.add("the step", function)

    def add(self, label: str, value: object) -> None:
        self._parts.add(label, label, lambda label: self._encode(value, label))

    def add_import(self, label: str, module: str, name: str = "") -> None:
        """Count something that is known only by where it is imported from."""
        attributes = tuple(name.split(".")) if name else ()
        self._parts.add(label, (module, name, label), lambda _: self._names.by_name(module, attributes))

    def add_libraries(self, packages: Iterable[str]) -> None:
        self._more_libraries.update(packages)

    def mentions(self, name: str) -> bool:
        """Whether the code so far reads an attribute, a global or a library's object of that name."""
        self._describe()
        return name in self._names.mentioned or any(name in path.split(".") for path in self._names.library_paths)

    def parts(self) -> dict[str, str]:
        """A digest for each label."""
        self._describe()
        if self._may_run_sql():
            for label, held in ambient.duckdb_state().items():
                self.add(label, held)
            self._describe()
        versions = self._libraries.versions(self._names.library_paths | self._more_libraries)
        return {
            **self._parts.digests,
            **{f"the order of {name}": source.order_digest() for name, source in self._names.unimported.items()},
            **{f"library {name}": version for name, version in versions.items()},
            "the version of Python": "{}.{}".format(*sys.version_info),
        }

    def is_current(self) -> bool:
        """False if a file that was read has been edited since, so that the step may have imported other code."""
        return not any(source.is_edited() for source in self._names.unimported.values())

    def is_project(self, cls: type) -> bool:
        is_python = cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
        return is_python and not self._is_library_object(cls)

    def refer(self, value: Any, name: str | None = None) -> str:
        if isinstance(value, ModuleType):
            return self._names.module(value)
        if isinstance(value, CodeType):
            return read_code(value).digest
        module = getattr(value, "__module__", None) or type(value).__module__
        if type(value) is FunctionType:
            # A library's singledispatch function may have the project's implementations in its registry.
            if "registry" in vars(value) or not self._is_library_object(value):
                label = f"function {value.__globals__.get('__name__')}.{value.__code__.co_qualname}"
                return self._parts.add(label, id(value), lambda label: self._function(value, label))
        elif name is None and self.is_project(value):
            label = f"class {module}.{value.__qualname__}"
            return self._parts.add(label, id(value), lambda label: self._class(value, label))
        elif not self._libraries.is_library(module):
            raise opaque.compiled(f"{module}.{name or value.__qualname__}")
        return self._names.library(f"{module}.{name or value.__qualname__}")

    def _describe(self) -> None:
        while self._parts.describe_pending():
            self._add_variables_named_in_queries()
            self._add_table_extensions()

    def _is_library_object(self, value: type | FunctionType) -> bool:
        """`functools.wraps` and class factories pass on a module's name, so the module must really hold it."""
        module = str(value.__module__)
        if not self._libraries.is_library(module):
            return False
        held: object = sys.modules.get(module)
        for name in value.__qualname__.split("."):
            held = getattr(held, name, None)
        home = value.__globals__.get("__name__") if type(value) is FunctionType else module
        return held is value and self._libraries.is_library(str(home))

    def _function(self, function: FunctionType, label: str) -> str:
        scope = function.__globals__
        attributes = vars(function)
        module = str(scope.get("__name__"))
        if module == "functools" and "registry" in attributes:  # singledispatch, whose closure is mostly a cache
            return self._encode(attributes["registry"], label)
        reading = read_code(function.__code__)
        if self._libraries.is_library(module):
            code = self._names.library(f"{module}.{function.__code__.co_name}") + reading.digest
        else:
            code = self._names.code(reading, scope) + self._quoted_names(function.__annotations__, scope)
        captured = [
            self._names.variable(f"variable {name} of {label}", id(cell), _contents(cell), chain)
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            for chain in reading.reads_of(name)
        ]
        rest = function.__defaults__, function.__kwdefaults__, function.__annotations__, attributes
        return f"{function.__name__!r}{code}{captured}{[part and self._encode(part, label) for part in rest]}"

    def _class(self, cls: type, label: str) -> str:
        """All of a class counts: a library may call any method, by a name that the project never spells."""
        # A metaclass written in C, such as msgspec's, keeps defaults and options outside the class's own dict.
        hidden = {} if type(cls) is type else vars(type(cls))
        members = {name: getattr(cls, name) for name in _without_trivia(hidden) if _is_c_attribute(hidden[name])}
        members |= {name: vars(cls)[name] for name in _without_trivia(vars(cls))}
        annotations = inspect.get_annotations(cls)
        quoted = self._quoted_names(annotations, getattr(sys.modules.get(cls.__module__), "__dict__", {}))
        return self._encode((type(cls), cls.__bases__, members, annotations), label) + quoted

    def _quoted_names(self, annotations: Mapping[str, object], scope: dict[str, Any]) -> str:
        """A string annotation picks a reader, or tells a validator which class to build, just as a real one does."""
        if not annotations:
            return ""
        chains = sorted({tuple(path.split(".")) for path in re.findall(r"[\w.]+", quoted_text(annotations.values()))})
        self._names.mentioned.update(chain[-1] for chain in chains)
        return repr([self._names.lookup(scope, chain) for chain in chains if chain[0] in scope])

    def _add_variables_named_in_queries(self) -> None:
        """SQL reads a module's tables by their variables' names, and pandas' `query` and `eval` read `@name`."""
        names = self._names
        words = set()
        if names.mentioned & {"query", "eval"}:
            reads_bare_names = any(re.fullmatch(r"pandas\b.*\.eval", path) for path in names.library_paths)
            pattern = r"\w+" if reads_bare_names else r"@(\w+)"
            words = set(re.findall(pattern, " ".join(names.texts + self._parts.texts)))
        runs_sql = self._may_run_sql()
        for scope in list(names.scopes.values()):
            if isinstance(scope, dict):
                module = scope.get("__name__")
                found = [name for name in scope if name in words or (runs_sql and ambient.is_scannable(scope[name]))]
            else:  # Not imported yet. A table that it builds by a call counts already, which leaves those it imports.
                module = scope.name
                found = [name for name in scope.definitions if name in words or (runs_sql and scope.is_import(name))]
            for name in found:
                self._add_variable(f"variable {module}.{name}", scope, name)

    def _add_variable(self, label: str, scope: Scope, name: str) -> None:
        self._parts.add(label, label, lambda _: self._names.lookup(scope, (name,)))

    def _add_table_extensions(self) -> None:
        for name, extension in ambient.table_extensions(self._names.mentioned):
            if not self._libraries.is_library(extension.__module__):
                self.add(f"the extension {name}", extension)

    def _may_run_sql(self) -> bool:
        paths = self._names.library_paths
        return bool(self._names.mentioned & _SQL_NAMES) or any("duckdb" in path or ".sql" in path for path in paths)


def quoted_text(annotations: Iterable[object]) -> str:
    """The annotations that are strings or hold some, as `list["Order"]` does."""
    return " ".join(text for text in map(repr, annotations) if "'" in text and not text.startswith("<"))


def _without_trivia(members: Iterable[str]) -> list[str]:
    return [name for name in members if not _CLASS_TRIVIA.fullmatch(name)]


def _is_c_attribute(member: object) -> bool:
    return inspect.isgetsetdescriptor(member) or inspect.ismemberdescriptor(member)


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return NameError


def _checkout(module: str) -> Path:
    """The folder on Python's path that holds the module. Airflow puts a Dag's bundle there."""
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "/nowhere/file")
    return next((folder for folder in file.parents[:-1] if str(folder) in sys.path), file.parent)
