"""`read_options=`: what a user says about a file that cannot speak for itself."""

from __future__ import annotations

import difflib
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from airflow_provider_barca.errors import BarcaError


class ReadOptions(msgspec.Struct, frozen=True):
    format: Literal["csv", "tsv", "parquet", "json", "jsonl"] | None = None
    encoding: str = "utf-8"
    max_bytes: Annotated[int, msgspec.Meta(gt=0)] | None = None
    records: str | None = None
    delimiter: str | None = None
    quote: Literal['"', "'", ""] = '"'
    skip_rows: Annotated[int, msgspec.Meta(ge=0)] | None = None
    skip_footer: Annotated[int, msgspec.Meta(ge=0, le=1000)] | None = None
    columns: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    ragged_rows: Literal["error", "pad", "skip"] = "error"
    null_values: list[str] = []
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    date_format: Annotated[str, msgspec.Meta(pattern="%")] | None = None
    types: dict[str, Literal["text", "integer", "float", "boolean", "date", "timestamp"]] = {}

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"`encoding` {self.encoding!r} is unknown; try 'cp1252' or 'utf-16'") from None
        if self.delimiter is not None and self.delimiter not in set("\t\x01\x1f !#$%&*,/:;=?@\\^`|~"):
            raise ValueError(f"`delimiter` must be one character, such as ';' or '\\t', not {self.delimiter!r}")
        if self.columns and len({*self.columns} - {""}) < len(self.columns):
            raise ValueError("`columns` must give each column a name of its own")


def parse_read_options(options: Mapping[str, Any] | None) -> ReadOptions:
    known = ReadOptions.__struct_fields__
    for name, value in options.items() if isinstance(options, Mapping) else ():
        if name not in known:
            guess = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(str(name), known, n=1))
            raise BarcaError(f"read_options has no entry {name!r}.{guess} Its entries are: {', '.join(known)}.")
        try:
            json.dumps(value)  # That is how they travel. msgspec would take a set, whose order is chance, for a list.
        except (TypeError, ValueError, RecursionError):
            raise BarcaError(
                f"read_options has a {type(value).__name__} for {name!r} that is not plain JSON. "
                "Use only text, numbers, True, False, lists and dicts."
            ) from None
    try:
        return msgspec.convert({} if options is None else options, ReadOptions)
    except msgspec.ValidationError as error:
        raise BarcaError(f"read_options={options!r} is not valid: {error}.") from None


def check_read_options(options: Mapping[str, Any] | None) -> None:
    """Raise a `BarcaError` for an entry that is unknown or has a wrong value."""
    parse_read_options(options)


def setting(**entries: object) -> str:
    """The entries as a user would write them, for the remedy in a message."""
    spelled = (
        f'"{name}": {value if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)}'
        for name, value in entries.items()
    )
    return f"read_options={{{', '.join(spelled)}}}"
