"""The names of the catalog's objects. They sort by rank, so a listing's first key answers most questions."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from airflow_provider_barca.store.artifact import Artifact, Producer
from airflow_provider_barca.store.names import short_hash
from airflow_provider_barca.store.partitions import Value, partition_id, sort_key

_NAME = re.compile(r"([0-9a-f]{15})-([0-9a-f]{15})-([0-9a-f]{16})-([0-9a-f]{16})-(-1|[0-9]{1,9})")
_END_OF_TIME = dt.datetime.max.replace(tzinfo=dt.UTC)
_VALUE_BYTES = 64
_LEVEL_DIGITS = 6
_LEVELS = 6


class Entry(NamedTuple):
    """One result's place in the catalog. The lesser of two entries outranks the other."""

    position: str
    read_at: str
    tiebreak: str
    partition: str
    map_index: int = -1
    """Only format 1 has entries for the parts of a result."""

    @classmethod
    def of(cls, result: Artifact) -> Entry:
        assert result.rank
        times = (countdown(result.rank.position), countdown(result.rank.read_at))
        partition = result.partition
        if result.format1:
            return cls(*times, task_run_hash(result.producer), partition_hash(partition), result.producer.map_index)
        # As long as a hash, so that a release which knows only format 1 reads the record, and says to upgrade.
        return cls(*times, countdown(result.stored_at) + "0", partition_hash(partition))

    @property
    def name(self) -> str:
        return "-".join(map(str, self))

    @property
    def history_path(self) -> str:
        """Levels of about 8 years, 12 days, an hour and 16 seconds keep each local folder short."""
        moment = self.position
        return f"{moment[:3]}/{moment[3:5]}/{moment[5:7]}/{moment[7:9]}/{self.name}"


def outranks(one: Artifact, other: Artifact) -> bool:
    return Entry.of(one) < Entry.of(other)


def entries_of(keys: Iterable[str]) -> Iterator[Entry]:
    """Files that barca did not write, such as a file browser's, are passed over."""
    for key in keys:
        if name := _NAME.fullmatch(key.rpartition("/")[2]):
            yield Entry(name[1], name[2], name[3], name[4], int(name[5]))


def countdown(moment: dt.datetime) -> str:
    left = _END_OF_TIME - moment.astimezone(dt.UTC).replace(tzinfo=dt.UTC)
    return f"{left.days * 86400 + left.seconds:010x}{left.microseconds:05x}"


def task_run_hash(producer: Producer) -> str:
    return short_hash(producer.dag_id, producer.task_id, producer.run_id, countdown(producer.run_after))


def partition_hash(partition: Mapping[str, Value]) -> str:
    return short_hash(partition_id(partition))


def value_path(value: Value) -> str:
    """A path that sorts greatest value first, in levels that keep each local folder short. Long values may tie."""
    digits = bytes(255 - byte for byte in sort_key(value)[:_VALUE_BYTES] + b"\0").hex()
    cuts = range(0, min(len(digits), _LEVEL_DIGITS * (_LEVELS + 1)), _LEVEL_DIGITS)
    return "/".join(digits[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True))
