"""`@sink`: what it declares, checked when the Dag is parsed."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, NoReturn

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.sinks.base import Sink
from airflow_provider_barca.sinks.hive import HiveSink
from airflow_provider_barca.sinks.single import FileSink
from airflow_provider_barca.utils.option_types import check_type, names_in

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class WithSinks:
    """A function on its way from `@sink` to the step's decorator, which takes the two apart again."""

    def __init__(self, function: Callable[..., Any], sinks: tuple[Sink, ...]) -> None:
        functools.update_wrapper(self, function)
        self.inner = function
        self.sinks = sinks

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        # Anywhere else, the export would silently never happen.
        raise BarcaError(f"Put @sink({self.sinks[0].path!r}) directly under @barca_task or @barca_sensor.")


def attach(declared: Sink) -> Decorator:
    """Make the decorator that gives a step this sink."""

    def decorate(function: Callable[..., Any]) -> WithSinks:
        if isinstance(function, WithSinks):
            return WithSinks(function.inner, (declared, *function.sinks))
        if hasattr(function, "operator_class"):
            raise BarcaError(f"Put @sink({declared.path!r}) under @barca_task, not above it.")
        return WithSinks(function, (declared,))

    return decorate


def sink(
    path: str | os.PathLike[str],
    serializer: str | None = None,
    partition_by: str | Sequence[str] = (),
    rows_per_file: int | None = None,
    replace: Literal["all", "written"] | None = None,
    *,
    formulas: Literal["escape", "keep"] | None = None,
) -> Decorator:
    """
    Export a step's result. It goes under `@barca_task`, and several may be stacked.

    :param path: a local path or a URL such as `s3://conn_id@bucket/...`, as a template that also sees the step's
        arguments. If it ends in `/`, it is a Hive dataset.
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
    kind = HiveSink if os.fspath(path).endswith("/") else FileSink
    return attach(kind(os.fspath(path), serializer, columns, rows_per_file, replace, formulas))
