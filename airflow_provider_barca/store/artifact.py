"""`Artifact`: one stored result, and the reference that names it in XCom rows, events and the catalog."""

from __future__ import annotations

import datetime as dt
import re
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.model import EXTENSIONS, Content
from airflow_provider_barca.store.partitions import Partition, make_partition, partition_id
from airflow_provider_barca.store.records import FORMAT_VERSION, parse_record

if TYPE_CHECKING:
    from airflow_provider_barca.store.store import Store

ARTIFACTS_FOLDER = "artifacts/"
HOLDS_ROW = "xcom row"
KEY_PATTERN = re.compile(
    ARTIFACTS_FOLDER + r"([A-Za-z0-9_-][A-Za-z0-9_.-]{0,127}/){2}[0-9a-f]{32}(\.[A-Za-z0-9]{1,16})?"
)

Moment = Annotated[dt.datetime, msgspec.Meta(tz=True)]


@dataclass(frozen=True)
class Producer:
    """The attempt of a task that made an artifact."""

    dag_id: str
    task_id: str
    run_id: str
    run_after: Moment
    map_index: int = -1
    map_count: int = 1
    """How many map indexes the task has."""
    attempt: str = ""
    """The id of the task instance, which is new for each try."""
    host: str = ""
    pushes_xcom: bool = True
    clears: int = 0
    """How often tasks of the run had been cleared."""

    def __str__(self) -> str:
        index = f"[{self.map_index}]" if self.map_index >= 0 else ""
        return f"{self.dag_id}.{self.task_id}{index} in run {self.run_id}"


@dataclass(frozen=True)
class Label:
    """What an artifact is a result of."""

    producer: Producer
    _: KW_ONLY
    dataset: str | None = None
    """None for what a plain task pushed."""
    partition: Partition = field(default_factory=dict)
    parts: int = 1
    """At most this many of the producer's map indexes share the partition."""
    origins: dict[str, str] = field(default_factory=dict)
    """Which file of a drop, or which part of a mapped result, it was made from."""
    covers: list[Partition] = field(default_factory=list)
    """For a merged result, the partitions that it holds together. They have dimensions that `partition` lacks."""

    @property
    def stands_for(self) -> list[Partition]:
        """The partitions that this is a result for. An unpartitioned result has none."""
        return self.covers or ([self.partition] if self.partition else [])

    @property
    def dimensions(self) -> list[str]:
        widest: Partition = max(self.stands_for, key=len, default={})
        return sorted(widest)


@dataclass(frozen=True, kw_only=True)
class Reference(Content, Label):
    """The stored form. docs/store.md describes it; a change that older releases would misread needs a new version."""

    key: str
    path: str
    size_bytes: int
    digest: str
    stored_at: Moment
    length: int | None = None
    """How many items a list or dict has, which is how many tasks are mapped over it."""
    cached_from: Producer | None = None
    """For a cache hit, the attempt that computed the result. The two references have one `key`."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Artifact(Reference):
    """A stored result, with nothing loaded. Annotate a parameter with this class to get one."""

    store: Store = field(compare=False)
    adds_dimensions: bool = field(default=False, compare=False)
    """Whether a table gains its partition as columns, as it does when it comes from a Dataset."""
    small_json: bytes | None = field(default=None, compare=False)
    """The text of a small JSON result that was just written, for its XCom row to show."""

    @classmethod
    def parse(cls, record: Any, store: Store, where: str = "An artifact's reference") -> Artifact:
        reference = parse_record(record, Reference, where)
        if not KEY_PATTERN.fullmatch(reference.key):
            raise BarcaError(
                f"{where} points to {reference.key!r:.200}, which is outside the store, so it is refused. "
                f"Clear {reference.producer} to store its result again."
            )
        if reference.format not in EXTENSIONS:
            raise BarcaError(f"{where} has the unknown format {reference.format!r}. Upgrade airflow-provider-barca.")
        try:
            for partition in [reference.partition, *reference.covers]:
                make_partition(partition)
            if any(partition.keys() <= reference.partition.keys() for partition in reference.covers):
                raise BarcaError("It covers a partition that has no further dimension.")
        except BarcaError as error:
            raise BarcaError(f"{where} is damaged. {error} Clear {reference.producer} to write it again.") from None
        # The key, not the recorded path, finds the file: a store that has moved still opens.
        return cls(**{**vars(reference), "path": store.objects.locate(reference.key)}, store=store)

    def reference(self) -> dict[str, Any]:
        """This artifact as plain JSON, with no data values."""
        fields = {name: getattr(self, name) for name in Reference.__dataclass_fields__}
        try:
            return {"version": FORMAT_VERSION, **msgspec.json.decode(msgspec.json.encode(fields))}
        except UnicodeEncodeError as error:
            raise BarcaError(
                f"The name {error.object!a} is not valid Unicode, so it cannot be kept. Rename it."
            ) from None

    def load(self, as_type: Any = None) -> Any:
        """The value. A table comes as `as_type`, by default a pandas DataFrame."""
        return self.store.read_as(self, as_type)

    def relabelled(self, label: Label, cached_from: Producer | None = None) -> Artifact:
        """The same bytes as another attempt's result."""
        now = dt.datetime.now(dt.UTC)
        return replace(self, **vars(label), stored_at=now, adds_dimensions=False, cached_from=cached_from)

    def with_dimensions(self) -> Artifact:
        return replace(self, adds_dimensions=True)

    @property
    def holds_row(self) -> bool:
        """Whether the file is an XCom row: one too large for the database, or the list of a step's several values."""
        return self.returned == HOLDS_ROW

    @property
    def columns_to_add(self) -> Partition:
        return dict(sorted(self.partition.items())) if self.adds_dimensions else {}

    def __repr__(self) -> str:
        facts = [self.dataset, partition_id(self.partition), None if self.rows is None else f"{self.rows:,} rows"]
        return f"Artifact({', '.join(fact for fact in [*facts, self.path] if fact)})"

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        return self.store.as_html(self)
