"""What the tests of the sample stores share: an archive, the checks that open its files, and their small helpers."""

import asyncio
import json
import re
import tarfile
from contextlib import aclosing
from fnmatch import fnmatchcase

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from airflow_provider_barca import BarcaError, get
from airflow_provider_barca.store.records import FORMAT_VERSION

_VERSION = re.compile(rb'(?s)\A((?:\{"_barca_\w+":|\{"asset":.*?"_barca_watcher":)?\{"version":)\d+')
_OUTSIDE_THE_STORE = ("in/", "exports/")


class Archive:
    """A *kind* of file is a glob."""

    def __init__(self, path):
        with tarfile.open(path) as archive:
            self.files = {member.name: archive.extractfile(member).read() for member in archive}
        self.checks = {}

    def opens(self, *kinds):
        """Marks a check as the one that opens the files of these kinds."""

        def note(check):
            self.checks.update(dict.fromkeys(kinds, check))
            return check

        return note

    def files_of(self, kind):
        return [name for name in self.files if fnmatchcase(name, kind)]

    def unpack(self, folder):
        for name, content in self.files.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def fill_bucket(self, client, bucket):
        """Puts the delivered and exported files where they were."""
        client.create_bucket(Bucket=bucket)
        for name, content in self.files.items():
            if name.startswith(_OUTSIDE_THE_STORE):
                client.put_object(Bucket=bucket, Key=name, Body=content)

    def kinds_of_record(self):
        return [kind for kind in self.checks if _VERSION.match(self.files[self.files_of(kind)[0]])]

    def unopened(self):
        opened = {name for kind in self.checks for name in self.files_of(kind)}
        return [name for name in self.files if name not in opened and not name.startswith(_OUTSIDE_THE_STORE)]

    def assert_later_version_says_to_upgrade(self, kind, folder, caplog):
        for name in self.files_of(kind):
            (folder / name).write_bytes(_VERSION.sub(rb"\g<1>%d" % (FORMAT_VERSION + 1), self.files[name]))
        with pytest.raises((BarcaError, AssertionError, AttributeError)) as raised:
            self.checks[kind](folder)
        # To the cache, such a record is a miss and a warning.
        assert "Upgrade airflow-provider-barca" in (caplog.text if "/cache/" in kind else str(raised.value))

    def assert_names_no_machine(self):
        content = b"\n".join([*map(str.encode, self.files), *self.files.values()])
        assert set(re.findall(rb'"host": ?"([^"]*)"', content)) == {b"sample-host"}
        assert re.findall(rb"(?<![\w/])/(?:tmp|home|root|work|Users|var|opt|usr)/", content) == []


def kept(sample, name):
    return json.loads((sample / f"airflow/{name}.json").read_bytes())


def assert_same(found, expected):
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    elif isinstance(expected, pl.DataFrame | pl.LazyFrame):
        assert_frame_equal(found, expected)
    elif isinstance(expected, duckdb.DuckDBPyRelation):
        assert (found.types, found.fetchall()) == (expected.types, expected.fetchall())
    elif isinstance(expected, np.ndarray):
        assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())
    else:
        assert (type(found), found) == (type(expected), expected)


def numbers(dataset, **options):
    return get(dataset, pl.DataFrame, **options)["n"].to_list()


def first_event(asset):
    async def listen():
        async with asyncio.timeout(30), aclosing(asset.watchers[0].trigger.run()) as events:
            return (await anext(events)).payload

    return asyncio.run(listen())
