"""What Airflow's database would hold: Dag runs, task instances with their XComs, and asset events."""

import datetime as dt
import uuid
from dataclasses import dataclass, field
from typing import Any

FINISHED = ("success", "skipped", "failed", "upstream_failed", "removed")


def now():
    return dt.datetime.now(dt.UTC)


@dataclass(eq=False)
class Event:
    id: int
    asset: Any
    extra: dict
    source: "Instance | None" = None
    timestamp: dt.datetime = field(default_factory=now)


@dataclass(eq=False)
class Run:
    dag: Any
    run_id: str
    run_type: str
    run_after: dt.datetime
    logical_date: dt.datetime | None = None
    data_interval: tuple = (None, None)
    conf: dict = field(default_factory=dict)
    events: list = field(default_factory=list)
    state: str = "queued"
    start_date: dt.datetime | None = None
    end_date: dt.datetime | None = None
    clear_number: int = 0
    instances: list = field(default_factory=list)

    def of(self, *task_ids):
        return sorted((ti for ti in self.instances if ti.task.task_id in task_ids), key=lambda ti: ti.map_index)


@dataclass(eq=False)
class Instance:
    """A task instance's current attempt. Airflow shows a task nothing of the earlier ones."""

    run: Run
    task: Any
    map_index: int = -1
    state: str | None = None
    id: uuid.UUID = field(default_factory=uuid.uuid4)
    try_number: int = 1
    max_tries: int = 0
    xcoms: dict = field(default_factory=dict)
    mapped_length: int | None = None
    error: BaseException | None = None

    def __post_init__(self):
        self.max_tries = self.task.retries or 0

    def next_attempt(self, state):
        self.state = state
        self.id = uuid.uuid4()
        self.try_number += 1
        self.xcoms = {}
        self.mapped_length = self.error = None
