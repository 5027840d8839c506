"""The `[barca]` options. They are read when used, never at import."""

from __future__ import annotations

import os

from airflow.sdk import conf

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


def allow_pickle() -> bool:
    return conf.getboolean("barca", "allow_pickle", fallback=True)


def common_io_path() -> str:
    return conf.get("common.io", "xcom_objectstorage_path", fallback="") or ""
