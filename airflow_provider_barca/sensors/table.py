"""The sensor for a table in a warehouse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_barca.sensors.base import BarcaSensor
from airflow_provider_barca.sensors.partition_values import describe_partition, partition_values
from airflow_provider_barca.triggers.table import BarcaTableTrigger, check_table

if TYPE_CHECKING:
    from airflow.sdk import Context


class BarcaTableSensor(BarcaSensor):
    """
    Waits until a table has rows for a partition, and returns `{"table": ..., "partition": ...}`.

    :param conn_id: Any SQL connection.
    :param table: `name` or `schema.name`. A table that does not exist yet is waited for.
    :param partition: A value or a list of values for each column. Every combination is awaited. With none, any row is.
    """

    template_fields: Sequence[str] = ("conn_id", "table", "partition")
    needs_backend = False

    def __init__(self, *, conn_id: str, table: str, partition: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.conn_id = conn_id
        self.table = table
        self.partition = partition
        self._check_templated()

    def check(self, context: Context, hint: None = None) -> dict[str, Any]:
        check_table(**self._awaited())
        found = {name: values[0] if len(values) == 1 else values for name, values in self._awaited()["partition"]}
        return {"table": self.table, "partition": found}

    def describe(self) -> str:
        return f"{describe_partition(self._awaited()['partition']) or 'rows'} in the table {self.table}"

    def make_trigger(self, **timing: Any) -> BarcaTableTrigger:
        return BarcaTableTrigger(**timing, **self._awaited())

    def _awaited(self) -> dict[str, Any]:
        return {"conn_id": self.conn_id, "table": self.table, "partition": partition_values(self.partition or {})}
