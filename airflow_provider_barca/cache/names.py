"""What a name in the project's code stands for, followed through modules and imports."""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Callable
from importlib.util import resolve_name
from types import FunctionType, ModuleType
from typing import Any

from airflow_provider_barca.cache import opaque
from airflow_provider_barca.cache.bytecode import Chain, Import, Reading
from airflow_provider_barca.cache.libraries import Libraries
from airflow_provider_barca.cache.parts import Parts
from airflow_provider_barca.cache.unimported import UnimportedModule, find_module, was_read

Scope = dict[str, Any] | UnimportedModule
"""The globals of a project module."""


class Names:
    """Each method gives text that stands for what it found, and adds the parts that this text refers to."""

    def __init__(self, parts: Parts, libraries: Libraries, encode: Callable[[object, str], str]) -> None:
        self._parts = parts
        self._libraries = libraries
        self._encode = encode
        self.library_paths: set[str] = set()
        self.mentioned: set[str] = set()
        """The globals and attributes that the code reads."""

        self.texts: list[str] = []
        """The strings in the code, which may be queries."""

        self.scopes: dict[int, Scope] = {}
        """The globals of each module whose code was reached, by their `id`."""

        self.unimported: dict[str, UnimportedModule] = {}

    def code(self, reading: Reading, scope: Scope) -> str:
        opaque.check_attributes(reading.names)
        self.mentioned |= reading.names
        self.texts += reading.texts
        self.scopes[id(scope)] = scope
        found = [self.lookup(scope, chain) for chain in sorted(reading.globals)]
        for statement in reading.imports:
            found += [self.imported(statement, scope, chain) for chain in reading.reads_of(statement.variable)]
        return f"{reading.digest}{found}"

    def lookup(self, scope: Scope, chain: Chain) -> str:
        name = chain[0]
        if isinstance(scope, UnimportedModule):
            if name in scope.definitions:
                return self._definition(scope, chain)
        elif name in scope:
            return self.variable(f"constant {scope.get('__name__')}.{name}", (id(scope), name), scope[name], chain[1:])
        return self.library(f"builtins.{name}") if hasattr(builtins, name) else "unbound"

    def variable(self, label: str, identity: object, value: object, attributes: Chain = ()) -> str:
        if type(value) is ModuleType:
            return self.module(value, attributes)
        if type(value) is FunctionType or issubclass(type(value), type):
            return self._encode(value, label)
        return self._parts.add(label, identity, lambda label: self._encode(value, label))

    def library(self, path: str) -> str:
        if path not in self.library_paths:
            opaque.check_library_use(path)
            self.library_paths.add(path)
        return f"library {path}"

    def module(self, module: ModuleType, attributes: Chain = ()) -> str:
        """A module that is passed around, or given to `getattr`, counts as a whole."""
        name = module.__name__
        scope = vars(module)
        if self._libraries.is_library(name):
            patch = scope.get(attributes[0]) if attributes else None
            if type(patch) is FunctionType and not self._libraries.is_library(str(patch.__globals__.get("__name__"))):
                return self._encode(patch, name)
            return self.library(".".join((name, *attributes)))
        if attributes and attributes[0] in scope:
            return self.lookup(scope, attributes)
        if attributes and "__getattr__" not in scope and find_module(f"{name}.{attributes[0]}"):
            return self.by_name(f"{name}.{attributes[0]}", attributes[1:])
        if not str(scope.get("__file__") or ".py").endswith((".py", ".pyc")):
            raise opaque.compiled(name)
        members = sorted(
            member for member in scope if not member.startswith("__") or member in ("__getattr__", "__all__")
        )
        return self._parts.add(
            f"module {name}", id(module), lambda _: repr({member: self.lookup(scope, (member,)) for member in members})
        )

    def imported(self, statement: Import, scope: Scope, attributes: Chain) -> str:
        loads, module = (resolve_name(name, _package(scope)) for name in (statement.loads, statement.module))
        self._load(loads)
        return self.by_name(module, statement.attributes + attributes)

    def by_name(self, name: str, attributes: Chain) -> str:
        """What is found in a module that may not have been imported yet."""
        if self._libraries.is_library(name):
            return self.library(".".join((name, *attributes)))
        if (source := self._load(name)) is None:
            if name not in sys.modules:
                return f"missing {name}"
            member = vars(sys.modules[name]).get(attributes[0]) if attributes else None
            if type(member) is ModuleType and member.__name__ == f"{name}.{attributes[0]}":
                return self.by_name(member.__name__, attributes[1:])
            return self.module(sys.modules[name], attributes)
        if not attributes or attributes[0].startswith("__"):
            return repr([self._definition(source, (member,)) for member in source.definitions])
        submodule = f"{name}.{attributes[0]}"
        return self.lookup(source, attributes) + (
            self.by_name(submodule, attributes[1:]) if find_module(submodule) else ""
        )

    def _load(self, name: str) -> UnimportedModule | None:
        """Count what importing `name` would run. None for a library, and for a module that is imported or missing."""
        if self._libraries.is_library(name):
            self.library(name)
            return None
        if name not in self.unimported:
            if parent := name.rpartition(".")[0]:
                self._load(parent)
            spec = find_module(name)
            if spec is None or (name in sys.modules and not was_read(spec)):
                return None
            source = self.unimported[name] = UnimportedModule(spec)
            self._parts.add(f"the top level of {name}", id(source), lambda _: self._top_level(source))
        return self.unimported[name]

    def _top_level(self, source: UnimportedModule) -> str:
        for definitions in source.definitions.values():
            for definition in definitions:
                if isinstance(definition, Import):
                    loads = resolve_name(definition.loads, source.package)
                    if self._load(loads) and definition.attributes:  # `from package import module`
                        self._load(f"{loads}.{definition.attributes[0]}")
        return repr([self.code(source.read(effect), source) for effect in source.effects])

    def _definition(self, source: UnimportedModule, chain: Chain) -> str:
        definitions = source.definitions[chain[0]]
        source.reached.add(chain[0])
        is_import = any(isinstance(definition, Import) for definition in definitions)
        kind = "import" if is_import else "function" if isinstance(definitions[-1], ast.FunctionDef) else "constant"
        chain = chain if is_import else chain[:1]

        def describe(definition: ast.stmt | Import) -> str:
            if isinstance(definition, Import):
                return self.imported(definition, source, chain[1:])
            return self.code(source.read(definition), source)

        label = f"{kind} {source.name}.{'.'.join(chain)}"
        return self._parts.add(label, (id(source), chain), lambda _: repr(list(map(describe, definitions))))


def _package(scope: Scope) -> str | None:
    return scope.package if isinstance(scope, UnimportedModule) else scope.get("__package__")
