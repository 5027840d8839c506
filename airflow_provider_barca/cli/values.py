"""Results as JSON on standard output."""

from __future__ import annotations

import base64
import datetime as dt
import json
import math
import shutil
import sys
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from airflow_provider_barca import formats
from airflow_provider_barca.compat.xcom_rows import ARTIFACT
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.integrity import check_digest
from airflow_provider_barca.utils.nesting import substitute

if TYPE_CHECKING:
    import pyarrow as pa


def print_value(artifacts: list[Artifact]) -> None:
    """Print tables as one list of rows, a file as its bytes, and anything else as JSON."""
    if all(artifact.table_type and artifact.format != "pickle" for artifact in artifacts):
        print_rows(row for artifact in artifacts for row in _rows_of(artifact))
    elif len(artifacts) == 1 and artifacts[0].format == "file":
        with artifacts[0].store.open_file(artifacts[0]).open() as stream:
            shutil.copyfileobj(stream, sys.stdout.buffer)
    else:
        values = [_value_of(artifact) for artifact in artifacts]
        print(to_json(values[0] if len(values) == 1 else values))


def print_references(dataset: str, artifacts: list[Artifact]) -> None:
    references = [{ARTIFACT: artifact.reference()} for artifact in artifacts]
    final_output = references[0] if len(references) == 1 else references
    print(to_json({"dataset": dataset, "final_output": final_output}))


def print_rows(rows: Iterable[dict[str, Any]]) -> None:
    """Print a JSON list a row at a time, so that no table has to fit in memory."""
    opening = "[\n"
    for row in rows:
        sys.stdout.write(opening + to_json(row))
        opening = ",\n"
    print("[]" if opening == "[\n" else "\n]")


def rows_in(table: pa.Table | pa.RecordBatch) -> list[dict[str, Any]]:
    """Convert rows to Python values, or to text where those would lose a digit. Refuse to lose a column."""
    import pyarrow as pa

    from airflow_provider_barca.formats.arrow import fields

    names = table.schema.names
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise BarcaError(
            f"Two columns are named {repeated[0]!r}, which JSON cannot hold. Load it with get() in Python."
        )
    exact = fields.rewrite_schema(table.schema, lambda f: f.with_type(pa.string()) if f.type == pa.time64("ns") else f)
    columns = []
    for field, column in zip(exact, table.columns, strict=True):
        try:
            columns.append((column if column.type == field.type else column.cast(field.type)).to_pylist())
        except (OverflowError, ValueError):
            raise BarcaError(
                f"Column {field.name!r} has a date or time outside the years 1 to 9999. "
                "Cast it to text, with `airflow barca sql`."
            ) from None
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def to_json(value: Any) -> str:
    """Encode strict JSON, with text for what it lacks: NaN, decimals, times in ISO 8601, and bytes in base64."""
    try:
        return json.dumps(value, allow_nan=False, default=_as_text)
    except ValueError:
        finite = substitute(value, lambda item: isinstance(item, float) and not math.isfinite(item), json.dumps)
        return json.dumps(finite, default=_as_text)


def _rows_of(artifact: Artifact) -> Iterable[dict[str, Any]]:
    source = artifact.store.objects.source(artifact.key, artifact.size_bytes)
    check_digest(artifact, source)
    for batch in formats.to_batches(source, artifact):
        added = {name: value for name, value in sorted(artifact.partition.items()) if name not in batch.schema.names}
        yield from (row | added for row in rows_in(batch))


def _value_of(artifact: Artifact) -> Any:
    if artifact.format in ("pickle", "file"):
        raise BarcaError(
            f"{artifact.path} is a {artifact.format}, which has no JSON form. Load it with get() in Python."
        )
    if artifact.table_type:
        return list(_rows_of(artifact))
    value = artifact.store.unpack(artifact) if artifact.holds_row else artifact.load()
    return substitute(value, lambda item: isinstance(item, Artifact), _value_of) if artifact.holds_row else value


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Decimal):
        return f"{value:f}"  # Not 0E-10.
    return value.isoformat() if isinstance(value, dt.date | dt.time) else str(value)
