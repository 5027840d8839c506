"""One version of a dropped file: how it is told from others, and how it travels from the watcher to a step."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.integrity import digest_of_stream
from airflow_provider_barca.store.objects import ObjectInfo, Objects
from airflow_provider_barca.store.partitions import Partition

HANDED_BACK = "returns"


@dataclass
class FileVersion:
    root: str
    key: str
    size_bytes: int
    stamp: str
    """Its `ObjectInfo.version`, which a touch changes too."""
    digest: str


@dataclass
class HandedBack:
    """A version that a run claimed and could not read, because the file was being written."""

    id: str
    subject: str
    file: FileVersion
    partition: Partition
    dag_id: str

    @property
    def payload(self) -> dict[str, Any]:
        return {"partition": self.partition, "file": asdict(self.file), "only_dag": self.dag_id}


def payload_of(root: str, info: ObjectInfo, digest: str, partition: Partition) -> dict[str, Any]:
    return {"partition": partition, "file": vars(FileVersion(root, info.key, info.size, info.version, digest))}


def digest_if_still(objects: Objects, info: ObjectInfo) -> str | None:
    """The digest of that very version of a file, or None if the file has changed or gone."""

    def is_still() -> bool:
        return (now := objects.stat(info.key)) is not None and now.version == info.version

    try:
        with objects.source(info.key, info.size).open() as stream:
            digest = digest_of_stream(stream)
    except (BarcaError, OSError):
        if is_still():
            raise
        return None
    return digest if is_still() else None
