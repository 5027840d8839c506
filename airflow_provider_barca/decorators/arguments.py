"""A step's arguments: first as references, which say what the step depends on, and only then as values."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import wrapt

from airflow_provider_barca.batch import Batch
from airflow_provider_barca.datasets.inputs import Input, partitions_in
from airflow_provider_barca.datasets.origins import placed, shared_origins
from airflow_provider_barca.datasets.run import Run, agreed
from airflow_provider_barca.datasets.yields import starting_artifacts
from airflow_provider_barca.decorators.annotations import Annotations
from airflow_provider_barca.delivered import discard_spools
from airflow_provider_barca.delivery import Delivery
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import Reader, add_connection_note, duckdb_connection, input_views, table_type
from airflow_provider_barca.nesting import find, holds, substitute
from airflow_provider_barca.reading import is_unread, read_as
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.partitions import Partition, value_text

log = logging.getLogger(__name__)

_NAMED_IN_THE_LOG = 20


def is_input(value: Any) -> bool:
    return isinstance(value, Input)


class Arguments:
    """
    :ivar given: each parameter's argument, with artifacts and deliveries unread.
    :ivar upstream: the artifacts among them that other tasks gave.
    :ivar spans: the partitions that each input holds.
    :ivar partitions: the dimensions that each input carries.
    :ivar origins: the delivered file, or the part of a mapped result, that the inputs stem from.
    """

    def __init__(
        self, function: Callable[..., Any], args: Collection[Any], kwargs: Mapping[str, Any], run: Run
    ) -> None:
        self.signature = inspect.signature(function)
        self.given = self.signature.bind_partial(*args, **kwargs).arguments
        self._positional, self._keywords = len(args), list(kwargs)
        upstream = [list(find(value, is_unread)) for value in self.given.values()]
        self.spans = [partitions_in(items) for items in upstream]
        self.upstream = [item for items in upstream for item in items if isinstance(item, Artifact)]
        self._origins = [placed(artifact.origins, artifact.partition) for artifact in self.upstream]
        _check_starting_partitions(list(find(self.given, is_input)), run)
        self.given = substitute(dict(self.given), is_input, lambda source: self._take(source, run))
        self.partitions: list[Partition] = [agreed(span) for span in self.spans]
        self.origins = shared_origins(self._origins)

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
            with input_views({name: value for name, value in named.items() if table_type(value) is Reader.DUCKDB}):
                positional = inspect.BoundArguments(self.signature, values).args[: self._positional]
                yield list(positional), {name: named[name] for name in self._keywords}
        except Exception as error:
            self.check_deliveries()  # A file that changed while it was read explains any other error.
            add_connection_note(error)
            raise
        finally:
            discard_spools()
        self.check_deliveries()

    def check_deliveries(self) -> None:
        for delivery in find(self.given, lambda item: isinstance(item, Delivery)):
            delivery.check_unchanged()

    def _take(self, source: Input, run: Run) -> Batch:
        taken = source.take(run)
        self.spans.append(source.partitions_of(taken))
        self._origins.append(source.placed_origins(taken, run))
        more = f", and {len(taken) - _NAMED_IN_THE_LOG} more" if len(taken) > _NAMED_IN_THE_LOG else ""
        log.info("%s yields %s%s.", source.asset.name, ", ".join(map(str, taken[:_NAMED_IN_THE_LOG])), more)
        return taken

    def _read(self, name: str, annotations: Annotations) -> Any:
        value = self.given[name]
        if not (holds(value, lambda item: is_unread(item) or table_type(item)) or (type(value) is list and not value)):
            return value
        annotation, kind = annotations.of(name), self.signature.parameters[name].kind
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


def _check_starting_partitions(inputs: list[Input], run: Run) -> None:
    """Under `a & b`, Airflow starts a run once each has had an event, whichever partitions those were for."""
    seen: dict[str, tuple[str, set[str]]] = {}
    for name in sorted({source.asset.name for source in inputs if source is source.asset}):
        partitions = partitions_in(starting_artifacts(name, run))
        for dimension in {dimension for partition in partitions for dimension in partition}:
            values = {value_text(partition[dimension]) for partition in partitions if dimension in partition}
            other, its_values = seen.setdefault(dimension, (name, values))
            if values != its_values:
                raise BarcaError(
                    f"This run was started by {other} for {dimension}={'|'.join(sorted(its_values))} and by {name} for "
                    f"{dimension}={'|'.join(sorted(values))}, which do not belong together. Schedule the Dag on "
                    f"when_complete(..., per={dimension!r}), which starts a run for each value that both have."
                )
