"""A whole sink in one file: `@attach(SqliteSink("shop.db", "orders"))` replaces the rows of a result's partition."""

import os
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass

from airflow_provider_barca.sinks.base import Sink, Target
from airflow_provider_barca.store.partitions import value_text


@dataclass(frozen=True)
class SqliteSink(Sink):
    path: str
    table: str

    def __post_init__(self):
        if not self.table.isidentifier():
            self.refuse(f"takes a plain name as its table, not {self.table!r}")

    def target(self, url, result):
        rows = f"{self.table}/{_partition(result)}"
        return Target(identity=f"{os.path.realpath(url)}#{rows}", location=f"{rows} in {url}")

    def write(self, export):
        batches = export.batches()
        names = ["part", *batches.schema.names]
        columns = ", ".join('"' + name.replace('"', '""') + '"' for name in names)
        insert = f"INSERT INTO {self.table} ({columns}) VALUES ({', '.join('?' * len(names))})"
        part = _partition(export.result)
        with _transaction(export) as database:
            database.execute(f"CREATE TABLE IF NOT EXISTS {self.table} ({columns})")
            database.execute(f"DELETE FROM {self.table} WHERE part = ?", (part,))
            for batch in batches:
                database.executemany(insert, [(part, *row.values()) for row in batch.to_pylist()])

    def empty(self, export):
        if export.written.writers:
            with _transaction(export) as database:
                database.execute(f"DELETE FROM {self.table} WHERE part = ?", (_partition(export.result),))


def _partition(result):
    return ",".join(f"{name}={value_text(value)}" for name, value in sorted(result.partition.items()))


@contextmanager
def _transaction(export):
    os.makedirs(os.path.dirname(os.path.abspath(export.url)), exist_ok=True)
    with closing(sqlite3.connect(export.url)) as database, database:
        yield database
        export.guard()
