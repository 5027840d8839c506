"""The files of a Hive dataset as one table, with the keys in their folders' names as typed columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from airflow_provider_barca import formats, ingest
from airflow_provider_barca.formats import TableType
from airflow_provider_barca.formats.source import LocalSource
from airflow_provider_barca.store.delivery import Delivery
from airflow_provider_barca.store.partitions import value_text
from airflow_provider_barca.utils.temporary_files import new_temporary_file

_FILE_NUMBER = "__barca_file_number__"


def read_with_keys(deliveries: Sequence[Delivery], as_type: TableType) -> Any:
    """One table of the files, with their keys as columns. Unlike a dimension, a key may be null or of any type."""
    import pyarrow as pa

    files = [each.file() for each in deliveries]
    options = deliveries[0].read_options
    keys = [_typed(each.partition, each.key_types) for each in deliveries]
    if all(key.is_valid and key.type in (pa.string(), pa.int64(), pa.bool_()) for own in keys for key in own.values()):
        dimensions = [{name: key.as_py() for name, key in own.items()} for own in keys]
        return ingest.read_delivered(files, as_type, options, dimensions)

    import polars as pl

    # Each row gets its file's number as a dimension, and with that looks its keys up.
    numbers = [{_FILE_NUMBER: number} for number in range(len(files))]
    table = ingest.read_delivered(files, TableType.POLARS_LAZY, options, numbers)
    rows = [pl.DataFrame(pa.table({name: pa.repeat(key, 1) for name, key in own.items()})) for own in keys]
    by_file = pl.concat(rows, how="diagonal_relaxed").drop(table.collect_schema().names(), strict=False)
    table = table.with_columns(pl.lit(key).gather(pl.col(_FILE_NUMBER)) for key in by_file).drop(_FILE_NUMBER)
    if as_type in (TableType.POLARS, TableType.POLARS_LAZY):
        return table if as_type.is_lazy else table.collect()
    content = formats.write(table, temporary_file := new_temporary_file(), allow_pickle=False)
    return formats.read(LocalSource(temporary_file), content, as_type)


def _typed(partition: Mapping[str, Any], packed_types: str) -> dict[str, Any]:
    import pyarrow as pa

    from airflow_provider_barca.formats.arrow import fields

    known = {field.name: field.type for field in fields.unpack_schema(packed_types)} if packed_types else {}

    def typed(name: str, value: Any) -> pa.Scalar:
        if name not in known:
            return pa.scalar(value)
        kind = pa.string() if fields.is_text(known[name]) else known[name]
        return pa.scalar(None, kind) if value is None else fields.array_of([value_text(value)]).cast(kind)[0]

    return {name: typed(name, value) for name, value in partition.items()}
