"""`@sink`: what it declares, checked when the Dag is parsed."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.utils.option_types import check_type, names_in

FILE_FORMATS = ("parquet", "csv", "json", "jsonl", "arrow", "pickle")
HIVE_FORMATS = {"parquet": "parquet", "csv": "csv", "json": "jsonl", "jsonl": "jsonl"}


@dataclass(frozen=True)
class Sink:
    path: str
    serializer: str | None = None
    partition_by: tuple[str, ...] = ()
    rows_per_file: int | None = None
    replace: str | None = None
    formulas: str | None = None

    def __post_init__(self) -> None:
        formats = HIVE_FORMATS if self.is_hive else FILE_FORMATS
        if self.serializer is not None and self.serializer not in formats:
            self._refuse(f"cannot write {self.serializer!r}. Use one of: {', '.join(formats)}")
        if not self.is_hive and (self.partition_by or self.rows_per_file is not None or self.replace):
            self._refuse("is one file, and partition_by=, rows_per_file= and replace= need a folder. End it with /")
        names = self.partition_by
        if not all(names) or len(set(names)) < len(names):
            self._refuse(f"takes distinct column names as partition_by=, not {names}")
        if self.rows_per_file is not None and not (type(self.rows_per_file) is int and self.rows_per_file > 0):
            self._refuse(f"takes a whole number, 1 or more, as rows_per_file=, not {self.rows_per_file!r}")
        if self.replace not in (None, "all", "written"):
            self._refuse(f"takes 'all' or 'written' as replace=, not {self.replace!r}")
        if self.formulas not in (None, "escape", "keep"):
            self._refuse(f"takes 'escape' or 'keep' as formulas=, not {self.formulas!r}")

    @property
    def is_hive(self) -> bool:
        return self.path.endswith("/")

    def _refuse(self, reason: str) -> NoReturn:
        raise BarcaError(f"The sink {self.path!r} {reason}.")


class WithSinks:
    """A function on its way from `@sink` to the step's decorator, which takes the two apart again."""

    def __init__(self, function: Callable[..., Any], sinks: tuple[Sink, ...]) -> None:
        functools.update_wrapper(self, function)
        self.inner = function
        self.sinks = sinks

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        # Anywhere else, the export would silently never happen.
        raise BarcaError(f"Put @sink({self.sinks[0].path!r}) directly under @barca_task or @barca_sensor.")


def sink(
    path: str | os.PathLike[str],
    serializer: str | None = None,
    partition_by: str | Sequence[str] = (),
    rows_per_file: int | None = None,
    replace: Literal["all", "written"] | None = None,
    *,
    formulas: Literal["escape", "keep"] | None = None,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """
    Export a step's result. It goes under `@barca_task`, and several may be stacked.

    :param path: a local path or `s3://conn_id@bucket/...`, as a template that also sees the step's arguments.
        If it ends in `/`, it is a Hive dataset.
    :param serializer: "parquet", "csv", "json", "jsonl", "arrow" or "pickle". By default the extension decides.
    :param partition_by: the columns that become folders, below those of the result's own dimensions.
    :param rows_per_file: the most rows in one file of a Hive dataset.
    :param replace: whether a write replaces "all" the `partition_by` partitions, or only those "written".
    :param formulas: for CSV, whether to "escape" or "keep" text that a spreadsheet would run. By default it fails.
    """
    if not (isinstance(path, str | os.PathLike) and os.fspath(path)):
        raise BarcaError(f'@sink takes a path, as in @sink("exports/orders.csv"), not {path!r}.')
    check_type(str | None, "text", serializer=serializer)
    columns = names_in("partition_by", partition_by)
    declared = Sink(os.fspath(path), serializer, columns, rows_per_file, replace, formulas)

    def decorate(function: Callable[..., Any]) -> WithSinks:
        if isinstance(function, WithSinks):
            return WithSinks(function.inner, (declared, *function.sinks))
        if hasattr(function, "operator_class"):
            raise BarcaError(f"Put @sink({declared.path!r}) under @barca_task, not above it.")
        return WithSinks(function, (declared,))

    return decorate
