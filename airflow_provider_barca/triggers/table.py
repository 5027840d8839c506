"""The table sensor's check, and the trigger that repeats it."""

from __future__ import annotations

import datetime as dt
import re
from itertools import islice, product
from typing import Any

import sqlalchemy as sa
from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowException

from airflow_provider_barca.errors import BarcaError, NotReady, StoreUnavailableError
from airflow_provider_barca.triggers.base import PollingTrigger

_NAMED_IN_LOG = 3
# A driver raises one class, often with no code, both for a server that is down and for one that refuses us.
_REFUSAL = re.compile(
    r"authentication failed|password supplied|pg_hba|login failed|denied|not permitted|does not exist|unknown database",
    re.IGNORECASE,
)


class BarcaTableTrigger(PollingTrigger):
    class_path = "airflow_provider_barca.triggers.table.BarcaTableTrigger"

    def check(self) -> None:
        check_table(**self.awaited)


def check_table(conn_id: str, table: str, partition: list[tuple[str, list[Any]]]) -> None:
    """Raise `NotReady` unless `table` has a row for each combination of the partition's values."""
    engine = _engine(conn_id)
    try:
        with engine.connect() as connection:
            _check_rows(connection, table, partition)
    except sa.exc.NoSuchTableError:
        raise NotReady(f"there is no table {table!r}") from None
    except sa.exc.DBAPIError as error:
        said = " ".join(str(error.orig).split())
        if isinstance(error, (sa.exc.OperationalError, sa.exc.InterfaceError)) and not _REFUSAL.search(said):
            raise StoreUnavailableError(f"the database behind {conn_id!r} cannot answer now: {said}") from None
        raise BarcaError(
            f"The database behind {conn_id!r} refused to look in {table!r}: {said}. "
            "Check the connection, its rights on the table, and the partition's values."
        ) from None
    finally:
        engine.dispose()


def _engine(conn_id: str) -> sa.Engine:
    try:
        hook: Any = BaseHook.get_hook(conn_id)
        if hasattr(hook, "get_sqlalchemy_engine"):
            return hook.get_sqlalchemy_engine()
        problem = f"Its type is {hook.conn_type}"
    except (AirflowException, ImportError, sa.exc.NoSuchModuleError) as error:
        problem = str(error).rstrip(".")
    raise BarcaError(
        f"Cannot use {conn_id!r} as a SQL connection. {problem}. "
        "Name a database's connection, and install its Airflow provider and SQLAlchemy driver."
    )


def _check_rows(connection: sa.Connection, name: str, partition: list[tuple[str, list[Any]]]) -> None:
    schema, _, bare_name = name.rpartition(".")
    types = {column["name"]: column["type"] for column in sa.inspect(connection).get_columns(bare_name, schema or None)}
    dimensions = [dimension for dimension, _ in partition]
    if unknown := [dimension for dimension in dimensions if dimension not in types]:
        raise BarcaError(f"The table {name!r} has no column {unknown[0]!r}. Name one of {', '.join(types)}.")
    table = sa.table(bare_name, *map(sa.column, dimensions), schema=schema or None)

    def has_rows(wanted: dict[str, Any]) -> bool:
        conditions = [_equals(table.c[column], types[column], value) for column, value in wanted.items()]
        query: sa.Select[Any] = sa.select(sa.literal_column("1")).select_from(table).where(*conditions).limit(1)
        return connection.execute(query).first() is not None

    awaited = (dict(zip(dimensions, values, strict=True)) for values in product(*(values for _, values in partition)))
    # A warehouse bills each query, so stop once there is enough to say.
    empty = list(islice((wanted for wanted in awaited if not has_rows(wanted)), _NAMED_IN_LOG + 1))
    if empty:
        names = ["/".join(f"{column}={value}" for column, value in wanted.items()) for wanted in empty[:_NAMED_IN_LOG]]
        more = " and more" if len(empty) > _NAMED_IN_LOG else ""
        raise NotReady(f"it has no rows for {', '.join(names)}{more}" if partition else "it has no rows")


def _equals(column: sa.ColumnClause[Any], column_type: Any, value: Any) -> sa.ColumnElement[bool]:
    """Compare a column with a value cast to its type. Strict databases will not compare text with a date."""
    if value is None:
        return column.is_(None)
    for kind, convert in ((sa.Date, dt.date.fromisoformat), (sa.Integer, int), (sa.String, str)):
        if isinstance(column_type, kind) and not isinstance(value, bool):
            try:
                return column == sa.bindparam(None, convert(str(value)), type_=column_type)
            except ValueError:
                raise BarcaError(
                    f"The column {column.name!r} is of type {column_type}, so it can never hold {value!r}. "
                    "Correct the sensor's partition."
                ) from None
    return column == sa.bindparam(None, value, type_=sa.types.NullType())
