"""Delimited text to Arrow tables, a block at a time.

Arrow parses every value. It is lenient about quotes, though: one left open swallows the rows below it. So a block is
first matched against the grammar of CSV, with Arrow's linear-time regular expressions.
"""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from airflow_provider_barca.delivered import stream
from airflow_provider_barca.delivered.kinds import MISSING_MARKERS, Kind, literal, matches
from airflow_provider_barca.delivered.layout import DELIMITERS, Layout
from airflow_provider_barca.delivered.options import ReadOptions, setting
from airflow_provider_barca.delivered.stream import Block
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.file import File

MAX_COLUMNS_IN_ONE_PATTERN = 100  # Past this, the pattern outgrows the memory that Arrow gives its matcher.
_TOTALS = re.compile(rb'(?i)[ ",;|\t]*(?:(?:grand )?totals?|sum|summe|gesamt):?"?[,;|\t][^a-z]*')


class Records:
    """The rows of one file. A table that it gives has a column for each field, and a row for each record."""

    def __init__(self, file: File, options: ReadOptions, layout: Layout) -> None:
        self.file, self.options, self.layout = file, options, layout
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
        self._padded_end = rf"[{space}]+([{delimiter}\n])[{space}]*|([{delimiter}\n])[{space}]+"
        self._with_paired_quotes = rf"(?:(?:[{space}]*(?:{quoted})[{space}]*|[^{quote}{delimiter}\n]*)[{delimiter}\n])*"

    def blocks(self) -> Generator[Block]:
        """The text below the header, cut between records."""
        quote, line, rest = self.options.quote.encode(), 0, b""
        for block in self._without_footer(stream.read_blocks(self.file, self.options)):
            block = block.from_line(self.layout.first_checked_line)
            start, data = (line, rest + block.data) if rest else block
            rest = _replace(data, rf"\A(?:{self._record})*", "") if quote and quote in data else b""
            whole = data[: len(data) - len(rest)]
            if (rows := Block(start, whole).from_line(self.layout.first_line)).data:
                yield rows
            line = start + whole.count(b"\n") if rest else 0
            if len(rest) > stream.MAX_LINE:
                break
        if rest:
            raise BarcaError(
                f"{self.file.path}, line {line}: a quoted value is not closed, or has more text after its closing "
                f"quote, or runs past the limit of {stream.MAX_LINE:,} bytes for a row. Correct the file: a quote "
                f"inside a quoted value is written twice. If its quotes are ordinary text, set {setting(quote='')}."
            )

    def _without_footer(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Each block is held back until the next has come, since the last lines may be no part of the table."""
        footer, blank = self.options.skip_footer, f" \t\n{self.layout.delimiter}".encode()
        held = next(blocks, Block(1, b""))
        for block in blocks:
            if block.data.rstrip(blank).count(b"\n") > (footer or 0) or len(held.data) > stream.MAX_LINE:
                yield held
                held = block
            else:
                held = Block(held.line, held.data + block.data)
        kept, *last = (b"\n" + held.data.rstrip(blank)).rsplit(b"\n", footer or 1)
        line = held.line + kept.count(b"\n")
        if footer is None and line > self.layout.first_line and _TOTALS.fullmatch(last[0]):
            raise BarcaError(
                f"{self.file.path}, line {line}: the last row looks like totals, which would be counted twice. "
                f"Leave it out with {setting(skip_footer=1)}, or keep it with {setting(skip_footer=0)}."
            )
        yield Block(held.line, kept[1:] + b"\n") if footer else held

    def parse_typed(self, block: Block, kinds: Mapping[int, Kind]) -> pa.Table | None:
        """The quick way, for a tidy block whose fields are of these kinds, by position. None for any other block."""
        width = len(self.layout.names)
        if not kinds or width > MAX_COLUMNS_IN_ONE_PATTERN or self.layout.delimiter not in DELIMITERS:
            return None
        missing = [*MISSING_MARKERS, *self.options.null_values]
        markers = "|".join(literal(each) for each in missing if not {self.layout.delimiter, *"\"'\n"} & {*each})
        fields = [self._field] * width
        for position, kind in kinds.items():
            value = f"(?:{kind.plain}|{markers}|)"
            fields[position] = f"(?:{value}|{self._quote}{value}{self._quote})"
        if not matches(_one_value(block.data), rf"(?:{self._delimiter.join(fields)}\n)*"):
            return None
        try:
            return self._parse(block.data, {position: kind.type for position, kind in kinds.items()}, missing)
        except pa.ArrowInvalid:  # such as the 30th of February
            return None

    def trimmed(self, block: Block) -> Block:
        """Without the spaces around fields. It is `block` itself if there are none."""
        data, quote = block.data, self.options.quote.encode()
        has_spaces = any(space.encode() in data for space in self._spaces)
        if not has_spaces or matches(_one_value(data), rf"(?:{self._field}[{self._delimiter}\n])*"):
            return block
        if quote and quote in data and not matches(_one_value(data), self._with_paired_quotes):
            return Block(block.line, _replace(data, self._padded_field, r"\1\2"))  # several times as slow
        # Every second piece lies outside the quotes.
        pieces = data.split(quote) if quote else [data]
        outside = _replace(quote.join(pieces[::2]).lstrip(self._spaces.encode()), self._padded_end, r"\1\2")
        pieces[::2] = outside.split(quote) if quote else [outside]
        return Block(block.line, quote.join(pieces))

    def parse_text(self, block: Block) -> pa.Table:
        """Every field as text."""
        widths: dict[int, int] = {}
        table = self._parse(block.data, {}, [], widths)
        return self._parse(self._mend(block, widths), {}, []) if widths else table

    def line_of(self, block: Block, row: int) -> int:
        return block.line + sum(record.count(b"\n") for record in self._split(block)[:row])

    def ragged_error(self, line: int, problem: str, remedy: str) -> BarcaError:
        return BarcaError(
            f"{self.file.path}, line {line}: {problem}, going by the delimiter {self.layout.delimiter!r}. "
            f"Correct the file, or {remedy}. If the header or the delimiter was misjudged, set `skip_rows` "
            "(the lines above the header), `columns` (the names) or `delimiter` there."
        )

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
        names, delimiter, ragged = self.layout.names, self.layout.delimiter.encode(), self.options.ragged_rows
        named = max(position for position, name in enumerate(names) if name) + 1
        no_text = 2 * self.options.quote.encode()
        empty_fields = re.compile(b"(?:(?:%s)?%s)*" % (no_text, re.escape(delimiter)))  # from a record's end backwards
        records, line = self._split(block), block.line
        for row, record in enumerate(records):
            if width := widths.get(row):
                trailing = empty_fields.match(record[-2::-1])[0]  # type: ignore[index]
                content, filled = record[: -1 - len(trailing)], width - trailing.count(delimiter)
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


def _one_value(data: bytes) -> pa.Array:
    offsets = pa.array([0, len(data)], pa.int32()).buffers()[1]
    return pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])


def _replace(data: bytes, pattern: str, replacement: str) -> bytes:
    return pc.replace_substring_regex(_one_value(data), pattern, replacement)[0].as_py()
