"""
Which delivered files, or which parts of a mapped result, a result was made from.

Each file and each map index starts a run of its own. Origins keep one run's result from passing for those of all.
"""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

import msgspec

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.entries import task_run_hash
from airflow_provider_barca.store.names import short_hash
from airflow_provider_barca.store.partitions import partition_id

Origins = dict[str, str]
"""For a drop or a mapped task's run, the files or map indexes that were taken from it."""

_INDEXES = re.compile(r"(?P<only>only )?map index (?P<listed>\d+(, \d+)*)")
_UNNAMED = re.compile(r"and [\d,]+ more \(\w+\)")
_MOST_NAMED = 20


def of_artifacts(started_by: Collection[Artifact]) -> Origins:
    """What these were made from, and which map indexes of their task they are."""
    wholes = defaultdict(list)
    for part in started_by:
        if part.producer.map_count > 1:
            wholes[f"{part.dataset} in run {part.producer.run_id} #{task_run_hash(part.producer)}"].append(part)
    own = {whole: _indexes(parts) for whole, parts in wholes.items()}
    return shared_origins([*(artifact.origins for artifact in started_by), own])


def shared_origins(each: Iterable[Origins]) -> Origins:
    """The origins of a result that is made from all of these."""
    seen = defaultdict(set)
    for origins in each:
        for source, origin in origins.items():
            seen[source].add(origin)
    return {
        source: found.pop() if len(found) == 1 else listed(set().union(*map(_items, found)))
        for source, found in seen.items()
    }


def listed(items: Collection[str]) -> str:
    """As one origin. It travels in every reference, so many are told by their digest."""
    ordered = sorted(items)
    if len(ordered) > _MOST_NAMED:
        ordered = [ordered[0], f"and {len(ordered) - 1:,} more ({short_hash(*ordered)})"]
    return ordered[0] if len(ordered) == 1 else json.dumps(ordered)


def lone(origins: Origins) -> Origins:
    """Those that name one file or part."""
    return {source: origin for source, origin in origins.items() if len(_items(origin)) == 1}


def covers(origin: str, other: str) -> bool:
    """Whether a result of `origin` may replace one of `other`: it has all the same files or parts."""
    return _items(origin) >= _items(other)


def may_cover(origin: str, other: str) -> bool:
    """As `covers`, as far as the files or parts of `origin` are named."""
    return covers(origin, other) or any(map(_UNNAMED.fullmatch, _items(origin)))


def may_overlap(origin: str, other: str) -> bool:
    """Whether they have a file or part in common, as far as they are named."""
    ours, theirs = _items(origin), _items(other)
    return bool(ours & theirs) or any(map(_UNNAMED.fullmatch, ours | theirs))


def fragments(artifact: Artifact) -> Origins:
    """The mapped results of which this has only some parts, and no dimension to say so."""
    found = ((source, _INDEXES.fullmatch(origin)) for source, origin in artifact.origins.items())
    return {source: parts[0] for source, parts in found if parts and parts["only"] and not artifact.partition}


def describe(source: str, origin: str) -> str:
    return f"{origin} of {source.rpartition(' #')[0]}"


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


def _indexes(parts: list[Artifact]) -> str:
    taken = Counter(partition_id(part.partition) for part in parts)
    is_short = any(taken[partition_id(part.partition)] < part.parts for part in parts)
    return f"{'only ' * is_short}map index {', '.join(str(part.producer.map_index) for part in parts)}"


def _items(origin: str) -> set[str]:
    if indexes := _INDEXES.fullmatch(origin):
        return set(indexes["listed"].split(", "))
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(origin, type=set[str])
    return {origin}
