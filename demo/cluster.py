"""A real Airflow on loopback: API server, scheduler, Dag processor and triggerer. The demo and the tests share it."""

from __future__ import annotations

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx

T = TypeVar("T")

AIRFLOW = str(Path(sys.executable).with_name("airflow"))
BACKEND = "airflow_provider_barca.xcom.BarcaXComBackend"
FINISHED = ("success", "failed")
COMPONENTS = {
    "api-server": ["api-server"],
    "scheduler": ["scheduler", "--skip-serve-logs"],
    "dag-processor": ["dag-processor"],
    "triggerer": ["triggerer", "--skip-serve-logs"],
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def airflow_env(home: Path) -> dict[str, str]:
    """The environment of an Airflow that lives in `home`, untouched by the caller's own Airflow or AWS settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "AWS_"))}
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)
    return inherited | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}",
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__XCOM_BACKEND": BACKEND,
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
        "AWS_EC2_METADATA_DISABLED": "true",
        "BARCA_EXAMPLES": str(home / "examples"),
        "DO_NOT_TRACK": "1",
    }


class Cluster:
    """Use it in a `with` block, which stops everything that it started. `env` adds to or overrides its settings."""

    def __init__(self, home: Path, env: Mapping[str, str] | None = None, users: str = "admin:admin") -> None:
        self.home, self.dags_folder = home, home / "dags"
        self.dags_folder.mkdir(parents=True, exist_ok=True)
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        self.password = secrets.token_urlsafe(12)
        passwords = {user.partition(":")[0]: self.password for user in users.split(",")}
        (home / "passwords.json").touch(0o600)
        (home / "passwords.json").write_text(json.dumps(passwords))
        self.env = airflow_env(home) | {
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_urlsafe(64),
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "AIRFLOW__CORE__PARALLELISM": "4",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": users,
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
            "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "1",
            "AIRFLOW__DAG_PROCESSOR__BUNDLE_REFRESH_CHECK_INTERVAL": "1",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "600",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.2",
            # A worker that just misses its task's exit sleeps until its next heartbeat.
            "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",
            **(env or {}),
        }
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._started_with: dict[str, tuple[list[str] | None, Mapping[str, str] | None]] = {}
        self._client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)

    def __enter__(self) -> Self:
        try:
            self.airflow("db", "migrate")
            for name in COMPONENTS:
                self.start(name)
            self.wait(self._log_in, "the API server")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._client.close()
        for process in self.processes.values():
            _signal_group(process, signal.SIGTERM)
        deadline = time.monotonic() + 5
        for name, process in list(self.processes.items()):
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            self.kill(name)

    def start(self, name: str, arguments: list[str] | None = None, env: Mapping[str, str] | None = None) -> None:
        """Start a component, or under a new name any `airflow` command, such as a worker."""
        self._started_with[name] = arguments, env
        with (self.home / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [AIRFLOW, *(arguments or COMPONENTS[name])],
                env={**self.env, **(env or {})},
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def kill(self, name: str) -> None:
        """SIGKILL a component and its children."""
        import psutil

        process = self.processes.pop(name)
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):  # Tasks lead groups of their own.
                with suppress(psutil.Error):
                    child.kill()
        _signal_group(process, signal.SIGKILL)
        process.wait()

    def restart(self, name: str) -> None:
        self.kill(name)
        self.start(name, *self._started_with[name])

    def airflow(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        done = subprocess.run([AIRFLOW, *arguments], env=self.env, cwd=self.home, capture_output=True, text=True)
        if check and done.returncode:
            raise RuntimeError(f"airflow {' '.join(arguments)} failed:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
        return done

    def api(self, method: str, path: str, **request: Any) -> Any:
        response = self._client.request(method, f"/api/v2{path}", **request)
        if response.is_error:
            raise RuntimeError(f"{method} {path}: {response.status_code} {response.text}")
        return response.json() if response.content else None

    def fetch(self, path: str) -> str:
        """Any page of the API server, as the admin sees it."""
        return self._client.get(path).raise_for_status().text

    def add_dags(self, file: Path, *dag_ids: str) -> None:
        """Copy in a Dag file, and wait until these of its Dags can run."""
        shutil.copy(file, self.home / "incoming")
        (self.home / "incoming").replace(self.dags_folder / file.name)

        def are_parsed() -> bool:
            for error in self.api("GET", "/importErrors")["import_errors"]:
                if error["filename"].endswith(file.name):
                    raise RuntimeError(error["stack_trace"])
            return all(self._client.get(f"/api/v2/dags/{dag_id}").is_success for dag_id in dag_ids)

        self.wait(are_parsed, f"the Dags of {file.name}")

    def trigger(self, dag_id: str, **fields: Any) -> str:
        """Start a run, and give its id. `fields` are those of the REST API, such as `conf` and `logical_date`."""
        return self.api("POST", f"/dags/{dag_id}/dagRuns", json={"logical_date": None, **fields})["dag_run_id"]

    def backfill(self, dag_id: str, first: str, last: str | None = None) -> None:
        """Run the schedule's ticks from `first` to `last`, both ISO times, and those that have run before too."""
        dates = {"from_date": first, "to_date": last or first}
        self.api("POST", "/backfills", json={"dag_id": dag_id, "reprocess_behavior": "completed", **dates})

    def clear(self, dag_id: str, run_id: str, *tasks: str | tuple[str, int], downstream: bool = False) -> None:
        """Clear these tasks, each an id or an id with a map index. With none, clear the whole run."""
        if not tasks:
            self.api("POST", f"/dags/{dag_id}/dagRuns/{quote(run_id)}/clear", json={"dry_run": False})
            return
        chosen = {"dag_run_id": run_id, "task_ids": tasks, "include_downstream": downstream, "only_failed": False}
        self.api("POST", f"/dags/{dag_id}/clearTaskInstances", json={"dry_run": False, **chosen})

    def mark(self, dag_id: str, run_id: str, task_id: str, state: str) -> None:
        """Set a task's state by hand. Airflow then clears the failed tasks downstream of it."""
        self.api("PATCH", f"/dags/{dag_id}/dagRuns/{quote(run_id)}/taskInstances/{task_id}", json={"new_state": state})

    def pause(self, dag_id: str, paused: bool = True) -> None:
        self.api("PATCH", f"/dags/{dag_id}", json={"is_paused": paused})

    def events(self, asset: str) -> list[dict[str, Any]]:
        """The events of the Asset with this name, oldest first."""
        events = self._listed("/assets/events", "asset_events", name_pattern=asset, order_by="timestamp")
        return [event for event in events if event["name"] == asset]

    def runs(self, dag_id: str) -> list[dict[str, Any]]:
        return self._listed(f"/dags/{dag_id}/dagRuns", "dag_runs")

    def tasks(self, dag_id: str, run_id: str = "~") -> list[dict[str, Any]]:
        return self._listed(f"/dags/{dag_id}/dagRuns/{quote(run_id)}/taskInstances", "task_instances")

    def states(self, dag_id: str, run_id: str) -> dict[str, str | None]:
        """The state of each task instance, under `task` or `task[index]`."""
        return {
            ti["task_id"] + (f"[{ti['map_index']}]" if ti["map_index"] >= 0 else ""): ti["state"]
            for ti in self.tasks(dag_id, run_id)
        }

    def wait_for_runs(self, dag_id: str, count: int = 1, timeout: float = 180) -> list[dict[str, Any]]:
        """The Dag's runs, oldest first, once there are at least `count` and all have finished."""

        def finished() -> list[dict[str, Any]] | None:
            runs = self.runs(dag_id)
            return runs if len(runs) >= count and all(run["state"] in FINISHED for run in runs) else None

        return self.wait(finished, f"{count} finished runs of {dag_id}", timeout)

    def task_log(self, dag_id: str, run_id: str, task_id: str) -> str:
        """All attempts and map indexes, as the JSON lines that the task wrote."""
        folder = self.home / "logs" / f"dag_id={dag_id}" / f"run_id={run_id}" / f"task_id={task_id}"
        return "".join(file.read_text() for file in sorted(folder.rglob("*.log")))

    def wait(self, condition: Callable[[], T | None], what: str, timeout: float = 180) -> T:
        deadline = time.monotonic() + timeout
        while not (found := condition()):
            for name, process in self.processes.items():
                if process.poll() is not None:
                    raise RuntimeError(f"The {name} has exited:\n{(self.home / f'{name}.log').read_text()[-3000:]}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"Waited {timeout} s for {what}. The logs are in {self.home}.")
            time.sleep(0.3)
        return found

    def _listed(self, path: str, field: str, **filters: str) -> list[dict[str, Any]]:
        items: list[dict[str, Any]] = []
        while True:
            params = {"limit": 100, "offset": len(items), "order_by": "id", **filters}
            page = self.api("GET", path, params=params)[field]
            items += page
            if len(page) < 100:
                return items

    def _log_in(self) -> bool:
        with suppress(httpx.TransportError):
            response = self._client.post("/auth/token", json={"username": "admin", "password": self.password})
            self._client.headers["Authorization"] = f"Bearer {response.raise_for_status().json()['access_token']}"
            return True
        return False


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)
