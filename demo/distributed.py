"""The flights pipeline on CeleryExecutor, with Postgres, Redis, S3, and two workers that share no folder."""

from __future__ import annotations

import json
import shutil
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from demo.cluster import Cluster
from demo.flights import DAG_FILE, run_pipeline
from demo.services import running_postgres, running_redis
from tests.s3_server import SECRET_KEY, running_s3_server

HOME = Path(__file__).resolve().parents[1] / ".demo" / "distributed"
WORKERS = ("worker-a", "worker-b")
CONN_ID = "barca_s3"


@dataclass(frozen=True)
class Deployment:
    cluster: Cluster
    database: str
    s3: Any
    """A boto3 client."""
    bucket: str
    """The store is under `store/`, and the examples' files under `landing/`."""

    def deliver(self, path: str, content: bytes) -> None:
        self.s3.put_object(Bucket=self.bucket, Key=f"landing/{path}", Body=content)


def main() -> None:
    with running_deployment(HOME, [DAG_FILE]) as deployment:
        run_pipeline(deployment.cluster, lambda name, content: deployment.deliver(f"flights/{name}", content))
    check_logs()
    print(f"Everything has stopped. The logs are in {HOME}.")


@contextmanager
def running_deployment(
    home: Path, dag_files: Sequence[Path], env: Mapping[str, str] | None = None
) -> Iterator[Deployment]:
    """Empties `home` first. The workers get `dag_files`; give them to the cluster with `add_dags`."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))  # Leaves the `with` blocks, which stop everything.
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True)
    print("Starting Postgres, Redis, an S3 server, Airflow and two Celery workers.", flush=True)
    with (
        running_postgres(home / "postgres.log") as database,
        running_redis(home / "redis.log") as broker,
        running_s3_server() as s3,
    ):
        bucket = s3.make_bucket()
        settings = {
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database,
            "AIRFLOW__CELERY__BROKER_URL": broker,
            "AIRFLOW__CELERY__RESULT_BACKEND": broker,
            "AIRFLOW__CELERY__SYNC_PARALLELISM": "1",
            "AIRFLOW__BARCA__STORE": f"s3://{CONN_ID}@{bucket}/store",
            "BARCA_EXAMPLES": f"s3://{CONN_ID}@{bucket}/landing",
            **(env or {}),
        }
        with Cluster(home / "control", settings) as cluster:
            for worker in WORKERS:
                start_worker(cluster, home / worker, dag_files)
            # In the database alone: tasks and the triggerer must get it from Airflow.
            connection = s3.connection()
            connection |= {"connection_id": CONN_ID, "extra": json.dumps(connection["extra"])}
            cluster.api("POST", "/connections", json=connection)
            cluster.wait(lambda: all(is_ready(cluster, worker) for worker in WORKERS), "the workers")
            yield Deployment(cluster, database, s3.client(), bucket)


def start_worker(cluster: Cluster, home: Path, dag_files: Sequence[Path]) -> None:
    """It has its own home, temporary folder and copies of the Dag files, and no way to the database."""
    for folder in ("dags", "tmp"):
        (home / folder).mkdir(parents=True)
    for file in dag_files:
        shutil.copy(file, home / "dags")
    name = home.name
    command = f"celery worker --celery-hostname {name} --concurrency 1 --skip-serve-logs --without-mingle"
    own = {"AIRFLOW_HOME": str(home), "TMPDIR": str(home / "tmp")}
    cluster.start(name, command.split(), own | {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/unused.db"})


def is_ready(cluster: Cluster, worker: str) -> bool:
    return f"{worker} ready" in (cluster.home / f"{worker}.log").read_text()


def check_logs() -> None:
    for worker in WORKERS:
        tasks = sorted(folder.name.removeprefix("task_id=") for folder in (HOME / worker).glob("logs/*/*/task_id=*"))
        if not tasks:
            raise RuntimeError(f"{worker} ran no task, so no result crossed between workers.")
        print(f"{worker} ran {', '.join(tasks)}.")
    for log in HOME.rglob("*.log"):
        if SECRET_KEY in log.read_text():
            raise RuntimeError(f"The S3 secret is in {log}.")


if __name__ == "__main__":
    main()
