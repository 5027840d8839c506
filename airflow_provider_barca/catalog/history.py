"""A Dataset's results as people read them: one line each, with how the schema changed."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from typing import Any

from airflow_provider_barca.store.artifact import Artifact

Schema = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Version:
    result: Artifact
    changes: tuple[str, ...] = ()
    """How its schema differs from that of the version before it."""

    @cached_property
    def parts(self) -> list[Artifact]:
        return self.result.read_parts()

    @property
    def first(self) -> Artifact:
        return self.parts[0] if self.parts else self.result

    @property
    def rows(self) -> int | None:
        return self.result.rows

    @property
    def size_bytes(self) -> int:
        return sum(part.size_bytes for part in self.parts)

    @property
    def stored_at(self) -> dt.datetime:
        return self.result.stored_at

    @property
    def is_cache_hit(self) -> bool:
        return bool(self.parts) and all(part.cached_from for part in self.parts)

    def as_json(self) -> dict[str, Any]:
        first = self.first
        producer = self.first.producer
        return {
            "dataset": first.dataset,
            "partition": first.partition,
            "format": first.format,
            "rows": self.rows,
            "size_bytes": self.size_bytes,
            "schema": first.schema,
            "stored_at": self.stored_at,
            "cache_hit": self.is_cache_hit,
            **{name: getattr(producer, name) for name in ("dag_id", "task_id", "run_id", "run_after")},
            "paths": [part.path for part in self.parts],
        }


def newest_versions(results: Iterable[Artifact], count: int) -> list[Version]:
    """The first `count` of `results`, which come newest first. One more is taken, to compare schemas with."""
    taken = list(islice(results, count + 1))
    return [
        Version(result, schema_changes(before.schema, result.schema) if before else ())
        for result, before in zip_longest(taken[:count], taken[1:])
    ]


def schema_changes(before: Schema | None, after: Schema | None) -> tuple[str, ...]:
    if before == after:
        return ()
    if before is None or after is None:
        return ("now a table" if before is None else "no longer a table",)
    old = dict(before)
    new = dict(after)
    return (
        *(f"added {name} ({kind})" for name, kind in new.items() if name not in old),
        *(f"removed {name}" for name in old if name not in new),
        *(f"{name}: {old[name]} to {kind}" for name, kind in new.items() if old.get(name, kind) != kind),
    ) or ("columns reordered",)


def age_text(moment: dt.datetime) -> str:
    seconds = max((dt.datetime.now(dt.UTC) - moment).total_seconds(), 0)
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{seconds:.0f} s"
