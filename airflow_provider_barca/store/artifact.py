"""`Artifact`: one stored result, and the reference that names it in XCom rows, events and the catalog."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import msgspec

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats.model import EXTENSIONS, FORMAT_PATTERN, Content
from airflow_provider_barca.store.lineage import InputRecord, Lineage, StartingInput
from airflow_provider_barca.store.names import short_hash, slug
from airflow_provider_barca.store.partitions import Partition, make_partition, partition_id
from airflow_provider_barca.store.rank import Moment, Rank, now
from airflow_provider_barca.store.records import FORMAT_VERSION, load_record, parse_record

if TYPE_CHECKING:
    from airflow_provider_barca.store.store import Store

ARTIFACTS_FOLDER = "artifacts/"
HOLDS_ROW = "xcom row"
LISTS_PARTS = "parts"
KEY_PATTERN = re.compile(
    ARTIFACTS_FOLDER + r"([A-Za-z0-9_-][A-Za-z0-9_.-]{0,127}/){2}[0-9a-f]{32}(\.[A-Za-z0-9]{1,16})?"
)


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
    """None for what a plain task pushed, which has no rank either."""
    partition: Partition = field(default_factory=dict)
    parts: int = 1
    """At most this many of the producer's map indexes share the partition. With more than one, this is a part."""
    rank: Rank | None = None
    lineage: Lineage | str = field(default_factory=Lineage)
    """If it is large, the key of the file that holds it."""
    code_version: str = ""


@dataclass(frozen=True)
class Format1:
    """What only a result in format 1 can be."""

    covers: list[Partition] = field(default_factory=list)
    """The partitions that a merged result holds together. They have dimensions that its own lacks."""
    is_fragment: bool = False
    """Whether it was made from only some parts of a mapped result, and has no dimension to say so."""


@dataclass(frozen=True, kw_only=True)
class Reference(Content, Label):
    """The stored form. docs/store.md describes it; a change that older releases would misread needs a new version."""

    key: str
    path: str
    size_bytes: int
    digest: str
    stored_at: Moment
    published_at: Moment | None = None
    """When it came, for the Dags that it starts. Of a partition's results, one that outranks another came later."""
    length: int | None = None
    """How many items a list or dict has, which is how many tasks are mapped over it."""
    cached_from: Producer | None = None
    """For a cache hit, the attempt that computed the result. The two references have one `key`."""
    schema_key: str | None = None
    """If `schema` and `details` are large, the key of the file that holds them."""
    format1: Format1 | None = None


@dataclass
class Description:
    """The file at a `schema_key`."""

    schema: tuple[tuple[str, str], ...] | None
    details: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True, repr=False)
class Artifact(Reference):
    """A stored result, with nothing loaded. Annotate a parameter with this class to get one."""

    store: Store = field(compare=False)
    adds_dimensions: bool = field(default=False, compare=False)
    """Whether a table gains its partition as columns, as it does when it comes from a Dataset."""
    small_json: bytes | None = field(default=None, compare=False)
    """The text of a small JSON result that was just written, for its XCom row to show."""
    gathered: list[Artifact] | None = field(default=None, compare=False)
    """The parts of a whole result, if no file lists them."""

    @classmethod
    def parse(cls, record: Any, store: Store, where: str = "An artifact's reference") -> Artifact:
        fields = parse_record(record, dict, where)
        reference = parse_record(fields, Reference, where)
        if fields["version"] == 1:
            reference = _upgraded(reference, parse_record(fields, _Format1Fields, where))
        _check(reference, where)
        # The key, not the recorded path, finds the file: a store that has moved still opens.
        found = {**vars(reference), "path": store.objects.locate(reference.key)}
        # `gc` removes the two files together, and reading the artifact says so.
        if reference.schema_key and (store.objects.stat(reference.schema_key) or store.objects.stat(reference.key)):
            found |= vars(load_record(store.objects, reference.schema_key, Description))
        if isinstance(parts := fields.get("gathered"), list):
            found["gathered"] = [cls.parse(part, store, where) for part in parts]
        return cls(**found, store=store)

    def reference(self) -> dict[str, Any]:
        """This artifact as plain JSON, with no data values."""
        fields = {name: getattr(self, name) for name in Reference.__dataclass_fields__}
        if self.schema_key:
            fields |= vars(Description(None, {}))
        if self.gathered is not None:
            fields["gathered"] = [part.reference() for part in self.gathered]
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
        anew: dict[str, Any] = {"stored_at": now(), "published_at": None, "format1": None, "adds_dimensions": False}
        return replace(self, **vars(label), **anew, cached_from=cached_from)

    def with_dimensions(self) -> Artifact:
        return replace(self, adds_dimensions=True)

    @property
    def inputs(self) -> list[InputRecord]:
        """The exact results and file versions that it was made from."""
        return self.read_lineage().inputs

    def read_lineage(self) -> Lineage:
        return self.store.load_lineage(self)

    def read_parts(self) -> list[Artifact]:
        """The artifacts of a mapped result, in the order of their map indexes. Any other result is its own one part."""
        if self.gathered is not None:
            return self.gathered
        return list(self.store.unpack(self)) if self.returned == LISTS_PARTS else [self]

    @property
    def content_digest(self) -> str:
        """Equal for results with equal data. The file that lists a result's parts differs in each run."""
        return self.details["content"] if self.returned == LISTS_PARTS else self.digest

    @property
    def came_at(self) -> dt.datetime:
        return self.published_at or self.stored_at

    @property
    def covers(self) -> list[Partition]:
        return self.format1.covers if self.format1 else []

    @property
    def stands_for(self) -> list[Partition]:
        """The partitions that this is a result for. An unpartitioned result has none."""
        return self.covers or ([self.partition] if self.partition else [])

    @property
    def dimensions(self) -> list[str]:
        widest: Partition = max(self.stands_for, key=len, default={})
        return sorted(widest)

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


def folder_of(label: Label) -> str:
    return run_folder(label.dataset or f"{label.producer.dag_id}.{label.producer.task_id}", label.producer.run_id)


def run_folder(dataset: str, run_id: str) -> str:
    return f"{ARTIFACTS_FOLDER}{slug(dataset)}/{slug(run_id)}/"


def parts_of(results: Iterable[Artifact]) -> list[Artifact]:
    return [part for result in results for part in result.read_parts()]


def as_whole(holder: Artifact, parts: list[Artifact]) -> Artifact:
    """Describe `holder` as the result that these parts make."""
    tables = [part for part in parts if part.rows is not None]
    return replace(
        holder,
        returned=LISTS_PARTS,
        parts=1,
        rows=sum(table.rows or 0 for table in tables) if tables else None,
        schema=tables[0].schema if tables else None,
        schema_key=None,
        details={"content": short_hash(*(part.digest for part in parts))},
    )


def _check(reference: Reference, where: str) -> None:
    for key in (reference.key, reference.schema_key, reference.lineage):
        if isinstance(key, str) and not KEY_PATTERN.fullmatch(key):
            raise BarcaError(
                f"{where} points to {key!r:.200}, which is outside the store, so it is refused. "
                f"Clear {reference.producer} to store its result again."
            )
    # Another package's format needs that package only when the value is read.
    if not FORMAT_PATTERN.fullmatch(reference.format) or (reference.table_type and reference.format not in EXTENSIONS):
        raise BarcaError(f"{where} has the unknown format {reference.format!r}. Upgrade airflow-provider-barca.")
    covers = reference.format1.covers if reference.format1 else []
    try:
        for partition in [reference.partition, *covers]:
            make_partition(partition)
        if any(partition.keys() <= reference.partition.keys() for partition in covers):
            raise BarcaError("It covers a partition that has no further dimension.")
        if reference.dataset and not reference.rank:
            raise BarcaError("It has no rank.")
        if reference.returned == LISTS_PARTS and not (reference.schema_key or "content" in reference.details):
            raise BarcaError("It does not describe its parts.")
    except BarcaError as error:
        raise BarcaError(f"{where} is damaged. {error} Clear {reference.producer} to write it again.") from None


@dataclass
class _Format1Fields:
    covers: list[Partition] = field(default_factory=list)
    origins: dict[str, str] = field(default_factory=dict)


def _upgraded(reference: Reference, old: _Format1Fields) -> Reference:
    """Give a reference of format 1 the rank that it had, and of its origins the one file that most have."""
    files = {
        asset: file for asset, file in old.origins.items() if re.fullmatch(r"drop:\S+", asset) and file[:2] != '["'
    }
    is_fragment = not reference.partition and any(each.startswith("only map index") for each in old.origins.values())
    return replace(
        reference,
        rank=Rank(reference.producer.run_after, reference.stored_at, "run_after"),
        lineage=Lineage(sources=[StartingInput(asset, reference.partition, file) for asset, file in files.items()]),
        format1=Format1(old.covers, is_fragment),
    )
