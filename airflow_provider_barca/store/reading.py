"""From artifacts and deliveries to the values that an annotation asks for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, get_origin

from airflow_provider_barca import ingest
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import File, TableType, table_type
from airflow_provider_barca.store.artifact import LISTS_PARTS, Artifact
from airflow_provider_barca.store.batch import Batch, PerPartition
from airflow_provider_barca.store.delivery import Delivery
from airflow_provider_barca.store.hive_keys import read_with_keys
from airflow_provider_barca.store.type_hints import TypeHint
from airflow_provider_barca.utils.nesting import holds, like, substitute


def is_unread(value: Any) -> bool:
    """Whether `value` stands for data that is still in its file."""
    return isinstance(value, Artifact | Delivery)


def read_as(value: Any, annotation: Any) -> Any:
    """`value` with each artifact and delivery in it read as `annotation` asks."""
    return _read(value, TypeHint(annotation))


def load_as(value: Any, as_type: Any) -> Any:
    """`read_as`, for the `as_type=` of `get` and `Artifact.load`."""
    is_annotation = isinstance(as_type, type) or get_origin(as_type) or type(as_type).__module__.startswith("typing")
    if not (as_type is None or is_annotation):
        raise BarcaError(f"as_type= takes a type, such as polars.DataFrame, not {as_type!r:.100}.")
    return read_as(value, as_type)


def read_as_returned(value: Any) -> Any:
    """`value` as its task returned it, which is how plain tasks, operators and templates get it."""

    def read(item: Artifact | Delivery | PerPartition) -> Any:
        if isinstance(item, PerPartition):
            return _as_one(item.values)
        if isinstance(item, Delivery):
            item.check_unchanged()
            return item.file()
        if item.returned == LISTS_PARTS:
            return read_as_returned(list(item.read_parts()))
        return read_as_returned(item.store.unpack(item)) if item.holds_row else item.store.load(item)

    return substitute(value, lambda item: is_unread(item) or isinstance(item, PerPartition), read)


def _as_one(results: list[Artifact]) -> Any:
    """The results of a step's calls, for a task that runs only once: tables as one table, and lists as one list."""
    if len(results) <= 1:
        return read_as_returned(results[0]) if results else None
    if (kind := results[0].table_type) and all(result.table_type for result in results):
        return results[0].store.load_table(Batch.of(results), kind)
    values = read_as_returned(results)
    if all(isinstance(value, list) for value in values):
        return [item for value in values for item in value]
    raise BarcaError(
        f"{results[0].producer} was called for {len(results)} partitions, and its results are not all tables or all "
        "lists, so they cannot be given as one. Make this task a @barca_task, which is called for each partition too, "
        "or give that step partition_on=() so that it takes the whole batch."
    )


def _read(value: Any, hint: TypeHint) -> Any:
    if isinstance(value, Batch) and len(value) == 1:
        if hint.is_for_many and not _stands_for_a_list_of_one(value[0], hint.of_item(0)):
            # A stored list is the list that was asked for, unless a list of lists was.
            lone = _read(value[0], hint.of_item(0))
            return lone if isinstance(lone, list | tuple) and not hint.of_item(0).is_for_many else [lone]
        value = value if hint.is_for_many else value[0]
    if is_unread(value):
        if hint.is_for_many and not hint.readers and _stands_for_a_list_of_one(value, hint.of_item(0)):
            return [_read(value, hint.of_item(0))]
        return _read_artifact(value, hint) if isinstance(value, Artifact) else _read_delivery(value, hint)
    if (kind := table_type(value)) and hint.readers and kind not in hint.readers:
        raise BarcaError(
            f"A {kind.value} that was not stored as a table of its own cannot be read as {hint}. "
            "Ask for the type that it has, or have a step return the table."
        )
    if isinstance(value, list) and not value and hint.readers and not hint.is_for_many:
        if hint.allows_none:
            return None
        raise BarcaError(f"One table was asked for, but none was produced. To allow that, ask for `{hint} | None`.")
    if not holds(value, is_unread):
        return [] if isinstance(value, Batch) else value
    if isinstance(value, dict):
        if hint.readers:
            raise BarcaError(
                f"One table was asked for, but there are the outputs {list(value)}. Pass one: result[key]."
            )
        return {key: _read(item, hint.of_value(key)) for key, item in value.items()}
    if not hint.is_for_many:
        if hint.readers:
            return _unite(value, hint)
        if hint.is_for(Artifact) or hint.is_for(File):
            raise BarcaError(f"One {hint} was asked for, but there is a list of {len(value)}. Ask for list[{hint}].")
    return like(value, [_read(item, hint.of_item(position)) for position, item in enumerate(value)])


def _stands_for_a_list_of_one(item: Artifact | Delivery, hint: TypeHint) -> bool:
    """Whether `list[T]` must wrap it. A JSON or pickled result may be a list itself, and a table or a file is none."""
    return isinstance(item, Delivery) or bool(item.table_type) or item.format == "file" or hint.is_for(Artifact)


def _read_artifact(artifact: Artifact, hint: TypeHint) -> Any:
    store = artifact.store
    if hint.is_for(Artifact):
        return artifact
    if artifact.returned == LISTS_PARTS:
        return _read(Batch(artifact.read_parts()), hint)
    if artifact.holds_row:
        return _read(store.unpack(artifact), hint)
    if artifact.format == "file":
        if hint.readers:
            return ingest.read_delivered([store.open_file(artifact)], hint.readers[0], {}, [artifact.columns_to_add])
        if hint.is_for(bytes):
            return store.load_bytes(artifact)
        return store.open_file(artifact) if hint.is_for(File) else store.load(artifact)
    if not artifact.table_type or (artifact.format == "pickle" and not hint.readers):
        return store.load(artifact)
    if hint.is_for(File):
        return store.open_file(artifact)
    return store.load(artifact, _reader(hint, artifact.table_type))


def _read_delivery(delivery: Delivery, hint: TypeHint) -> Any:
    if hint.is_for(Artifact):
        raise BarcaError(f"{delivery} is a delivered file, not an Artifact. Ask for a File.")
    if hint.is_for(bytes):
        return delivery.file().read_bytes()
    is_table = ingest.is_table_file(delivery.key) or "format" in delivery.read_options
    if hint.is_for(File) or not (is_table or hint.readers):
        return delivery.file()
    return _read_deliveries([delivery], _reader(hint))


def _read_deliveries(deliveries: Sequence[Delivery], reader: TableType) -> Any:
    if any(each.key_types or None in each.columns_to_add.values() for each in deliveries):
        return read_with_keys(deliveries, reader)
    files = [each.file() for each in deliveries]
    columns = [each.columns_to_add for each in deliveries]
    return ingest.read_delivered(files, reader, deliveries[0].read_options, columns)


def _unite(value: Sequence[Any], hint: TypeHint) -> Any:
    items = [item for item in _flattened(value) if not is_none(item)]
    if not items:
        return _read([], hint)
    if all(isinstance(item, Artifact) and item.table_type for item in items):
        return items[0].store.load_table(items, _reader(hint, items[0].table_type))
    if all(isinstance(item, Delivery) for item in items):
        if all(item.read_options == items[0].read_options for item in items):
            return _read_deliveries(items, _reader(hint))
        raise BarcaError(f"Files with different read_options cannot be read as one table. Ask for list[{hint}].")
    odd = next(item for item in items if not (isinstance(item, Artifact) and item.table_type))
    raise BarcaError(
        f"One table was asked for, but {odd!s:.200} is not a stored table like the rest. Ask for list[{hint}]."
    )


def _flattened(value: Sequence[Any]) -> list[Any]:
    return [leaf for item in value for leaf in (_flattened(item) if isinstance(item, list | tuple) else [item])]


def is_none(item: Any) -> bool:
    if isinstance(item, Artifact) and item.format == "json" and item.size_bytes == len(b"null"):
        return item.store.load(item) is None
    return item is None


def _reader(hint: TypeHint, returned: TableType | None = None) -> TableType:
    if hint.readers:
        return returned if returned in hint.readers else hint.readers[0]
    if hint.is_open:
        return TableType.PANDAS
    raise BarcaError(
        f"A table cannot be read as {hint}. Ask for one of the classes {', '.join(each.value for each in TableType)}."
    )
