"""The `[barca]` options. They are read when used, never at import."""

from __future__ import annotations

import os

from airflow.sdk.configuration import conf

from airflow_provider_barca.compat.internals import is_airflow_service
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.provider_info import OPTIONS

BACKEND = "airflow_provider_barca.xcom.BarcaXComBackend"


def store_url() -> str:
    if url := conf.get("barca", "store", fallback=""):
        return url
    executors = [name.strip() for name in conf.get("core", "executor", fallback="LocalExecutor").split(",")]
    remote = [name for name in executors if not name.endswith("LocalExecutor")]
    # A Kubernetes worker's own configuration names LocalExecutor.
    if remote or os.environ.get("AIRFLOW_IS_K8S_EXECUTOR_POD"):
        raise BarcaError(
            f"{remote[0] if remote else 'KubernetesExecutor'} runs tasks on other hosts, so [barca] store must be set: "
            "to s3://conn_id@bucket/prefix, or to a folder that every host mounts."
        )
    return os.path.join(os.path.expanduser(os.environ.get("AIRFLOW_HOME", "~/airflow")), "barca")


def inline_max_bytes() -> int:
    return conf.getint("barca", "inline_max_bytes", fallback=int(OPTIONS["inline_max_bytes"]["default"]))


def pickle_refusal() -> str | None:
    if not conf.getboolean("barca", "allow_pickle", fallback=True):
        return "[barca] allow_pickle is False. Return a table or JSON, or allow pickles."
    if is_airflow_service():
        return "pickles never load in the API server, scheduler, Dag processor or triggerer. Read it in a task."
    return None


def common_io_path() -> str:
    return conf.get("common.io", "xcom_objectstorage_path", fallback="") or ""


def require_backend(user: str) -> None:
    from airflow.sdk.exceptions import AirflowFailException
    from airflow.sdk.execution_time.xcom import XCom

    if not getattr(XCom, "is_barca", False):
        raise AirflowFailException(
            f"{user} needs barca's XCom backend, and Airflow is using {XCom.__name__}. Under [core] in airflow.cfg, "
            f"add the line: xcom_backend = {BACKEND}"
        )
