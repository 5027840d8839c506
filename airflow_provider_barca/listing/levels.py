"""One level of a path pattern: the text between two slashes, and the names that it matches."""

from __future__ import annotations

import fnmatch
import re
import sys
from dataclasses import dataclass
from functools import lru_cache

from airflow_provider_barca.errors import BarcaError

_HIDDEN_STARTS = (".", "_", "~$")
_TEMPORARY_ENDS = (".tmp", ".part", ".crdownload")
_TOKEN = re.compile(r"\[(?P<escaped>[^!])\]|(?P<one>\?|\[!?+.[^\]]*\])|(?P<many>\*|\{[^{}]*\})|(?P<plain>.)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Level:
    """Either a few exact `names`, or a wildcard with the text that it spells out at its `start` and `end`."""

    names: frozenset[str] | None = None
    wildcard: str = ""
    """A regular expression. Most waits never meet a name to try it on, so it is not kept compiled."""
    dimensions: tuple[str, ...] = ()
    start: str = ""
    end: str = ""
    has_wildcard: bool = False
    """Whether it has one that is no dimension."""

    @property
    def starts(self) -> frozenset[str]:
        """Every name that matches begins with one of these."""
        return self.names or frozenset([self.start])

    def match(self, name: str) -> dict[str, str] | None:
        """The dimensions that `name` gives, or None if it does not match."""
        if self.names is not None:
            return {} if name in self.names else None
        if not self.wildcard:  # `**`. A Hive folder is data, whatever its column or value is called.
            return None if self._hides(name) and (name.startswith(".") or "=" not in name) else {}
        found = name.startswith(self.start) and name.endswith(self.end) and re.fullmatch(self.wildcard, name, re.DOTALL)
        return found.groupdict() if found and not self._hides(name) else None

    def _hides(self, name: str) -> bool:
        return (name.startswith(_HIDDEN_STARTS) and not self.start.startswith(_HIDDEN_STARTS)) or (
            name.lower().endswith(_TEMPORARY_ENDS) and not self.end.lower().endswith(_TEMPORARY_ENDS)
        )


ANY_FOLDERS = Level()


def escape(text: str) -> str:
    """The pattern that matches just `text`."""
    return re.sub(r"[*?\[{]", r"[\g<0>]", text)


@lru_cache(maxsize=256)
def parse_level(text: str) -> Level:
    if text == "**":
        return ANY_FOLDERS
    tokens = [(token.lastgroup, token[token.lastgroup or 0]) for token in _TOKEN.finditer(text)]
    wild = [position for position, (kind, _) in enumerate(tokens) if kind in ("one", "many")]
    texts = [token for _, token in tokens]
    if not wild:
        return Level(names=frozenset(["".join(texts)]))
    start = "".join(texts[: wild[0]])
    end = "".join(texts[wild[-1] + 1 :])
    dimensions = tuple(token[1:-1] for kind, token in tokens if kind == "many" and token != "*")
    return Level(None, _expression(text, tokens), dimensions, start, sys.intern(end), len(wild) > len(dimensions))


def _expression(text: str, tokens: list[tuple[str | None, str]]) -> str:
    pieces = [""]  # Each piece after the first is a wildcard and the fixed-width text that follows it.
    for position, (kind, token) in enumerate(tokens):
        if kind != "many":
            pieces[-1] += fnmatch.translate(token)[:-2] if kind == "one" else re.escape(token)
        elif position and tokens[position - 1][0] == "many":
            raise BarcaError(f"In {text!r}, nothing says where one wildcard ends. Put some text between the two.")
        elif token == "*":
            pieces.append(".*?")
        elif token[1:-1].isidentifier() and text.count(token) == 1:
            pieces.append(f"(?P<{token[1:-1]}>.+?)")
        else:
            raise BarcaError(
                f"In {text!r}, {token} must be the name of a dimension, used once, as in {{store}}. "
                "For a brace that is part of a file's name, write [{]."
            )
    # The earliest place for each middle piece is as good as any, so none is tried again and matching cannot blow up.
    pieces[1:-1] = [f"(?>{piece})" for piece in pieces[1:-1]]
    return "".join(pieces)
