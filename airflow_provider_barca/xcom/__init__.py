"""The XCom backend, and other tasks' outputs as a step's arguments."""

from airflow_provider_barca.xcom.backend import BarcaXComBackend

__all__ = ["BarcaXComBackend"]
