"""Sessions on Airflow's database. None leaves this package."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from airflow.models.dag import DagModel
from airflow.utils.session import create_session
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from airflow_provider_barca.errors import BarcaError


class DatabaseError(BarcaError):
    """Airflow's database cannot be read."""


DATABASE_ERRORS = (DatabaseError, SQLAlchemyError)
"""The second comes from Airflow's own queries, as when it looks up a connection."""


def plain_session() -> AbstractContextManager[Session]:
    """Open a session that leaves the calling thread's own alone, and raises SQLAlchemy's errors as they are."""
    return create_session(scoped=False)


@contextmanager
def database() -> Iterator[Session]:
    """Open a session whose failure is a `DatabaseError` that says what to check."""
    try:
        with plain_session() as session:
            yield session
    except (SQLAlchemyError, RuntimeError) as error:  # The latter in a task, where Airflow forbids it.
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise DatabaseError(
            f"Airflow's database cannot be read ({cause}). Run this where the scheduler runs, with its configuration: "
            "check [database] sql_alchemy_conn, and that `airflow db migrate` has been run."
        ) from error


def check_database() -> None:
    with database() as session:
        session.scalar(select(DagModel.dag_id).limit(1))
