"""What Airflow's database would hold: Dag runs, task instances with their XComs, and asset events."""

from __future__ import annotations

import datetime as dt
import uuid
from dataclasses import dataclass, field
from typing import Any

from airflow_provider_barca.store.rank import now

FINISHED = ("success", "skipped", "failed", "upstream_failed", "removed")
WAITING = (None, "up_for_retry")
RETURN_KEY = "return_value"


@dataclass(eq=False)
class Event:
    id: int
    asset: Any
    extra: dict[str, Any]
    source: Instance | None = None
    timestamp: dt.datetime = field(default_factory=now)


@dataclass(eq=False)
class Run:
    dag: Any
    run_id: str
    run_type: str
    run_after: dt.datetime
    logical_date: dt.datetime | None = None
    data_interval: tuple[dt.datetime | None, dt.datetime | None] = (None, None)
    conf: dict[str, Any] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    state: str = "queued"
    start_date: dt.datetime | None = None
    end_date: dt.datetime | None = None
    clear_number: int = 0
    instances: list[Instance] = field(default_factory=list)
    fixed_lengths: dict[str, int] = field(default_factory=dict)
    """The number of indexes of these mapped tasks, whatever they are mapped over."""

    def of(self, *task_ids: str) -> list[Instance]:
        return sorted((ti for ti in self.instances if ti.task_id in task_ids), key=lambda ti: ti.map_index)


@dataclass(eq=False)
class Instance:
    """A task instance's current attempt. Airflow shows a task nothing of the earlier ones."""

    run: Run = field(repr=False)
    task: Any
    map_index: int = -1
    state: str | None = None
    id: uuid.UUID = field(default_factory=uuid.uuid4)
    try_number: int = 1
    xcoms: dict[str, Any] = field(default_factory=dict)
    mapped_length: int | None = None
    error: BaseException | None = None

    def __post_init__(self) -> None:
        self.task_id: str = self.task.task_id
        self.max_tries: int = self.task.retries or 0

    def next_attempt(self, state: str | None) -> None:
        self.state = state
        self.id = uuid.uuid4()
        self.try_number += 1
        self.xcoms = {}
        self.mapped_length = None
        self.error = None
