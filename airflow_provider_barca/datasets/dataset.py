"""`BarcaDataset`, and selections of its partitions."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

from airflow.sdk import Asset

from airflow_provider_barca.compat.stores import open_catalog
from airflow_provider_barca.datasets import yields
from airflow_provider_barca.datasets.context import StepContext, retyped
from airflow_provider_barca.datasets.inputs import Input, Taken
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.partitions import Partition, Selector, check_dimensions, make_value
from airflow_provider_barca.utils.option_types import check_type


class _Selectable(Input):
    """Selectors combine: `sales.partition(store="north").last("ds")`."""

    def partition(self, **values: Any) -> Selection:
        """The partitions whose dimensions have these values. A list allows several, and templates work."""
        selection = self._selection(list(values))
        return replace(selection, values={**selection.values, **values})

    def between(self, **ranges: tuple[Any, Any]) -> Selection:
        """The partitions whose dimensions lie in these ranges, both ends included."""
        for name, ends in ranges.items():
            if not (isinstance(ends, tuple | list) and len(ends) == 2):
                raise BarcaError(f"between() takes a first and a last value: {name}=(first, last), not {ends!r}.")
        selection = self._selection(list(ranges))
        return replace(selection, ranges={**selection.ranges, **ranges})

    def last(self, dimension: str) -> Selection:
        """The partitions that have the greatest value of `dimension`."""
        check_type(str, "a dimension's name", dimension=dimension)
        return replace(self._selection([dimension]), greatest=dimension)

    def _selection(self, dimensions: list[str]) -> Selection:
        if not dimensions:
            raise BarcaError("A selector needs a dimension, as in partition(ds=...). For every partition, use all().")
        check_dimensions(dimensions)
        return self if isinstance(self, Selection) else Selection(self.asset)


class BarcaDataset(Asset, _Selectable):
    """
    The results of a `@barca_task`, by default named `<dag_id>.<task_id>`.

    It is an Airflow `Asset`: schedule a Dag on it, and pass it to a step to read what it holds.
    """

    def __init__(self, name: str) -> None:
        check_type(str, "a Dataset's name", name=name)
        super().__init__(name)

    @property
    def asset(self) -> Asset:
        return self

    def all(self) -> Selection:
        """The newest result of every partition."""
        return Selection(self)

    def take(self, run: StepContext) -> Taken:
        return yields.for_run(self.name, run)

    def dimensions_asked(self, run: StepContext) -> Collection[str]:
        # One that has no result yet may be about to get its first from this run.
        return newest.dimensions if (newest := open_catalog(self.name, run.store).newest()) else run.varied

    def __repr__(self) -> str:
        return f"BarcaDataset({self.name!r})"


@dataclass(frozen=True)
class Selection(_Selectable):
    """Some partitions of a Dataset. It is not an Asset, because Assets of one name are equal."""

    dataset: Asset
    values: dict[str, Any] = field(default_factory=dict)
    ranges: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    greatest: str | None = None

    def __hash__(self) -> int:
        return hash(self.dataset.name)  # So that it can be a key of `testing.run`'s inputs.

    @property
    def asset(self) -> Asset:
        return self.dataset

    @property
    def selector(self) -> Selector:
        between = {name: (make_value(name, a), make_value(name, b)) for name, (a, b) in self.ranges.items()}
        return replace(Selector.of(self.values), between=between, last=self.greatest)

    @property
    def templates(self) -> Any:
        return [self.values, self.ranges]

    def rendered(self, render: Callable[[Any], Any], run: StepContext) -> Selection:
        values = {
            name: value if value == self.values[name] else retyped(value, name, run.partition)
            for name, value in render(self.values).items()
        }
        return replace(self, values=values, ranges=render(self.ranges))

    def take(self, run: StepContext) -> Taken:
        # Not what happened to match: a result's dimensions must not depend on how many partitions there are yet.
        partition = {name: values[0] for name, values in self.selector.among.items() if len(values) == 1}
        return replace(yields.selected(self.dataset.name, self.selector, run), partition=partition)

    def test_partition(self, run: StepContext) -> Partition:
        return yields.newest_tested_or_real(self.dataset.name, run).partition if "{{" in repr(self) else {}
