"""
A whole storage scheme in one file: `shelf:///path/to/file.db/prefix` keeps objects as the rows of an SQLite file.

Its entry point, in the group `airflow_provider_barca.storage_schemes`, is `shelf = "shelf_scheme:Shelf"`.
"""

import sqlite3
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

from airflow_provider_barca.errors import MissingObjectError, StoreUnavailableError
from airflow_provider_barca.storage.object_store import ConflictError, ObjectInfo, Scheme
from airflow_provider_barca.storage.remote import RemoteObjectStore, RemoteSource


class Shelf(Scheme):
    form = "shelf:///path/to/file.db/prefix"
    poke_interval = 0.05

    def open(self, url, *, private):
        file, suffix, prefix = url.removeprefix("shelf://").partition(".db")
        return ShelfObjects(file + suffix, prefix.rstrip("/") + "/")


class ShelfObjects(RemoteObjectStore):
    def __init__(self, file, prefix):
        self.file = file
        self.prefix = prefix

    def locate(self, key):
        return f"shelf://{self.file}{self.prefix}{key}"

    def put(self, key, data):
        with self.transaction() as database:
            self._insert(database, key, data)

    def put_if(self, key, content, version):
        with self.transaction() as database:
            if self._version(database, key) != version:
                raise ConflictError(self.locate(key))
            return self._insert(database, key, content.read_bytes() if isinstance(content, Path) else content)

    def upload(self, path, key):
        self.put(key, path.read_bytes())

    def stat(self, key):
        return next((info for info in self._starting_with(key) if info.key == key), None)

    def scan(self, folder, *, recursive=True):
        return (info for info in self._starting_with(folder) if recursive or "/" not in info.key[len(folder) :])

    def delete(self, keys):
        rows = [(self.prefix + key,) for key in keys]
        with self.transaction() as database:
            database.executemany("DELETE FROM objects WHERE key = ?", rows)

    def delete_if(self, versions):
        with self.transaction() as database:
            for key, version in versions.items():
                if self._version(database, key) not in (version, None):
                    raise ConflictError(self.locate(key))
                database.execute("DELETE FROM objects WHERE key = ?", (self.prefix + key,))

    def source(self, key, size=None):
        return ShelfSource(self, key)

    @contextmanager
    def transaction(self):
        with closing(sqlite3.connect(self.file, timeout=60)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute("BEGIN IMMEDIATE")
            database.execute("CREATE TABLE IF NOT EXISTS objects (key PRIMARY KEY, modified, version, data)")
            yield database

    def _insert(self, database, key, data):
        version = uuid.uuid4().hex
        database.execute("REPLACE INTO objects VALUES (?, ?, ?, ?)", (self.prefix + key, time.time(), version, data))
        return version

    def _version(self, database, key):
        row = database.execute("SELECT version FROM objects WHERE key = ?", (self.prefix + key,)).fetchone()
        return row and row[0]

    def _starting_with(self, start):
        query = "SELECT key, length(data), modified, version FROM objects WHERE instr(key, ?) = 1"
        with self.transaction() as database:
            rows = database.execute(query, (self.prefix + start,)).fetchall()
        return [ObjectInfo(key.removeprefix(self.prefix), *rest) for key, *rest in rows]


class ShelfSource(RemoteSource):
    def __init__(self, objects, key):
        self.location = objects.locate(key)
        self.objects = objects
        self.key = key
        self.info = None

    @property
    def size(self):
        self.info = self.info or self.objects.stat(self.key)
        if not self.info:
            raise MissingObjectError(f"{self.location} does not exist.")
        return self.info.size

    def read_range(self, start, end):
        length = max(min(end, self.size) - start, 0)
        query = "SELECT substr(data, ?, ?) FROM objects WHERE version = ?"
        with self.objects.transaction() as database:
            row = database.execute(query, (start + 1, length, self.info.version)).fetchone()
        if not row:
            raise StoreUnavailableError(f"{self.location} was replaced while it was read. Read it again.")
        return memoryview(row[0] or b"")
