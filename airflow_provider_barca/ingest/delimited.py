"""A CSV or TSV file as typed Arrow tables, its blocks parsed on every core."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache, reduce
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.file import File
from airflow_provider_barca.formats.parallel import in_parallel
from airflow_provider_barca.ingest.columns import Column, align_kinds, convert_fields, settle_doubts
from airflow_provider_barca.ingest.kinds import Kind, list_kinds
from airflow_provider_barca.ingest.layout import find_layout
from airflow_provider_barca.ingest.options import ReadOptions, setting
from airflow_provider_barca.ingest.records import Records
from airflow_provider_barca.ingest.stream import Block

log = logging.getLogger(__name__)

T = TypeVar("T")


class DelimitedFile:
    def __init__(self, file: File, options: ReadOptions, *, is_tsv: bool) -> None:
        self.file = file
        self._options = options
        self._layout = find_layout(file, options, is_tsv=is_tsv)
        self._records = Records(file, options, self._layout)
        kinds = cache(lambda declared: list_kinds(options, declared))
        self.columns = {
            position: Column(name, kinds(options.types.get(name)), options.null_values)
            for position, name in enumerate(self._layout.names)
            if name
        }
        self._kinds_read: list[Kind] | None = None

    @property
    def is_read(self) -> bool:
        """Whether the last reading had every column in the kind that it is now known to be of."""
        return self._kinds_read == [column.kind for column in self.columns.values()]

    def read(self, keep: Callable[[Iterable[pa.Table]], T]) -> T:
        """Give `keep` the tables, all of one schema. It is called afresh when a value far down changes a type."""
        while True:
            kept = keep(self._tables())
            if self._kinds_read is not None:
                settle_doubts(self.file.origin, [*self.columns.values()], self._layout.delimiter)
            if self.is_read:
                break
            del kept
        if skipped := self._records.skipped_lines:
            log.warning(
                "%s: left out %d ragged rows, the first on line %d.", self.file.origin, len(skipped), min(skipped)
            )
        return kept

    def _tables(self) -> Iterator[pa.Table]:
        """The tables up to the first one whose types differ. `_kinds_read` is set if there was none."""
        self._kinds_read, first_kinds, changed_at = None, None, 0
        with closing(self._converted_blocks()) as converted:
            for number, (kinds, table) in enumerate(converted):
                first_kinds = first_kinds or kinds
                if not changed_at and kinds == first_kinds:
                    yield table
                # Going on as far again before starting over keeps the total linear, however many types change.
                elif number >= 2 * (changed_at := changed_at or number):
                    return
        if not changed_at:
            self._kinds_read = first_kinds

    def _converted_blocks(self) -> Generator[tuple[list[Kind], pa.Table]]:
        with closing(self._records.blocks()) as blocks:
            yield self._convert(next(blocks, Block(1, b"\n")))  # Alone, so that the others start from its kinds.
            yield from in_parallel(self._convert, blocks)

    def _convert(self, block: Block) -> tuple[list[Kind], pa.Table]:
        plain = {
            position: kind
            for position, column in self.columns.items()
            if (kind := column.kind).plain and not column.rival_of(kind)
        }
        fields = self._records.parse_typed(block, plain)
        if fields is None and (trimmed := self._records.trimmed(block)) is not block:
            block = trimmed
            fields = self._records.parse_typed(trimmed, plain)
        # Parsed as numbers, a row of NA looks like an empty row.
        if fields is None or _filled_rows(fields) is not None:
            fields = self._records.parse_text(block)
            plain = {}
        arrays = [field.chunk(0) for field in fields.columns]
        for position in sorted(set(range(len(arrays))) - self.columns.keys()):
            self._require_empty(block, position, arrays[position])
        converted = convert_fields({column: arrays[at] for at, column in self.columns.items() if at not in plain})
        kinds = []
        named = {}
        for at, column in self.columns.items():
            kind, named[column.name] = converted.get(column) or (plain[at], arrays[at])
            if named[column.name] is None:
                raise self._misfit_error(block, column, arrays[at])
            kinds.append(kind)
        filled = None if plain else _filled_rows(fields)
        # In a lone column, `""` is how a writer tells a row with no value from a blank line.
        if filled is not None and len(named) == 1 and (quoted := self._records.quoted_empty_rows(block)) is not None:
            filled = pc.or_(filled, quoted)
        return kinds, pa.table(named) if filled is None else pa.table(named).filter(filled)

    def _require_empty(self, block: Block, position: int, field: pa.Array) -> None:
        if (row := pc.index(pc.not_equal(field, ""), True).as_py()) >= 0:
            raise self._records.ragged_error(
                self._records.line_of(block, row),
                f"field {position + 1} has a value but no name in the header",
                f"name every column: {setting(skip_rows=self._layout.first_line - 1, columns=['a', 'b'])}",
            )

    def _misfit_error(self, block: Block, column: Column, field: pa.Array) -> BarcaError:
        row = column.first_misfit(field)
        value = field[row].as_py()[:60]
        return BarcaError(
            f"{self.file.origin}, line {self._records.line_of(block, row)}, column {column.name!r}: {value!r} does not "
            f"fit the declared type {self._options.types[column.name]!r}. Correct the file or `types`, give a "
            f"`date_format` for a date, or, if the value means that it is missing, set {setting(null_values=[value])}."
        )


def _filled_rows(fields: pa.Table) -> pa.ChunkedArray | None:
    """Which rows have a value. None if they all do."""
    masks = []
    for field in fields.columns:
        masks.append(pc.not_equal(field, "") if field.type == pa.string() else field.is_valid())
        if pc.all(masks[-1]).as_py():
            return None
    filled = reduce(pc.or_, masks)
    return None if pc.all(filled).as_py() else filled


def align_files(files: Sequence[DelimitedFile], options: ReadOptions) -> None:
    """Align the kinds of the columns that share a name. Files that are then no longer `is_read` need reading again."""
    by_name = defaultdict(list)
    for file in files:
        for column in file.columns.values():
            by_name[column.name].append(column)
    if files and (unknown := sorted(options.types.keys() - by_name.keys())):
        raise BarcaError(
            f"{files[0].file.origin} has no column {unknown[0]!r}, which `types` in read_options names. "
            f"Its columns are: {', '.join([*by_name][:50])}."
        )
    for columns in by_name.values():
        align_kinds(columns)
