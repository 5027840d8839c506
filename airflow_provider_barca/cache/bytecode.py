"""
What a code object does, and which names it reads.

Bytecode is what runs, even when its file has been edited since, and lambdas and generated methods have it too.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR, CO_NEWLOCALS, CO_VARARGS, CO_VARKEYWORDS
from types import CodeType

from msgspec import Struct, field

from airflow_provider_barca.cache.instructions import NEWEST_PYTHON, Instructions, decode
from airflow_provider_barca.cache.values import FingerprintError, digest

Chain = tuple[str, ...]
"""A name and the attributes that are read from it: `helpers.tax.rate` is ("helpers", "tax", "rate")."""

_READS_GLOBAL = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_READS_CELL = {"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_READS_ATTRIBUTE = {"LOAD_ATTR", "LOAD_METHOD"}
_NESTED = {tuple, frozenset, CodeType}
_SIGNATURE_FLAGS = CO_VARARGS | CO_VARKEYWORDS | CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR


class Import(Struct):
    """One name that an import statement binds."""

    loads: str
    """The module as it is written: "..a.b" in `from ..a.b import c`."""

    module: str
    """Where the bound value starts from. It differs from `loads` only in `import a.b`, which binds `a`."""

    attributes: Chain
    variable: str | None
    """None when other code can read the name too."""


class Reading(Struct):
    """What was found in a code object, and in those nested in it."""

    digest: str = ""
    globals: set[Chain] = field(default_factory=set)
    variables: set[Chain] = field(default_factory=set)
    """Reads of the variables that a closure or an import may have filled."""

    imports: list[Import] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    """Every global and attribute name."""

    texts: list[str] = field(default_factory=list)
    """Text in which every string of the code appears, except its docstring."""

    def reads_of(self, variable: str | None) -> list[Chain]:
        """The attributes read from a variable. If no read is seen, as when SQL names it, all of it counts."""
        return sorted(chain[1:] for chain in self.variables if chain[0] == variable) or [()]


def read_code(code: CodeType) -> Reading:
    if sys.version_info[:2] > NEWEST_PYTHON:
        raise FingerprintError("this release of barca cannot read the bytecode of so new a Python")
    reading = Reading()
    reading.digest = _read(code, reading)
    return reading


def _read(code: CodeType, reading: Reading) -> str:
    instructions = decode(
        code, [_constant(each, reading) if type(each) in _NESTED else each for each in code.co_consts]
    )
    operations, operands, handlers = instructions
    is_function = code.co_flags & CO_NEWLOCALS
    reading.names.update(code.co_names if is_function else set(code.co_names) - {"__doc__"})
    present = set(operations)
    reading.globals.update(_chains(instructions, present & _READS_GLOBAL))
    reading.variables.update(_chains(instructions, present & _READS_CELL))
    if "IMPORT_NAME" in present:
        reading.variables.update(_chains(instructions, {"LOAD_FAST"}))
        for start in _find_all(operations, "IMPORT_NAME"):
            reading.imports += _imports(instructions, start, code)
    signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & _SIGNATURE_FLAGS
    reading.texts.append(repr((code.co_name, signature, code.co_varnames, operands, handlers)))
    return digest(" ".join(operations) + reading.texts[-1])


def _constant(value: object, reading: Reading) -> object:
    """What stands for a constant. No constant is a list, so the lists here cannot be taken for one."""
    if type(value) is tuple:
        return tuple(_constant(item, reading) for item in value)
    if type(value) is frozenset:
        return ["set", *sorted(repr(_constant(item, reading)) for item in value)]
    if type(value) is CodeType:
        return ["code", _read(value, reading)]
    return value


def _chains(instructions: Instructions, reads: set[str]) -> Iterator[Chain]:
    operations, operands, _ = instructions
    for read in reads:
        for start in _find_all(operations, read):
            end = start + 1
            while operations[end] in _READS_ATTRIBUTE:
                end += 1
            yield tuple(operands[start:end])


def _find_all(operations: list[str], wanted: str) -> list[int]:
    return [number for number, operation in enumerate(operations) if operation == wanted]


def _imports(instructions: Instructions, start: int, code: CodeType) -> list[Import]:
    operations, operands, _ = instructions
    level, wanted, name = operands[start - 2 : start + 1]
    loads = "." * level + name
    if wanted == ("*",):
        return [Import(loads, loads, (), None)]
    stores = (number for number in range(start, len(operations)) if operations[number].startswith("STORE_"))
    found = []
    for attribute, store in zip(wanted or [None], stores, strict=False):
        is_private = operations[store] in ("STORE_FAST", "STORE_DEREF") and operands[store] not in code.co_freevars
        module = loads if attribute or operations[start + 1] == "IMPORT_FROM" else name.partition(".")[0]
        found.append(Import(loads, module, (attribute,) if attribute else (), operands[store] if is_private else None))
    return found
