"""Where in a drop's folder a given file would have been delivered."""

from __future__ import annotations

import re
from itertools import dropwhile
from pathlib import Path

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.listing.levels import parse_level
from airflow_provider_barca.listing.patterns import Pattern
from airflow_provider_barca.store.partitions import Partition, agree, value_text

_WILDCARD = re.compile(r"\{(?P<dimension>\w+)\}|\[(?P<first>[^!])[^\]]*\]|\*+|\?")


def key_for(path: str, file: Path | None, partition: Partition) -> str:
    """Give the end of the file's own path if that fits the drop and the partition, or else fill in the drop's."""
    pattern = Pattern.parse(path)
    parts = file.parts[1:] if file else ()
    for key in ("/".join(parts[-count:]) for count in range(1, len(parts) + 1)):
        if (found := pattern.match(key)) is not None and agree({**found}, partition):
            return key
    if lacking := [name for name in pattern.dimensions if name not in partition]:
        raise BarcaError(
            f"A file for {path} needs its {' and '.join(lacking)}. Give partition={{{lacking[0]!r}: ...}}."
        )

    def fill(wildcard: re.Match[str]) -> str:
        if name := wildcard["dimension"]:
            return value_text(partition[name])
        return wildcard["first"] or ("0" if wildcard[0] == "?" else file.stem if file else "input")

    *folders, name = path.split("/")
    below_root = dropwhile(lambda text: "**" not in text and parse_level(text).names, folders)
    levels = [text for text in below_root if text not in ("", ".", "**")]
    start = "".join(_WILDCARD.sub(fill, text) + "/" for text in levels)
    for last in [*parts[-1:], _WILDCARD.sub(fill, name or "*")]:
        if (found := pattern.match(start + last)) is not None and agree({**found}, partition):
            return start + last
    raise BarcaError(f"run cannot make up a name that matches {path}. Give a file whose own path ends as that does.")
