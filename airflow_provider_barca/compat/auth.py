"""The API server's login and permissions, for a plugin's routes."""

from __future__ import annotations

from typing import Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, get_user, requires_access_asset

from airflow_provider_barca.compat.database.dags import team_of

__all__ = ["GetUserDep", "get_user", "may_read_xcoms", "requires_access_asset"]


def may_read_xcoms(user: Any, dag_id: str) -> bool:
    """Tell whether the user may read a Dag's XComs, or with an empty id those of every Dag."""
    details = DagDetails(id=dag_id or None, team_name=team_of(dag_id) if dag_id else None)
    return get_auth_manager().is_authorized_dag(
        method="GET", access_entity=DagAccessEntity.XCOM, details=details, user=user
    )
