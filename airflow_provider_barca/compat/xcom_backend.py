"""What an XCom backend needs of Airflow beyond `BaseXCom`. Every Airflow process imports this module."""

from __future__ import annotations

from airflow.sdk.bases.xcom import XComCoordinate
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.execution_time.lazy_sequence import LazyXComSequence

from airflow_provider_barca.settings import BACKEND

__all__ = ["LazyXComSequence", "XComCoordinate", "require_backend"]


def require_backend(user: str) -> None:
    # Importing it loads the configured backend, which imports this module.
    from airflow.sdk.execution_time.xcom import XCom

    if not getattr(XCom, "is_barca", False):
        raise AirflowFailException(
            f"{user} needs barca's XCom backend, and Airflow is using {XCom.__name__}. Under [core] in airflow.cfg, "
            f"add the line: xcom_backend = {BACKEND}"
        )
