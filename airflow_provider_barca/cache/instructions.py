"""
A code object's instructions, in a form that comments, docstrings and layout do not change.

They are decoded here because `dis` takes longer to list a function than Python takes to compile it: for 200
functions, 24 ms against 3 ms here. Most of this file removes the traces of layout, which `dis` would leave too.
"""

from __future__ import annotations

import dis
import re
import sys
from collections.abc import Sequence
from itertools import accumulate, compress
from types import CodeType
from typing import Any, NamedTuple

NEWEST_PYTHON = (3, 14)
"""Each Python changes the bytecode, and a misread operand would be a false hit."""

_OPERATIONS = [re.sub("_FORWARD|_BACKWARD|_NO_INTERRUPT|_BORROW|(?<=FAST)_CHECK", "", name) for name in dis.opname]
_PADDING = {"CACHE", "NOP", "NOT_TAKEN", "RESUME", "PRECALL", "EXTENDED_ARG"}
_KINDS = {
    **dict.fromkeys(range(dis.HAVE_ARGUMENT), "nothing"),
    **dict.fromkeys(dis.hasconst, "constant"),
    **dict.fromkeys(dis.hasname, "name"),
    **dict.fromkeys(dis.haslocal + dis.hasfree, "variable"),
    **dict.fromkeys(dis.hasjrel, "jump"),
    **{opcode: "two variables" for opcode in dis.haslocal if _OPERATIONS[opcode].count("_FAST") == 2},
    **{opcode: "padding" for opcode, name in enumerate(dis.opname) if name in _PADDING},
}
_OPCODES = [(name, _KINDS.get(opcode, "number")) for opcode, name in enumerate(_OPERATIONS)]
_FLAG_BITS = {"LOAD_GLOBAL": 1, "LOAD_ATTR": int(sys.version_info >= (3, 12)), "LOAD_SUPER_ATTR": 2}
_BACKWARD = {opcode for opcode, name in enumerate(dis.opname) if "BACKWARD" in name or name == "END_ASYNC_FOR"}
_OPPOSITE = {
    "POP_JUMP_IF_TRUE": "POP_JUMP_IF_FALSE",
    "POP_JUMP_IF_FALSE": "POP_JUMP_IF_TRUE",
    "POP_JUMP_IF_NONE": "POP_JUMP_IF_NOT_NONE",
    "POP_JUMP_IF_NOT_NONE": "POP_JUMP_IF_NONE",
}


class Instructions(NamedTuple):
    operations: list[str]
    operands: list[Any]
    """The name or constant itself, not its index. For a jump, the number of the instruction that it goes to."""

    handlers: list[tuple[int, ...]]
    """For each instruction in a `try` or `with`: its number, its handler's, and how the stack is unwound."""


def decode(code: CodeType, constants: Sequence[object]) -> Instructions:
    """`constants` stand for `code.co_consts`."""
    variables = (*dict.fromkeys(code.co_varnames + code.co_cellvars), *code.co_freevars)
    opcodes = code.co_code[::2]
    arguments = list(code.co_code[1::2])
    names = code.co_names
    operations: list[str] = []
    operands: list[Any] = []
    number_at = [0] * (len(opcodes) + 1)
    jumps = []
    for word in compress(range(len(opcodes)), opcodes):  # inline caches are zeros
        number_at[word] = len(operations)
        operation, kind = _OPCODES[opcodes[word]]
        operand: Any = arguments[word]
        if kind == "variable":
            operand = variables[operand]
        elif kind == "number":
            pass
        elif kind == "constant":
            operand = constants[operand]
        elif kind == "name":
            operand = names[operand >> _FLAG_BITS.get(operation, 0)]
        elif kind == "nothing":
            operand = 0
        elif kind == "padding":
            if operation == "EXTENDED_ARG":
                arguments[word + 1] |= operand << 8
            continue
        elif kind == "jump":
            jumps.append(len(operations))
            operand = _after_cache(opcodes, word) + (-operand if opcodes[word] in _BACKWARD else operand)
        else:  # Python fuses two instructions when they are on one line
            first, operation = re.findall("[A-Z]+_FAST", operation)
            operations.append(first)
            operands.append(variables[operand >> 4])
            operand = variables[operand & 15]
        operations.append(operation)
        operands.append(operand)
    number_at[-1] = len(operations)
    for jump in jumps:
        operands[jump] = number_at[operands[jump]]
    instructions = Instructions(operations, operands, _handlers(code, number_at))
    for jump in jumps:
        _take_shortcut(instructions, jump)
    spare = _merge_jumps_over_jumps(instructions, jumps) | _class_trivia(instructions, code)
    return _without(instructions, spare, jumps) if spare else instructions


def _after_cache(opcodes: bytes, word: int) -> int:
    word += 1
    while word < len(opcodes) and not opcodes[word]:
        word += 1
    return word


def _handlers(code: CodeType, number_at: list[int]) -> list[tuple[int, ...]]:
    entries = dis.Bytecode(code).exception_entries if code.co_exceptiontable else ()  # type: ignore[attr-defined]
    return [
        (number, number_at[entry.target // 2], entry.depth, entry.lasti)
        for entry in entries
        for number in range(number_at[entry.start // 2], number_at[entry.end // 2])
    ]


def _take_shortcut(instructions: Instructions, jump: int) -> None:
    """Send a jump that lands on a jump to where it ends up. The compiler does so only when both are on one line."""
    operations, operands, _ = instructions
    passed = set()
    while (target := operands[jump]) not in passed:
        passed.add(target)
        if operations[target] == "JUMP":
            operands[jump] = operands[target]
        elif operations[jump].endswith("_OR_POP") and (test := re.search("JUMP_IF_(TRUE|FALSE)", operations[target])):
            if test[0] in operations[jump]:
                operations[jump], operands[jump] = operations[target], operands[target]
            else:
                operations[jump], operands[jump] = "POP_" + operations[jump].removesuffix("_OR_POP"), target + 1


def _merge_jumps_over_jumps(instructions: Instructions, jumps: list[int]) -> set[int]:
    """Turn "if x, skip the next jump" into "if not x, jump", and return the jumps that this makes spare."""
    operations, operands, _ = instructions
    spare = set()
    targets = {operands[jump] for jump in jumps}
    for jump in jumps:
        skips_a_jump = operands[jump] == jump + 2 and operations[jump + 1] == "JUMP" and jump + 1 not in targets
        if skips_a_jump and operations[jump] in _OPPOSITE:
            operations[jump], operands[jump] = _OPPOSITE[operations[jump]], operands[jump + 1]
            spare.add(jump + 1)
    return spare


def _class_trivia(instructions: Instructions, code: CodeType) -> set[int]:
    """The instructions with which a class body stores its docstring and its line number."""
    operations, operands, _ = instructions
    if "__qualname__" not in code.co_names:
        return set()
    stores = [
        number
        for number, operation in enumerate(operations)
        if operation == "STORE_NAME"
        and operands[number] in ("__doc__", "__firstlineno__")
        and operations[number - 1] in ("LOAD_CONST", "LOAD_SMALL_INT")
    ]
    return {*stores, *(number - 1 for number in stores)}


def _without(instructions: Instructions, spare: set[int], jumps: list[int]) -> Instructions:
    operations, operands, handlers = instructions
    kept = [number not in spare for number in range(len(operations))]
    renumbered = list(accumulate(kept, initial=0))
    for jump in jumps:
        operands[jump] = renumbered[operands[jump]]
    return Instructions(
        list(compress(operations, kept)),
        list(compress(operands, kept)),
        [(renumbered[number], renumbered[target], *rest) for number, target, *rest in handlers if kept[number]],
    )
