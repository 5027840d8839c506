"""The options of `@barca_task`, checked when the Dag is parsed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from airflow.sdk import Asset

from airflow_provider_barca.cache.options import Cache
from airflow_provider_barca.datasets.context import check_dimension_names
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import SERIALIZERS
from airflow_provider_barca.sinks.base import Sink
from airflow_provider_barca.utils.option_types import check_type, names_in

_EMIT_MODES = ("always", "changed", "never")


@dataclass(frozen=True)
class StepOptions:
    """They travel as one operator argument, because `default_args` would fill any that had a name of its own."""

    dataset: str | None = None
    serializer: str | None = None
    outputs: tuple[str, ...] = ()
    partition_on: tuple[str, ...] | None = None
    emit: str = "always"
    cache: Cache | None = None
    sinks: tuple[Sink, ...] = ()
    scope: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """The local names where the function was decorated, for its annotations."""

    @classmethod
    def split(cls, keywords: Mapping[str, Any]) -> tuple[StepOptions, dict[str, Any]]:
        """Our options among a decorator's keywords, and the rest, which are Airflow's."""
        names = cls.__dataclass_fields__
        ours = {name: value for name, value in keywords.items() if name in names}
        for name in ("outputs", "partition_on"):
            if (listed := ours.pop(name, None)) is not None:
                ours[name] = names_in(name, listed)
        check_type(bool | None, "True or False", multiple_outputs=keywords.get("multiple_outputs"))
        if isinstance(ours.get("dataset"), Asset):
            ours["dataset"] = ours["dataset"].name
        ours["cache"] = Cache.of(ours.get("cache"))
        return cls(**ours), {name: value for name, value in keywords.items() if name not in names}

    def __post_init__(self) -> None:
        check_type(str | None, "text", serializer=self.serializer, emit=self.emit)
        if self.serializer not in (None, *SERIALIZERS):
            raise BarcaError(f"There is no serializer {self.serializer!r}. Use one of: {', '.join(SERIALIZERS)}.")
        if self.emit not in _EMIT_MODES:
            raise BarcaError(f"emit={self.emit!r} is not known. Use one of: {', '.join(_EMIT_MODES)}.")
        if self.dataset is not None and not (isinstance(self.dataset, str) and self.dataset.strip()):
            raise BarcaError(f"dataset= takes a name, and {self.dataset!r} is not one.")
        are_names = all(name and name != "return_value" for name in self.outputs)
        if not are_names or len(set(self.outputs)) < len(self.outputs):
            raise BarcaError(f"outputs= takes distinct names other than 'return_value', not {self.outputs}.")
        check_dimension_names(self.partition_on or ())

    def __deepcopy__(self, memo: Any) -> StepOptions:
        return self  # Airflow copies operators, and a module in `scope` cannot be copied.

    def datasets(self, dag_id: str, task_id: str) -> dict[str | None, str]:
        """The Dataset of each declared output, or under None that of the whole result."""
        name = self.dataset or f"{dag_id}.{task_id}"
        return {output: f"{name}.{output}" for output in self.outputs} or {None: name}
