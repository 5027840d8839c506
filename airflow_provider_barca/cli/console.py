"""The habits that all commands share."""

from __future__ import annotations

import functools
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO, TypeVar

import structlog

from airflow_provider_barca.errors import BarcaError

T = TypeVar("T")


def command(run: Callable[[Namespace], None]) -> Callable[[Namespace], None]:
    """Wrap a command so that standard output gets only what it prints, and a failure is one line on standard error."""

    @functools.wraps(run)
    def run_quietly(args: Namespace) -> None:
        with _new_loggers_on_stderr(), redirect_stdout(data_stream()):
            try:
                try:
                    run(args)
                finally:
                    sys.stdout.flush()
            except BarcaError as error:
                raise SystemExit(f"barca: {error}") from None
            except KeyboardInterrupt:
                raise SystemExit(130) from None
            except BrokenPipeError:
                # The reader, such as `head`, has seen enough. Python would complain again as it exits.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    return run_quietly


def data_stream() -> TextIO:
    """Give standard output. Whatever else writes there from now on, as Airflow's logs do, reaches standard error."""
    return _divert_stdout() if sys.stdout is sys.__stdout__ else sys.stdout


@functools.cache
def _divert_stdout() -> TextIO:
    data = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)
    return data


@contextmanager
def _new_loggers_on_stderr() -> Iterator[None]:
    """Send new loggers to standard error. Airflow gives each, at its first use, whatever `sys.stdout` is then."""
    factory = structlog.get_config()["logger_factory"]
    stream = factory.io
    factory.io = sys.stderr.buffer if issubclass(factory.cls, structlog.BytesLogger) else sys.stderr
    try:
        yield
    finally:
        factory.io = stream


def print_table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    """Print a table with no cell cut or wrapped, so that names and ids can be copied."""
    from rich.cells import cell_len

    from airflow_provider_barca.store.preview import printable

    lines = [list(map(printable, row)) for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        print("  ".join(cells).rstrip())


def progress(items: Collection[T], doing: str) -> Iterable[T]:
    """Iterate over `items`, with a progress bar on standard error if that is a terminal."""
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, doing, console=Console(stderr=True), transient=True)


def require_terminal(why: str) -> None:
    if not sys.stdin.isatty():
        raise BarcaError(f"{why}, and there is no terminal. Add --yes, or --dry-run.")


def confirm(question: str, if_refused: str) -> None:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise BarcaError(if_refused)


def wants_json(args: Namespace) -> bool:
    return args.json or not sys.stdout.isatty()


def parse_partition(terms: list[str]) -> dict[str, list[str]]:
    """Parse `--partition k=v` arguments. A dimension that is named twice may have either value."""
    partition: dict[str, list[str]] = {}
    for term in terms:
        name, equals, value = term.partition("=")
        if not equals:
            raise BarcaError(f"--partition takes a dimension and its value, such as ds=2024-01-31, not {term!r}.")
        partition.setdefault(name, []).append(value)
    return partition
