"""Where the table is in a delimited file: its delimiter, its header and its first row, judged from the top lines."""

from __future__ import annotations

import csv
import io
import logging
import re
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.file import File
from airflow_provider_barca.ingest.kinds import MISSING_MARKERS
from airflow_provider_barca.ingest.options import ReadOptions, setting
from airflow_provider_barca.ingest.stream import MIB, empty_file_error, read_blocks

log = logging.getLogger(__name__)

DELIMITERS = ",;\t|"
MAX_COLUMNS = 20_000
SAMPLE_ROWS = 200
_FIGURE = re.compile(r"[-+]?[.,]?\d[-+\d.,:/ TZeE]*")
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class CsvLayout:
    delimiter: str
    names: list[str]
    """A name for each field of a row. A field with an empty name must stay empty."""

    first_line: int
    """The line below the header."""

    first_checked_line: int
    """Quotes are checked from here on: one left open in or above the header would swallow rows too."""


class _Row(NamedTuple):
    line: int
    next_line: int
    cells: list[str]

    @property
    def filled(self) -> set[int]:
        return {position for position, cell in enumerate(self.cells) if cell}


def find_layout(file: File, options: ReadOptions, *, is_tsv: bool) -> CsvLayout:
    first_line, lines = _top_lines(file, options)
    delimiter = options.delimiter
    if lines and (declared := re.fullmatch(r'"?sep=([,;\t|])"?\n', lines[0])):  # Excel's convention
        first_line = first_line + 1
        lines = lines[1:]
        delimiter = delimiter or declared[1]
    default = "\t" if is_tsv else ","
    top = "".join(lines)
    candidates = delimiter or [each for each in DELIMITERS if each in top or each == default]
    splits = {each: _split(lines, first_line, each, options.quote) for each in candidates}
    delimiter = delimiter or _choose_delimiter(file, splits, default)
    rows = splits[delimiter]
    if options.columns and (lines or options.skip_rows):
        return CsvLayout(delimiter, options.columns, first_line, first_line)
    if not rows:
        raise empty_file_error(file)
    header, *below = _from_header(file, rows) if options.skip_rows is None else rows
    checked = next(row for row in rows if row is header or row.next_line > row.line + 1)
    return CsvLayout(delimiter, _names(file, header, below), header.next_line, checked.line)


def _top_lines(file: File, options: ReadOptions) -> tuple[int, list[str]]:
    """The first lines that are to be read, and the number of the first."""
    skipped = options.skip_rows or 0
    top = b""
    with closing(read_blocks(file, options)) as blocks:
        for block in blocks:
            if top or block.data.strip():
                skipped = skipped if top else max(skipped, block.line - 1)
                top += block.from_line(skipped + 1).data
            if top.count(b"\n") > SAMPLE_ROWS or len(top) > MIB:
                break
    return skipped + 1, io.StringIO(top.decode()).readlines()


def _split(lines: list[str], first_line: int, delimiter: str, quote: str) -> list[_Row]:
    """The first rows that are not empty. A broken row is left for the parser to report."""
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote or None, skipinitialspace=delimiter != " ")
    rows = []
    line = first_line
    with suppress(csv.Error):
        for cells in reader:
            row = _Row(line, line := first_line + reader.line_num, [cell.strip() for cell in cells])
            if any(row.cells):
                rows.append(row)
            if len(rows) == SAMPLE_ROWS:
                break
    return rows


def _usual(rows: list[_Row]) -> list[_Row]:
    """The rows of the width that most cells belong to."""
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda each: each * widths[each], default=0)
    return [row for row in rows if len(row.cells) == width]


def _choose_delimiter(file: File, splits: dict[str, list[_Row]], default: str) -> str:
    """The delimiter that splits the most rows alike."""
    usual = {each: _usual([row for row in rows if len(row.cells) > 1]) for each, rows in splits.items()}
    # A character that splits few rows, and not the first, is only part of some values.
    scores = {
        each: len(rows)
        for each, rows in usual.items()
        if rows and (len(splits[each][0].cells) > 1 or 4 * len(rows) > len(splits[each]))
    }
    best = [each for each, score in scores.items() if score == max(scores.values())]
    for other in set(best) - {","}:
        cells = (cell for row in usual[other][1:] for cell in row.cells)
        if "," in best and all(_FIGURE.fullmatch(cell) for cell in cells if "," in cell):
            best.remove(",")  # They are decimal commas.
    if len(best) > 1 and not (default == "\t" and default in best):
        raise BarcaError(
            f"{file.origin}, line {usual[best[0]][0].line}: the delimiter could be {best[0]!r} or {best[1]!r}. "
            f"Say which, as in {setting(delimiter=best[0])}."
        )
    return best[0] if len(best) == 1 else default


def _is_value(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell)) or cell in MISSING_MARKERS


def _over_figures(row: _Row, below: list[_Row]) -> list[str]:
    """The cells of `row` that have numbers or dates below them, and nothing else."""
    columns = zip(*(each.cells for each in below if len(each.cells) >= len(row.cells)), strict=False)
    return [
        cell
        for cell, column in zip(row.cells, columns, strict=False)
        if cell and any(column) and all(map(_is_value, filter(None, column)))
    ]


def _from_header(file: File, rows: list[_Row]) -> list[_Row]:
    """The rows from the header on. Lines above it are passed over only when they are plainly no part of the table."""
    usual = _usual(rows)
    used = set().union(*(row.filled for row in usual)) - {0}  # A first column may be an index with no name.
    top = next((index for index, row in enumerate(rows) if row.filled >= used), 0)
    if top and _is_title(rows[:top], rows[top], rows[top + 1 :]):
        log.info("%s: the header is on line %d. The lines above it are taken as a title.", file.origin, rows[top].line)
        rows = rows[top:]
    header, *below = rows
    over_figures = _over_figures(header, below)
    if over_figures and all(map(_is_value, over_figures)) and not all(map(_YEAR.fullmatch, over_figures)):
        raise BarcaError(
            f"{file.origin}, line {header.line}: the first row looks like data, not like a header. If the file has no "
            f"header, name its columns: {setting(columns=['a', 'b'])}. "
            f"If this is the header, say so: {setting(skip_rows=header.line - 1)}."
        )
    for index, row in enumerate(below[:20]):
        is_second_header = row.line > rows[index].next_line and len(row.filled) >= len(header.filled) > 1
        if is_second_header and not any(map(_is_value, row.cells)) and _over_figures(row, below[index + 1 :]):
            raise BarcaError(
                f"{file.origin}: the header could be on line {header.line} or on line {row.line}. "
                f"Say which: {setting(skip_rows=header.line - 1)} or {setting(skip_rows=row.line - 1)}."
            )
    return rows


def _is_title(above: list[_Row], header: _Row, below: list[_Row]) -> bool:
    is_sparse = all(len(row.filled) <= max(2, len(header.filled) // 2) for row in above)
    is_named = not any(_is_value(cell) and not _YEAR.fullmatch(cell) for cell in header.cells)
    is_prose = all(len(row.filled) == 1 for row in above)
    is_set_apart = is_prose and header.line > above[-1].next_line and (bool(below) or len(above) == 1)
    heads_figures = not all(map(_is_value, _over_figures(header, below)))
    return is_sparse and is_named and (is_set_apart or heads_figures)


def _names(file: File, header: _Row, below: list[_Row]) -> list[str]:
    names = header.cells[: max(header.filled) + 1]
    if not names[0] and any(row.cells[0] for row in below):
        names[0] = "column_1"
    # Trailing separators that most rows have become fields with no name, so that those rows need no mending.
    names += [""] * (len(_usual(below)[0].cells) - len(names) if below else 0)
    if len(names) > MAX_COLUMNS:
        raise BarcaError(
            f"{file.origin}, line {header.line}: {len(names):,} columns are more than the limit of {MAX_COLUMNS:,}. "
            "Annotate the parameter with `File` to read it yourself."
        )
    # DuckDB cannot tell `id` from `ID`, and every reader must get the same table.
    counts = Counter(name.lower() for name in names if name)
    if repeated := [name for name in names if counts[name.lower()] > 1]:
        raise BarcaError(
            f"{file.origin}, line {header.line}: the header has the name {repeated[0]!r} more than once. "
            f"Replace it with names of your own: {setting(skip_rows=header.next_line - 1, columns=['a', 'b'])}."
        )
    return names
