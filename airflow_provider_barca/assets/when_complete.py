"""`when_complete`, as a Dag file sees it."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, Literal, NoReturn

from airflow.sdk import Asset

from airflow_provider_barca.assets.file_drop import FileDrop
from airflow_provider_barca.assets.watched import WatchedAsset, checked_name
from airflow_provider_barca.datasets.context import StepContext, check_dimension_names
from airflow_provider_barca.datasets.dataset import BarcaDataset
from airflow_provider_barca.datasets.inputs import Input
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.listing.patterns import Pattern
from airflow_provider_barca.listing.timing import seconds
from airflow_provider_barca.store.partitions import Value, check_dimensions, make_value, value_text
from airflow_provider_barca.triggers.watchers import BarcaCompletionTrigger
from airflow_provider_barca.utils.option_types import names_in, shown

MAX_EXPECTED = 100_000
_TOO_MANY = f"expect= comes to over {MAX_EXPECTED:,} partitions for one run. Add a dimension to per=."


class _Completion(WatchedAsset, Input):
    """A step can be given a `FileDrop`, so people give it this too. It must not arrive there as a mere Asset."""

    @property
    def asset(self) -> Asset:
        return self

    @property
    def awaited(self) -> list[str]:
        return self.definition["datasets"]

    def take(self, run: StepContext) -> NoReturn:
        drops = self.definition.get("drops", {})
        named = (f"the FileDrop {name}" if name in drops else repr(BarcaDataset(name)) for name in self.awaited)
        raise BarcaError(
            f"{self.name} starts runs, but holds no data. Keep it in schedule=, and give the step {' or '.join(named)}."
        )


def when_complete(
    *datasets: BarcaDataset | FileDrop | str,
    per: str | Sequence[str],
    name: str,
    expect: Mapping[str, Iterable[Any]] | None = None,
    timeout: dt.timedelta | float | None = None,
    existing: Literal["process", "ignore"] = "process",
) -> Asset:
    """
    An Asset that starts a run for a value of `per` once all of its parts have come, and again on each change.

    :param per: the dimension, such as "ds", that becomes the run's partition; or several.
    :param name: the Asset's name. What it has already started runs for is kept under that name.
    :param expect: the values of other dimensions that must all be there. Each applies to the Datasets that have it.
    :param timeout: this long after the first part came, a run starts and fails, naming what is missing.
    :param existing: whether values that are complete when it first looks start runs too.
    """
    if not datasets or not all(isinstance(each, BarcaDataset | FileDrop | str) for each in datasets):
        raise BarcaError(
            "when_complete takes one or more whole BarcaDatasets, their names, or FileDrops, each as an argument of "
            f"its own, not {list(datasets)}."
        )
    names = sorted({each if isinstance(each, str) else each.name for each in datasets})
    if checked_name(name) in names:
        raise BarcaError(f"name={name!r} is that of a Dataset which it waits for. Give when_complete one of its own.")
    if not (dimensions := sorted(set(names_in("per", per)))):
        raise BarcaError(f'per= of {name} is empty. Name a dimension, as in per="ds".')
    check_dimension_names(dimensions)
    drops = {each.name: each.definition for each in datasets if isinstance(each, FileDrop)}
    for drop in drops.values():
        if lacking := set(dimensions) - set(Pattern.parse(drop["path"]).dimensions):
            raise BarcaError(f"per= of {name} names {min(lacking)}, but {drop['path']} has no {{{min(lacking)}}}.")
    return _Completion(
        name,
        BarcaCompletionTrigger,
        datasets=names,
        per=dimensions,
        expect=_expected({} if expect is None else expect, dimensions),
        timeout=None if timeout is None else seconds("timeout", timeout),
        existing=existing,
        **({"drops": drops} if drops else {}),
    )


def _expected(expect: Mapping[str, Iterable[Any]], per: Sequence[object]) -> dict[str, list[Value]]:
    if not isinstance(expect, Mapping):
        raise BarcaError(f'expect= is a dict such as {{"store": ["north", "south"]}}, not {shown(expect)}.')
    check_dimensions(list(expect))
    expected = {}
    for dimension, given in expect.items():
        values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if len(values := list(islice(values, MAX_EXPECTED + 1))) > MAX_EXPECTED:
            raise BarcaError(_TOO_MANY)
        # Sorted, because a set comes in another order at each parse, which would restart the watcher.
        expected[dimension] = sorted({make_value(dimension, value) for value in values}, key=value_text)
        if dimension in per or not expected[dimension]:
            raise BarcaError(f"expect= needs one or more values of {dimension!r}, and no dimension that per= names.")
    if math.prod(map(len, expected.values())) > MAX_EXPECTED:
        raise BarcaError(_TOO_MANY)
    return expected
