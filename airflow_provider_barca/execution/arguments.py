"""A step's arguments: first as references, which say what the step depends on, and only then as values."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import wrapt

from airflow_provider_barca.datasets.inputs import Input, is_input
from airflow_provider_barca.datasets.provenance import Provenance
from airflow_provider_barca.decorators.ancestors import Ancestors
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.execution.annotations import Annotations
from airflow_provider_barca.execution.splitting import Call
from airflow_provider_barca.formats import TableType, add_connection_note, duckdb_connection, input_views, table_type
from airflow_provider_barca.ingest import discard_temporary_files
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.batch import Batch
from airflow_provider_barca.store.delivery import Delivery
from airflow_provider_barca.store.partitions import Partition, agreed
from airflow_provider_barca.store.reading import is_unread, read_as
from airflow_provider_barca.utils.nesting import find, holds, substitute

log = logging.getLogger(__name__)

_NAMED_IN_THE_LOG = 20


class Arguments:
    """
    :ivar given: each parameter's argument, with artifacts and deliveries unread.
    :ivar partitions: the dimensions that each input carries.
    """

    def __init__(
        self, function: Callable[..., Any], call: Call, ancestors: Ancestors, partition_on: Collection[str] | None
    ) -> None:
        self._run = call.run
        self.signature = inspect.signature(function)
        self._positional = len(call.args)
        self._keywords = list(call.kwargs)
        self.provenance = Provenance(call.run)
        self.provenance.inherit(ancestors.results, ancestors.read_times)
        self.partitions: list[Partition] = []
        given = dict(self.signature.bind_partial(*call.args, **call.kwargs).arguments)
        for value in [*given.values(), *call.mapped_over]:
            self.provenance.add_upstream(items := list(find(value, is_unread)))
            self.partitions.append(agreed(item.partition for item in items))
        self.given = substitute(given, is_input, self._take)
        if partition_on is not None and call.run.batches_events:
            merged = {name for event in call.run.events for name in event.partition} - set(partition_on)
            self.given = {name: _as_batch(value, merged) for name, value in self.given.items()}

    def value_of(self, name: str) -> Any:
        """The argument of that name, also among `**kwargs`; None if there is none."""
        return self.by_name(self.given).get(name)

    @contextmanager
    def read(self, annotations: Annotations) -> Iterator[tuple[list[Any], dict[str, Any]]]:
        """The values to call the function with. Lazy ones stay readable until the block ends."""
        try:
            self.check_deliveries()
            # Turns extension downloads off: now, or as soon as the step itself imports DuckDB.
            wrapt.register_post_import_hook(lambda _: duckdb_connection(), "duckdb")
            values: Any = {name: self._read(name, annotations) for name in self.given}
            named = self.by_name(values)
            with input_views({name: value for name, value in named.items() if table_type(value) is TableType.DUCKDB}):
                positional = inspect.BoundArguments(self.signature, values).args[: self._positional]
                yield list(positional), {name: named[name] for name in self._keywords}
        except Exception as error:
            self.check_deliveries()  # A file that changed while it was read explains any other error.
            add_connection_note(error)
            raise
        finally:
            discard_temporary_files()
        self.check_deliveries()

    def check_deliveries(self) -> None:
        for delivery in find(self.given, lambda item: isinstance(item, Delivery)):
            delivery.check_unchanged()

    def _take(self, source: Input) -> Batch:
        taken = source.take(self._run)
        self.provenance.add_taken(source.asset.name, taken)
        self.partitions.append(taken.partition)
        items = taken.items
        more = f", and {len(items) - _NAMED_IN_THE_LOG} more" if len(items) > _NAMED_IN_THE_LOG else ""
        log.info(
            "%s yields %s%s.", source.asset.name, ", ".join(map(str, items[:_NAMED_IN_THE_LOG])) or "nothing", more
        )
        return items

    def _read(self, name: str, annotations: Annotations) -> Any:
        value = self.given[name]
        is_empty = type(value) is list and not value
        if not (is_empty or holds(value, lambda item: is_unread(item) or table_type(item) or type(item) is Batch)):
            return value
        annotation = annotations.of(name)
        kind = self.signature.parameters[name].kind
        try:
            if kind is inspect.Parameter.VAR_POSITIONAL:
                return tuple(read_as(item, annotation) for item in value)
            if kind is inspect.Parameter.VAR_KEYWORD:
                return {key: read_as(item, annotation) for key, item in value.items()}
            return read_as(value, annotation)
        except BarcaError as error:
            error.args = (f"The parameter {name!r} cannot be filled. {error}",)
            raise

    def by_name(self, values: Mapping[str, Any]) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for name, value in values.items():
            is_keywords = self.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            named.update(value if is_keywords else {name: value})
        return named


def _as_batch(value: Any, merged: set[str]) -> Any:
    """For a step that takes a whole batch, a batch of one looks like any other: its dimensions are columns."""
    items = value if isinstance(value, Batch) else [value]
    if len(items) == 1 and isinstance(items[0], Artifact | Delivery) and merged & items[0].partition.keys():
        return Batch([replace(items[0], adds_dimensions=True)])
    return value
