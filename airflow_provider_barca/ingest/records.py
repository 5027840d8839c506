"""Delimited text to Arrow tables, a block at a time.

Arrow parses every value. It is lenient about quotes, though: one left open swallows the rows below it. So a block is
first checked against the grammar of CSV.
"""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.file import File
from airflow_provider_barca.ingest import stream
from airflow_provider_barca.ingest.kinds import LONG_FLOAT, LONG_FLOAT_END, MISSING_MARKERS, Kind
from airflow_provider_barca.ingest.layout import DELIMITERS, CsvLayout
from airflow_provider_barca.ingest.options import ReadOptions, setting
from airflow_provider_barca.ingest.scanning import cut, find_between, is_any, literal, matches, replace
from airflow_provider_barca.ingest.stream import Block

MAX_COLUMNS_IN_ONE_PATTERN = 100  # Past this, the pattern outgrows the memory that Arrow gives its matcher.
_TOTALS = re.compile(rb'(?i)[ ",;|\t]*(?:(?:grand )?totals?|sum|summe|gesamt):?"?[,;|\t][^a-z]*')


class Records:
    """The rows of one file. A table that it gives has a column for each field, and a row for each record."""

    def __init__(self, file: File, options: ReadOptions, layout: CsvLayout) -> None:
        self.file = file
        self.options = options
        self.layout = layout
        self.skipped_lines: set[int] = set()
        self._delimiter = delimiter = literal(layout.delimiter)
        self._quote = quote = literal(options.quote)
        self._spaces = " \t".replace(layout.delimiter, "")
        space = literal(self._spaces)
        quoted = f"{quote}[^{quote}]*(?:{quote}{quote}[^{quote}]*)*{quote}|" if quote else ""
        bare = rf"[^{quote}{space}{delimiter}\n](?:[^{delimiter}\n]*[^{space}{delimiter}\n])?"
        self._field = f"(?:{quoted}{bare}|)"
        padded = f"[{space}]*(?:(?:{quoted}{bare})[{space}]*)?"
        self._record = rf"{padded}(?:{delimiter}{padded})*\n"
        self._padded_field = rf"[{space}]*({self._field})[{space}]*([{delimiter}\n])"
        self._separators = layout.delimiter + "\n"

    def blocks(self) -> Generator[Block]:
        """The text below the header, cut between records."""
        line, rest = 0, b""
        for block in self._without_footer(stream.read_blocks(self.file, self.options)):
            block = block.from_line(self.layout.first_checked_line)
            start, data = (line, rest + block.data) if rest else block
            rest = b"" if self._are_paired(data, self._quotes(data)) else replace(data, rf"\A(?:{self._record})*", "")
            whole = data[: len(data) - len(rest)]
            if (rows := Block(start, whole).from_line(self.layout.first_line)).data:
                yield rows
            line = start + whole.count(b"\n") if rest else 0
            if len(rest) > stream.MAX_LINE:
                break
        if rest:
            raise BarcaError(
                f"{self.file.origin}, line {line}: a quoted value is not closed, or has more text after its closing "
                f"quote, or runs past the limit of {stream.MAX_LINE:,} bytes for a row. Correct the file: a quote "
                f"inside a quoted value is written twice. If its quotes are ordinary text, set {setting(quote='')}."
            )

    def _without_footer(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Each block is held back until the next has come, since the last lines may be no part of the table."""
        footer = self.options.skip_footer
        blank = f" \t\n{self.layout.delimiter}".encode()
        above_footer = re.compile(rb"(?:.*\n){%d}[%s]*+." % ((footer or 0) + 1, re.escape(blank)))
        held = next(blocks, Block(1, b""))
        for block in blocks:
            if above_footer.match(block.data) or len(held.data) > stream.MAX_LINE:
                yield held
                held = block
            else:
                held = Block(held.line, held.data + block.data)
        kept, *last = (b"\n" + held.data.rstrip(blank)).rsplit(b"\n", footer or 1)
        line = held.line + kept.count(b"\n")
        if footer is None and line > self.layout.first_line and _TOTALS.fullmatch(last[0]):
            raise BarcaError(
                f"{self.file.origin}, line {line}: the last row looks like totals, which would be counted twice. "
                f"Leave it out with {setting(skip_footer=1)}, or keep it with {setting(skip_footer=0)}."
            )
        yield Block(held.line, kept[1:] + b"\n") if footer else held

    def parse_typed(self, block: Block, kinds: Mapping[int, Kind]) -> pa.Table | None:
        """The quick way, for a tidy block whose fields are of these kinds, by position. None for any other block."""
        width = len(self.layout.names)
        if not kinds or width > MAX_COLUMNS_IN_ONE_PATTERN or self.layout.delimiter not in DELIMITERS:
            return None
        missing = [*MISSING_MARKERS, *self.options.null_values]
        special = {*self._separators, *"\"'"}
        markers = "|".join(literal(each) for each in missing if each == each.strip() and not special & {*each})
        floats = [position for position, kind in kinds.items() if kind.type == pa.float64()]
        if width + 2 * len(floats) > MAX_COLUMNS_IN_ONE_PATTERN:
            floats = []  # There is no room for long ones, each of which takes that of three columns.
        fields = [self._field] * width
        has_quotes = self._has_quotes(block.data)
        for position, kind in kinds.items():
            value = f"(?:{LONG_FLOAT if position in floats else kind.plain}|{markers}|)"
            fields[position] = f"(?:{value}|{self._quote}{value}{self._quote})" if has_quotes else value
        if not matches(block.data, rf"(?:{self._delimiter.join(fields)}\n)*"):
            return None
        try:
            table = self._parse(block.data, {position: kind.type for position, kind in kinds.items()}, missing)
        except pa.ArrowInvalid:  # such as the 30th of February
            return None
        return None if any((abs(table[each].to_numpy()) >= LONG_FLOAT_END).any() for each in floats) else table

    def trimmed(self, block: Block) -> Block:
        """Without the spaces around fields. It is `block` itself if there are none."""
        data = block.data
        spaces = "".join(space for space in self._spaces if space.encode() in data)
        if not spaces:
            return block
        edges = find_between(data, spaces, self._separators)
        if not len(edges) and chr(data[0]) not in spaces:
            return block
        # An even number of quotes lies before what is outside them, provided that they all come in pairs.
        outside = edges[np.searchsorted(quotes := self._quotes(data), edges) % 2 == 0]
        pieces = pc.ascii_trim(cut(data, outside).view(pa.string()), spaces)
        data = pieces.buffers()[2][: pc.sum(pc.binary_length(pieces)).as_py()].to_pybytes()
        if not (self._are_paired(block.data, quotes) or self._are_paired(data, self._quotes(data))):
            is_tidy = matches(block.data, rf"(?:{self._field}[{self._delimiter}\n])*")
            data = block.data if is_tidy else replace(block.data, self._padded_field, r"\1\2")  # many times as slow
        return Block(block.line, data) if len(data) < len(block.data) else block

    def parse_text(self, block: Block) -> pa.Table:
        """Every field as text."""
        widths: dict[int, int] = {}
        table = self._parse(block.data, {}, [], widths)
        return self._parse(self._mend(block, widths), {}, []) if widths else table

    def quoted_empty_rows(self, block: Block) -> pa.Array | None:
        """Which rows of a trimmed block have `""` and no other value. None if it has no `""` at all."""
        if not self.options.quote or (no_text := 2 * self.options.quote.encode()) not in block.data:
            return None
        field = f"(?:{self._quote}{self._quote})?"
        empty = re.compile(rf"{field}(?:{self._delimiter}{field})*\n".encode())
        return pa.array([no_text in record and bool(empty.fullmatch(record)) for record in self._split(block)])

    def line_of(self, block: Block, row: int) -> int:
        return block.line + sum(record.count(b"\n") for record in self._split(block)[:row])

    def ragged_error(self, line: int, problem: str, remedy: str) -> BarcaError:
        return BarcaError(
            f"{self.file.origin}, line {line}: {problem}, going by the delimiter {self.layout.delimiter!r}. "
            f"Correct the file, or {remedy}. If the header or the delimiter was misjudged, set `skip_rows` "
            "(the lines above the header), `columns` (the names) or `delimiter` there."
        )

    def _has_quotes(self, data: bytes) -> bool:
        return bool(self.options.quote) and self.options.quote.encode() in data

    def _quotes(self, data: bytes) -> np.ndarray:
        """Where they are."""
        if not self._has_quotes(data):
            return np.empty(0, int)
        return np.flatnonzero(is_any(np.frombuffer(data, np.uint8), self.options.quote))

    def _are_paired(self, data: bytes, quotes: np.ndarray) -> bool:
        """Whether quotes only enclose whole fields, or are doubled in them. If so, the block is whole records."""
        # Before the first byte, at -1, stands the last line's end.
        beside = np.frombuffer(data, np.uint8)[np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])]
        return len(quotes) % 2 == 0 and bool(is_any(beside, self._separators + self.options.quote).all())

    def _split(self, block: Block) -> list[bytes]:
        return re.findall(self._record.encode(), block.data)

    def _parse(
        self, data: bytes, types: Mapping[int, pa.DataType], missing: list[str], widths: dict[int, int] | None = None
    ) -> pa.Table:
        """Parse with Arrow. Rows of another width are left out and noted in `widths`, or else are an error."""

        def note(row: csv.InvalidRow) -> str:
            if widths is None:
                return "error"
            widths[row.number - 1] = row.actual_columns
            return "skip"

        schema = pa.schema((str(each), types.get(each, pa.string())) for each in range(len(self.layout.names)))
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=schema.names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=self.layout.delimiter,
                quote_char=self.options.quote or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=note,
            ),
            csv.ConvertOptions(column_types=schema, null_values=["", *missing], check_utf8=False),
        )

    def _mend(self, block: Block, widths: dict[int, int]) -> bytes:
        """Give each record the header's width, where that takes no more than adding or removing separators."""
        names = self.layout.names
        delimiter = self.layout.delimiter.encode()
        ragged = self.options.ragged_rows
        named = max(position for position, name in enumerate(names) if name) + 1
        no_text = 2 * self.options.quote.encode()
        empty_fields = re.compile(b"(?:(?:%s)?%s)*" % (no_text, re.escape(delimiter)))  # from a record's end backwards
        records = self._split(block)
        line = block.line
        for row, record in enumerate(records):
            if width := widths.get(row):
                trailing = empty_fields.match(record[-2::-1])[0]  # type: ignore[index]
                content = record[: -1 - len(trailing)]
                filled = width - trailing.count(delimiter)
                if filled <= named and (width >= named or content in (b"", no_text) or ragged == "pad"):
                    records[row] = content + delimiter * (len(names) - filled) + b"\n"
                elif ragged == "skip":
                    records[row] = b"\n"
                    self.skipped_lines.add(line)
                else:
                    pad = f"fill short rows with nulls: {setting(ragged_rows='pad')}, or " if width < named else ""
                    remedy = f"{pad}leave such rows out: {setting(ragged_rows='skip')}"
                    raise self.ragged_error(line, f"the row has {width} fields and the header has {named}", remedy)
            line += record.count(b"\n")
        return b"".join(records)
