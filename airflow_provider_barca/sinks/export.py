"""All the sinks of one step, written from what it stored: each under a lock, and only if the result outranks."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from jinja2 import Environment

from airflow_provider_barca.compat.stores import open_store
from airflow_provider_barca.compat.task_states import AirflowTaskStates
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.sinks.base import Export, Sink, Target
from airflow_provider_barca.sinks.records import SinkRecords, Writer
from airflow_provider_barca.store.artifact import Artifact
from airflow_provider_barca.store.names import short_hash

SCRATCH_EXPORTS: ContextVar[str | None] = ContextVar("barca_scratch_exports", default=None)
"""While it names a folder, every sink writes under that, whatever its path says."""


def export_all(
    sinks: Sequence[Sink], artifacts: Mapping[str | None, Artifact], names: Mapping[str, Any], environment: Environment
) -> None:
    """Try every sink, then fail if any did. `names` are what the paths see, beside each artifact's `output`."""
    failures: list[tuple[Sink, Exception]] = []
    for sink in sinks:
        try:
            targets = {
                sink.render({**names, "output": output} if output else names, environment): artifact
                for output, artifact in artifacts.items()
            }
            if len(targets) < len(artifacts):
                raise BarcaError(f"The outputs {list(artifacts)} need a path each. Put {{{{ output }}}} in it.")
            for url, artifact in targets.items():
                export(sink, _redirected(sink, url), artifact, _records(artifact))
        except Exception as error:
            failures.append((sink, error))
    if failures:
        reasons = [f"The sink {sink.path!r} failed. {error}" for sink, error in failures]
        raise BarcaError("\n".join(reasons)) from failures[0][1]


def export(sink: Sink, url: str, artifact: Artifact, records: SinkRecords) -> None:
    content = short_hash(artifact.digest, repr(artifact.details), repr(sink), repr(artifact.partition))
    try:
        with _locked(url, sink.target(url, artifact), artifact, content, records) as held:
            _apply(sink, sink.write, held)
    except InexactError as error:
        raise BarcaError(
            f"Its format cannot hold the result exactly: {error}. Convert that, or export in another format."
        ) from error
    except OSError as error:
        raise BarcaError(f"{error}. Check that folder, its permissions and its free space.") from error


def empty_exports(sinks: Sequence[Sink], result: Artifact, names: Mapping[str, Any], environment: Environment) -> None:
    """Empty each target that holds the partition of a result with no parts."""
    records = _records(result)
    for sink in sinks:
        try:
            url = sink.render(names, environment)
        except BarcaError:
            continue  # Its path needs the arguments of a map index, so it is no target of this result.
        url = _redirected(sink, url)
        if target := sink.target_to_empty(url, result, records):
            with _locked(url, target, result, result.content_digest, records) as held:
                holds = [(each.dataset, each.partition) for each in held.written.writers.values()]
                if not target.is_shared or holds == [(result.dataset, result.partition)]:
                    _apply(sink, sink.empty, held)


@contextmanager
def _locked(url: str, target: Target, result: Artifact, content: str, records: SinkRecords) -> Iterator[Export]:
    writer = Writer.of(result, content)
    with tempfile.TemporaryDirectory(prefix="barca-") as staging, records.hold(target.identity) as (written, guard):
        written.root = target.root
        yield Export(url, result, target, writer, written, content, guard, Path(staging), records)


def _apply(sink: Sink, change: Callable[[Export], None], held: Export) -> None:
    """Make the change unless an earlier writer outranks this one, and record it."""
    sink.check(held)
    is_whole = not held.target.is_ranked_in_parts
    if is_whole and held.yields_to(held.written.writers.values(), held.target.location):
        return
    change(held)
    if is_whole:
        held.written.writers = {"": held.writer}
    held.written.content = held.content
    held.save_record()


def _records(artifact: Artifact) -> SinkRecords:
    scratch = SCRATCH_EXPORTS.get()
    return SinkRecords(open_store(f"{scratch}/.records") if scratch else artifact.store, AirflowTaskStates())


def _redirected(sink: Sink, url: str) -> str:
    return sink.redirect(url, scratch) if (scratch := SCRATCH_EXPORTS.get()) else url
