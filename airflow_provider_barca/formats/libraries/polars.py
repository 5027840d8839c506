"""polars frames, to and from storage. A frame of ordinary types needs no other library, pyarrow included."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from airflow_provider_barca.formats.sizing import SAMPLE_ROWS, row_group_rows
from airflow_provider_barca.formats.source import Source

Frame = pl.DataFrame | pl.LazyFrame

_NEED_ARROW = (pl.Int128, pl.UInt128, pl.Object, pl.BaseExtension)
_SAME_IN_DUCKDB = (
    pl.Boolean,
    pl.String,
    pl.Binary,
    pl.Date,
    pl.Decimal,
    pl.Categorical,
    pl.List,
    pl.Float32,
    pl.Float64,
)
_NAMES: dict[Any, str] = {pl.Boolean: "bool", pl.Enum: "category", pl.Categorical: "category", pl.UInt128: "int128"}
_MAX_DEPTH = 30
_WORTH_PYARROW_BYTES = 32 << 20  # so many floats save about as much time as importing pyarrow takes
_STREAMED_GROUP_ROWS = 65_536  # a stream holds several groups at once, and with larger ones its memory creeps up


def children(dtype: Any) -> list[Any]:
    if isinstance(dtype, pl.Struct):
        return [field.dtype for field in dtype.fields]
    if isinstance(dtype, pl.Map):
        return [dtype.key, dtype.value]
    return [dtype.inner] if isinstance(dtype, pl.List | pl.Array) else []


def with_children(dtype: Any, nested: Sequence[Any]) -> Any:
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: child for field, child in zip(dtype.fields, nested, strict=True)})
    if isinstance(dtype, pl.Array):
        return pl.Array(nested[0], dtype.size)
    return type(dtype)(*nested) if nested else dtype


def walk(dtype: Any) -> Iterator[Any]:
    yield dtype
    for child in children(dtype):
        yield from walk(child)


def is_ordinary(schema: pl.Schema) -> bool:
    """Whether polars' own files of this schema are what barca would store."""
    return bool(schema) and all(_is_ordinary(dtype, depth=0) for dtype in schema.dtypes())


def _is_ordinary(dtype: Any, depth: int) -> bool:
    is_empty = (
        dtype == pl.Struct({}) if isinstance(dtype, pl.Struct) else isinstance(dtype, pl.Array) and not dtype.size
    )
    if is_empty or isinstance(dtype, _NEED_ARROW) or depth > _MAX_DEPTH:
        return False
    return all(_is_ordinary(child, depth + 1) for child in children(dtype))


def is_same_in_duckdb(schema: pl.Schema) -> bool:
    """Whether DuckDB's own scan of the file is sure to be right."""
    has_plain_names = len({name.lower() for name in schema} - {""}) == len(schema)
    return has_plain_names and all(
        isinstance(part, _SAME_IN_DUCKDB) or part.is_integer() or (part == pl.Datetime and part.time_unit != "ns")
        for dtype in schema.dtypes()
        for part in walk(dtype)
    )


def has_repetitive_floats(frame: Frame) -> bool:
    """polars gives floats no dictionary, so a frame with many that repeat is far smaller through pyarrow."""
    if isinstance(frame, pl.LazyFrame) or frame.estimated_size() < 2**23:
        return False
    sample = frame.head(SAMPLE_ROWS).select(pl.selectors.float())
    repetitive = [column.name for column in sample if column.n_unique() < SAMPLE_ROWS / 2]
    return len(repetitive) > frame.width / 4 or frame[repetitive].estimated_size() > _WORTH_PYARROW_BYTES


def write(frame: Frame, path: Path, format: str) -> int:
    """Write a frame whose schema `is_ordinary`, and return its number of rows. A lazy one is streamed."""
    with path.open("wb") as file:  # polars would take a name for a pattern, or for a URL
        if format == "arrow":
            frame.lazy().sink_ipc(file, compression="uncompressed")
        elif isinstance(frame, pl.DataFrame):
            rows = row_group_rows(frame.estimated_size() / max(frame.height, 1), frame.width, frame.height)
            frame.lazy().sink_parquet(file, compression="lz4", row_group_size=rows)
        else:
            frame.sink_parquet(file, compression="lz4", row_group_size=_STREAMED_GROUP_ROWS)
    if isinstance(frame, pl.DataFrame):
        return frame.height
    scan = pl.scan_ipc if format == "arrow" else pl.scan_parquet
    return scan(path, glob=False, hive_partitioning=False).select(pl.len()).collect().item()


def describe(dtype: Any) -> str:
    """The type in the words of `arrow.fields.describe`."""
    if isinstance(dtype, pl.Struct):
        return f"struct<{', '.join(f'{field.name}: {describe(field.dtype)}' for field in dtype.fields)}>"
    if nested := children(dtype):
        return f"{'map' if isinstance(dtype, pl.Map) else 'list'}<{', '.join(map(describe, nested))}>"
    if isinstance(dtype, pl.Datetime):
        return f"timestamp[{dtype.time_unit}{f', tz={dtype.time_zone}' if dtype.time_zone else ''}]"
    if isinstance(dtype, pl.Duration):
        return f"duration[{dtype.time_unit}]"
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision}, {dtype.scale})"
    return _NAMES.get(type(dtype), type(dtype).__name__.lower())


def scan(
    sources: Sequence[Source], format: str, constants: Mapping[str, Sequence[Any]], *, eager: bool
) -> pl.LazyFrame:
    """One scan of files that share a schema. `constants` are columns to add, with a value for each file."""
    options: dict[str, Any] = {"glob": False, "hive_partitioning": False}
    files: Any
    if (eager and not sources[0].is_local) or (access := sources[0].polars_options()) is None:
        files = [_as_bytes(source.read()) for source in sources]
    else:
        files = [source.location for source in sources]
        options.update(access)
    scanner: Any = pl.scan_ipc if format == "arrow" else pl.scan_parquet
    if not constants:
        return scanner(files, **options)
    if format == "parquet" and len(files) > 1 and isinstance(files[0], str):
        # How polars itself adds the partitions of Iceberg and Delta tables. A filter on them skips whole files.
        return scanner(files, **options, _hive_partitions=pl.DataFrame(dict(constants)))
    return pl.concat(
        scanner(file, **options).with_columns(_literal(values[i]).alias(name) for name, values in constants.items())
        for i, file in enumerate(files)
    )


def _as_bytes(view: memoryview) -> bytes:
    return view.obj if isinstance(view.obj, bytes) and len(view.obj) == view.nbytes else bytes(view)


def _literal(value: object) -> pl.Expr:
    return pl.lit(value, pl.Int64 if type(value) is int else None)
