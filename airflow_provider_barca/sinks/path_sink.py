"""The options of `@sink(path)`, which a single file and a Hive dataset share."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

from airflow_provider_barca.sinks.base import Sink


@dataclass(frozen=True)
class PathSink(Sink):
    path: str
    serializer: str | None = None
    partition_by: tuple[str, ...] = ()
    rows_per_file: int | None = None
    replace: str | None = None
    formulas: str | None = None

    serializers: ClassVar[Collection[str]]

    def __post_init__(self) -> None:
        if self.serializer is not None and self.serializer not in self.serializers:
            self.refuse(f"cannot write {self.serializer!r}. Use one of: {', '.join(self.serializers)}")
        if self.formulas not in (None, "escape", "keep"):
            self.refuse(f"takes 'escape' or 'keep' as formulas=, not {self.formulas!r}")

    def __repr__(self) -> str:
        # Stored records hold a hash of this text. Were it to change, every export would seem out of date.
        return (
            f"Sink(path={self.path!r}, serializer={self.serializer!r}, partition_by={self.partition_by!r}, "
            f"rows_per_file={self.rows_per_file!r}, replace={self.replace!r}, formulas={self.formulas!r})"
        )
