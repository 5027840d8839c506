"""
Which delivered files, or which parts of a mapped result, a result was made from.

Each file and each map index starts a run of its own. Origins keep one run's result from passing for those of all.
Where Airflow batches such runs, each origin also has a *place*: the partition of its files or parts.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, combinations
from typing import NamedTuple

import msgspec

from airflow_provider_barca.datasets.run import agreed
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact, Label
from airflow_provider_barca.store.entries import task_run_hash
from airflow_provider_barca.store.partitions import Partition, partition_id

Origins = dict[str, str]
"""For a source, which is a drop or a mapped task's run, the files or map indexes that were taken from it."""

_PLACE = re.compile(r" @(\S*)\Z")
_INDEXES = re.compile(r"(?P<only>only )?map index (?P<listed>\d+(, \d+)*)")
_UNNAMED = re.compile(r"and [\d,]+ more \(\w+\)")


class Lost(NamedTuple):
    source: str
    item: str

    def __str__(self) -> str:
        return describe(self.source, f"map index {self.item}" if " #" in self.source else self.item)


def of_artifacts(started_by: Collection[Artifact]) -> Origins:
    """What these were made from, and which map indexes of their task they are."""
    found = [placed(artifact.origins, artifact.partition) for artifact in started_by]
    wholes: dict[str, dict[str, list[Artifact]]] = defaultdict(lambda: defaultdict(list))
    for part in started_by:
        if part.producer.map_count > 1:
            source = f"{part.dataset} in run {part.producer.run_id} #{task_run_hash(part.producer)}"
            wholes[source][partition_id(part.partition)].append(part)
    for source, results in wholes.items():
        is_short = any(len(parts) < part.parts for parts in results.values() for part in parts)
        # Parts that are not all of their results stay together, so that `fragments` finds them.
        for parts in [list(chain(*results.values()))] if is_short else results.values():
            indexes = f"{'only ' * is_short}map index {', '.join(str(part.producer.map_index) for part in parts)}"
            found.append(placed({source: indexes}, agreed(part.partition for part in parts)))
    return shared_origins(found)


def placed(origins: Origins, partition: Partition) -> Origins:
    """With `partition` as the place of those that have none."""
    return {key if _PLACE.search(key) else f"{key} @{partition_id(partition)}": each for key, each in origins.items()}


def source_of(key: str) -> str:
    return _PLACE.sub("", key)


def shared_origins(each: Iterable[Origins]) -> Origins:
    """The origins of a result that is made from all of these."""
    seen = defaultdict(set)
    for origins in each:
        for key, origin in origins.items():
            seen[key].add(origin)
    return {
        key: found.pop() if len(found) == 1 else listed(set().union(*map(_items, found))) for key, found in seen.items()
    }


def listed(items: Collection[str]) -> str:
    """As one origin."""
    return next(iter(items)) if len(items) == 1 else json.dumps(sorted(items))


def kept_by(label: Label, origins: Origins) -> Origins:
    """Of its inputs' origins, those of its own partitions. A source that has none there counts in full."""
    kept = {key: origin for own in _agreeing(origins, label.stands_for or [{}]) for key, origin in own.items()}
    sources = set(map(source_of, kept))
    kept |= {key: origin for key, origin in origins.items() if source_of(key) not in sources}
    flat = _without_places(kept)
    return kept if label.covers or any(flat[source_of(key)] != origin for key, origin in kept.items()) else flat


def by_partition(label: Label) -> dict[str, Origins]:
    """What each partition that it stands for was made from."""
    if not label.covers:
        return {partition_id(label.partition): _without_places(label.origins)}
    known = _agreeing({key: origin for key, origin in label.origins.items() if _PLACE.search(key)}, label.covers)
    return dict(zip(map(partition_id, label.covers), map(_without_places, known), strict=True))


def first_lost(older: Origins, newer: Origins) -> Lost | None:
    """A file or part that would be lost if a result of `newer` replaced one of `older`."""
    for source in sorted(older.keys() & newer.keys()):
        if older[source] != newer[source] and (lost := _items(older[source]) - _items(newer[source])):
            return Lost(source, min(lost))
    return None


def fragments(artifact: Artifact) -> Origins:
    """The mapped results of which this has only some parts, and no dimension to say so."""
    found = ((source, _INDEXES.fullmatch(origin)) for source, origin in _without_places(artifact.origins).items())
    return {source: parts[0] for source, parts in found if parts and parts["only"] and not artifact.partition}


def describe(source: str, origin: str) -> str:
    return f"{origin} of {source.rpartition(' #')[0] or source}"


def refuse_fragments(newest: list[Artifact]) -> list[Artifact]:
    """For whoever asks for a Dataset's newest result, rather than for that of one run."""
    for artifact in newest:
        for source, origin in fragments(artifact).items():
            raise BarcaError(
                f"{artifact.dataset} has no result that stands for all of its input: each map index started a run of "
                f"its own, and the newest, {artifact.producer.run_id}, read {describe(source, origin)}. Ask for one "
                "run's result by its id, add a dimension that tells the parts apart, or schedule the Dag on a step "
                "that takes the mapped step's whole output."
            )
    return newest


def _agreeing(origins: Origins, partitions: Sequence[Partition]) -> Iterator[Origins]:
    """For each partition, the origins whose places differ from it in no dimension."""

    @cache
    def by_terms(dimensions: frozenset[str]) -> dict[tuple[str, ...], Origins]:
        index: dict[tuple[str, ...], Origins] = defaultdict(dict)
        for key, origin in origins.items():
            terms = key.rpartition(" @")[2].split("/")
            index[tuple(term for term in terms if term.partition("=")[0] in dimensions)][key] = origin
        return index

    for partition in partitions:
        index, terms = by_terms(frozenset(partition)), partition_id(partition).split("/")
        subsets = (subset for size in range(len(terms) + 1) for subset in combinations(terms, size))
        yield {key: origin for subset in subsets for key, origin in index.get(subset, {}).items()}


def _without_places(origins: Origins) -> Origins:
    return shared_origins({source_of(key): origin} for key, origin in origins.items())


def _items(origin: str) -> set[str]:
    if indexes := _INDEXES.fullmatch(origin):
        return set(indexes["listed"].split(", "))
    with suppress(msgspec.DecodeError):
        # A stored reference may count its files instead of naming them.
        return {item for item in msgspec.json.decode(origin, type=set[str]) if not _UNNAMED.fullmatch(item)}
    return {origin}
