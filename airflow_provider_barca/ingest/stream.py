"""A delivered file's bytes and lines, decompressed and decoded within limits."""

from __future__ import annotations

import gzip
import io
import json
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

from airflow_provider_barca.errors import BarcaError, MissingObjectError
from airflow_provider_barca.formats.file import File
from airflow_provider_barca.ingest.options import ReadOptions, setting

MIB = 1 << 20
MAX_LINE = 16 * MIB
FIRST_BLOCK = MIB // 4
BLOCK = 4 * MIB
ALWAYS_DECOMPRESSED = 256 * MIB
MAX_COMPRESSION = 200


class Block(NamedTuple):
    """Whole lines in UTF-8, each ending in a line feed, and the number of the first."""

    line: int
    data: bytes

    def from_line(self, line: int) -> Block:
        if line <= self.line:
            return self
        return Block(line, b"".join(islice(io.BytesIO(self.data), line - self.line, None)))


class _Decompressed(gzip.GzipFile):
    """A gzip stream that refuses to go past a size."""

    def __init__(self, stream: Any, file: File, options: ReadOptions) -> None:
        super().__init__(fileobj=stream, mode="rb")
        self.path = file.origin
        self.limit = options.max_bytes or max(ALWAYS_DECOMPRESSED, MAX_COMPRESSION * file.size_bytes)

    def readinto(self, buffer: Any) -> int:
        try:
            count = super().readinto(buffer)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BarcaError(f"{self.path} is a damaged or cut-off gzip file ({error}). Deliver it again.") from None
        if self.tell() > self.limit:
            raise BarcaError(
                f"{self.path} decompresses to more than its limit of {self.limit:,} bytes. "
                f"If that is expected, raise the limit: {setting(max_bytes=10 * self.limit)}."
            )
        return count


@contextmanager
def open_bytes(file: File, options: ReadOptions) -> Iterator[io.BufferedReader]:
    """The file's bytes, decompressed if it is gzipped, and fetched in large ranges."""
    try:
        opened: Any = file.source.open()
    except FileNotFoundError:
        raise MissingObjectError(f"{file.origin} no longer exists. Deliver it again.") from None
    with io.BufferedReader(opened, BLOCK) as stream:
        is_gzip = stream.peek(2).startswith(b"\x1f\x8b")
        yield io.BufferedReader(_Decompressed(stream, file, options), BLOCK) if is_gzip else stream


def read_blocks(file: File, options: ReadOptions, max_line: int | None = None) -> Generator[Block]:
    """The file's text. The first block is small, so that a look at the top costs little."""
    from airflow_provider_barca.ingest.scanning import count_lines  # It needs numpy, which parsing a Dag does not.

    max_line = max_line or MAX_LINE
    with open_bytes(file, options) as stream:
        marked = json.detect_encoding(stream.peek(4)[:4])
        encoding = options.encoding if marked == "utf-8" else marked
        # Undecodable bytes become surrogates, which `encode` then finds at their exact place.
        lines = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        line, text = 1, ""
        try:
            while text := lines.read(FIRST_BLOCK if line == 1 else BLOCK):
                text += lines.readline(max_line + 1)
                last_line = text.rfind("\n", 0, -1) + 1
                if len(text) - last_line - text.endswith("\n") > max_line:
                    line += text.count("\n", 0, last_line)
                    raise BarcaError(
                        f"{file.origin}, line {line}: the line is longer than the limit of {max_line:,} characters. "
                        "If the file is not a table, annotate the parameter with `File`."
                    )
                data = (text if text.endswith("\n") else text + "\n").encode()
                yield Block(line, data)
                line += count_lines(data)
        except UnicodeError as error:
            is_exact = isinstance(error, UnicodeEncodeError)
            where = line + text.count("\n", 0, error.start) if isinstance(error, UnicodeEncodeError) else line
            raise BarcaError(
                f"{file.origin}, line {where}{'' if is_exact else ' or later'}: the bytes are not {encoding} text. "
                f"Name the file's encoding, such as {setting(encoding='cp1252')} for Windows in Western Europe "
                "and the Americas, or save it as CSV in UTF-8."
            ) from None


def empty_file_error(file: File) -> BarcaError:
    return BarcaError(
        f"{file.origin} is empty, so it is not a table. Deliver it again, or annotate the parameter with `File`."
    )
