"""A look at an artifact. It reads a bounded amount, whatever the artifact's size, and never loads a pickle."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, Any

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.integrity import check_size
from airflow_provider_barca.store.partitions import partition_id

if TYPE_CHECKING:
    import pyarrow as pa

_SHOWN_ROWS = 5
_SHOWN_COLUMNS = 50
_CELL_WIDTH = 24
_SHOWN_JSON_BYTES = 500


def describe(artifact: Artifact, rows: int = _SHOWN_ROWS) -> str:
    """Its path, schema and first rows, as text."""
    lines = [printable(_facts(artifact)), printable(artifact.path)]
    if has_rows(artifact):
        lines += _table_lines(artifact, rows)
    elif artifact.format == "json":
        lines.append(printable(first_text(artifact, _SHOWN_JSON_BYTES)))
    return "\n".join(lines)


def as_html(artifact: Artifact) -> str:
    """The same for a notebook, where showing a value must not fail."""
    head = f"<b>{escape(_facts(artifact))}</b><br><code>{escape(artifact.path)}</code>"
    try:
        body = _html_body(artifact)
    except BarcaError as error:
        body = f"<p>{escape(str(error))}</p>"
    # The classes keep Jupyter from typesetting what lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{head}<br>From {escape(str(artifact.producer))}{body}</div>'


def has_rows(artifact: Artifact) -> bool:
    return bool(artifact.table_type) and artifact.format != "pickle"


def first_rows(artifact: Artifact, rows: int, columns: int | None = None) -> pa.Table:
    """Fewer rows than asked for where they are very wide."""
    from airflow_provider_barca.formats.head import read_head

    check_size(artifact)
    return read_head(artifact.store.objects.source(artifact.key, artifact.size_bytes), artifact, rows, columns)


def first_text(artifact: Artifact, size: int) -> str:
    check_size(artifact)
    with artifact.store.objects.source(artifact.key, artifact.size_bytes).open() as stream:
        return stream.read(size).decode(errors="ignore") + "..." * (artifact.size_bytes > size)


def cell_text(cell: pa.Scalar, width: int = _CELL_WIDTH) -> str:
    try:
        text = "null" if (value := cell.as_py()) is None else str(value)
    except (OverflowError, ValueError):  # Python has no date past the year 9999.
        text = "(out of range)"
    text = printable(text[: width + 1])
    return text if len(text) <= width else text[: width - 3] + "..."


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.95 or unit == "TB":
            break
        size /= 1000
    return f"{size:,.{0 if unit == 'B' else 1}f} {unit}"


def printable(text: str) -> str:
    # A control character would be obeyed by the terminal.
    return text if text.isprintable() else repr(text)[1:-1]


def _facts(artifact: Artifact) -> str:
    facts = [
        artifact.dataset,
        partition_id(artifact.partition),
        artifact.format,
        None if artifact.rows is None else f"{artifact.rows:,} rows",
        f"{artifact.size_bytes:,} bytes",
    ]
    return ", ".join(fact for fact in facts if fact)


def _columns(artifact: Artifact, rows: int) -> list[list[str]]:
    """For each column that is shown: its name, its type and its first cells."""
    table = first_rows(artifact, rows, _SHOWN_COLUMNS)
    kinds = dict(artifact.schema or ())
    return [
        [printable(field.name), printable(kinds.get(field.name, str(field.type))), *map(cell_text, column)]
        for field, column in zip(table.schema, table.columns, strict=True)
    ]


def _more_columns(artifact: Artifact) -> str:
    hidden = len(artifact.schema or ()) - _SHOWN_COLUMNS
    return f"and {hidden} more columns" if hidden > 0 else ""


def _table_lines(artifact: Artifact, rows: int) -> list[str]:
    """A line for each column, so that a wide table reads as well as a narrow one."""
    columns = _columns(artifact, rows)
    widths = [max(map(len, cells)) for cells in zip(*columns, strict=True)]
    lines = ["  ".join(map(str.ljust, column, widths)).rstrip() for column in columns]
    return [f"  {line}" for line in [*lines, _more_columns(artifact)] if line]


def _html_body(artifact: Artifact) -> str:
    def row(cells: Iterable[Any], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    if artifact.format == "json":
        return f"<pre>{escape(first_text(artifact, _SHOWN_JSON_BYTES))}</pre>"
    if not has_rows(artifact):
        return ""
    rows = list(zip(*_columns(artifact, _SHOWN_ROWS), strict=True))
    head = "".join(row(cells, "th") for cells in rows[:2])
    body = "".join(row(cells, "td") for cells in rows[2:])
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{_more_columns(artifact)}"
