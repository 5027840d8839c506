"""SIGKILL at random, and the settings under which Airflow notices a death in seconds."""

from __future__ import annotations

import random
import time
from collections import Counter

from benchmarks.drop_chaos import QUICK_RECOVERY
from demo.cluster import Cluster
from demo.distributed import WORKERS

VICTIMS = (*WORKERS, "triggerer", "scheduler")
SETTINGS = QUICK_RECOVERY | {
    "AIRFLOW__CORE__DEFAULT_TASK_RETRIES": "10",
    "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
    "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "2",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "10",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "2",
    "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT": "40",
    "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT_CHECK_INTERVAL": "5",
    "AIRFLOW__SCHEDULER__NUM_STUCK_IN_QUEUED_RETRIES": "10",
    "AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__VISIBILITY_TIMEOUT": "15",
    "AIRFLOW__LOGGING__TASK_LOGS_TO_STDOUT": "True",  # So that a worker's own log shows what its task is doing.
}
_LEAST_LIFE_SECONDS = 15
_AIMING_SECONDS = 8


class Killer:
    def __init__(self, cluster: Cluster, seed: int) -> None:
        self._cluster, self._chance = cluster, random.Random(seed)
        self._born = dict.fromkeys(VICTIMS, 0.0)
        self.kills: Counter[str] = Counter()
        self.aimed = 0
        self.crashes: list[str] = []

    def times(self, kills: int, seconds: float) -> list[float]:
        return [(turn + self._chance.random()) * seconds / kills for turn in range(kills)]

    def kill_one(self) -> None:
        """One that is still starting is spared: it has nothing to lose yet."""
        while not (grown := [name for name in VICTIMS if time.monotonic() - self._born[name] > _LEAST_LIFE_SECONDS]):
            time.sleep(0.2)
        victim = self._chance.choice(grown)
        if victim in WORKERS and self._chance.random() < 0.7:
            self.aimed += self._wait_for_a_result(victim)
        if self._cluster.processes[victim].poll() is None:
            self.kills[victim] += 1
        else:
            self.crashes.append(victim)
        self._cluster.restart(victim)
        self._born[victim] = time.monotonic()
        print(time.strftime("%H:%M:%S"), "killed", victim, flush=True)

    def _wait_for_a_result(self, worker: str) -> bool:
        """A task spends most of its life importing. Its sinks, success and commit follow just after this log line."""
        deadline = time.monotonic() + _AIMING_SECONDS
        with (self._cluster.home / f"{worker}.log").open("rb") as log:
            log.seek(0, 2)
            while b"Stored Artifact" not in log.read():
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.005)
        time.sleep(self._chance.uniform(0, 0.08))
        return True
