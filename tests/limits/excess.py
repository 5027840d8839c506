"""Input past each limit. As a script, it tries them all under a memory cap, and prints how each ended."""

import gzip
import json
import os
import resource
import sys
from functools import reduce
from itertools import count
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa

from airflow_provider_barca import Artifact, BarcaError, File, FileDrop, get, when_complete
from airflow_provider_barca.compat.xcom_rows import encode_row
from airflow_provider_barca.formats import TableType
from airflow_provider_barca.ingest import read_delivered
from airflow_provider_barca.sensors import BarcaPartitionSensor
from airflow_provider_barca.store.partitions import joined, make_partition
from tests.sensors.driving import drive, make
from tests.sinks.conftest import Exports
from tests.stores import label, open_catalog, open_store, record

MEMORY_CAP = 3 << 30  # Arrow's allocator reserves a third of this before it uses any.
MIB = 1 << 20


def partitioned(**dimensions):
    return make_partition(dimensions)


def stored(value, serializer=None):
    """Pickles are off."""
    return open_store().save(value, label(), serializer=serializer)


def pushed(value):
    return encode_row(value, label(), open_store)


def holding_itself():
    value = {"items": []}
    value["items"] += [value, value]
    return value


def referred_to(**partition):
    return Artifact.parse(stored(1).reference() | {"partition": partition}, open_store())


def called_for(**counts):
    return joined([{name: value} for value in range(count)] for name, count in counts.items())


def looked_up(**partition):
    record(open_catalog("few"), 1, partition=dict.fromkeys(partition, -1))
    return get("few", partition=partition)


def exported(table):
    Exports("out", "store").write(table, by=["key"])


def delivered(name, content, **read_options):
    Path(name).write_bytes(content)
    return read_delivered([File(name)], TableType.POLARS_LAZY, read_options)


def gzipped(head, mebibyte, count):
    """Gzip files can be joined, so a huge one is made at once."""
    return gzip.compress(head) + gzip.compress(mebibyte * (MIB // len(mebibyte))) * count


def nested(depth, wrap=lambda inner: [inner], core=1):
    return reduce(lambda inner, _: wrap(inner), range(depth), core)


def deep_column(depth):
    return pa.table({"deep": pa.nulls(1, nested(depth, pa.list_, pa.int8()))})


def csv_with_columns(count):
    return delivered(
        "wide.csv", ",".join(f"c{n}" for n in range(count)).encode() + b"\n" + b"1," * (count - 1) + b"1\n"
    )


def json_with_keys(count):
    return delivered("keys.jsonl", b"".join(b'{"k%d":1}\n' % number for number in range(count)))


def deep_json(depth):
    return delivered("deep.jsonl", b'{"a":' * depth + b"1" + b"}" * depth)


def sparse_json(size):
    with open("line.json", "wb") as file:
        file.write('["😀'.encode())  # One such character makes Python keep four bytes for each.
        file.truncate(size)
    return read_delivered([File("line.json")], TableType.POLARS_LAZY, {})


def awaiting(**partition):
    return drive(make(BarcaPartitionSensor, path="in", partition=partition, timeout=0))


def expecting(**expect):
    return when_complete("sales", per="ds", name="days", expect=expect)


def replayed():
    """The test has left a `when_complete` with too many whole days."""
    from tests.cli.running import refusal

    raise BarcaError(refusal("replay", "too_many_days", "--dry-run"))


# For each row of docs/limits.md: how a refusal names the limit, then input just past it and, where it can be, far past.
CASES = {
    "Dimensions": ("8 dimensions", lambda: partitioned(**dict.fromkeys("abcdefghi", 1))),
    "Their names, joined by commas": ("200 bytes", lambda: partitioned(**{"a" * 201: 1})),
    "A value that is text": (
        "1000 characters",
        lambda: partitioned(a="a" * 1001),
        lambda: partitioned(a="a" * 10**8),
        lambda: partitioned(a=nested(5000)),
        lambda: referred_to(a="\ud800"),
    ),
    "A value that is an integer": (
        "64-bit",
        lambda: partitioned(a=2**63),
        lambda: partitioned(a=-(10**1000)),
        lambda: partitioned(a=10**5000),
        lambda: partitioned(a=[10**5000]),
    ),
    "Partitions that a step is called for": (
        "100,000",
        lambda: called_for(a=11, b=9091),
        lambda: called_for(a=10_000, b=10_000),
    ),
    "A path": ("4,096", lambda: FileDrop("/" + "a" * 4096, name="x"), lambda: FileDrop("/{a}" * 10**6, name="x")),
    "`**` in a path": ("most 4 ", lambda: FileDrop("/**" * 5, name="x"), lambda: FileDrop("/**" * 1000, name="x")),
    "Partitions that a sensor awaits": (
        "10,000",
        lambda: awaiting(a=list(range(10_001))),
        lambda: awaiting(**dict.fromkeys("abcdef", tuple(range(1000)))),
        lambda: awaiting(a=range(10**10)),
        lambda: awaiting(a=range(10**20)),
    ),
    "Combinations in `expect`": (
        "100,000",
        lambda: expecting(a=range(100_001)),
        lambda: expecting(a=range(10**9)),
        lambda: expecting(a=count()),
        lambda: expecting(**dict.fromkeys("abcdef", range(1000))),
    ),
    "Partitions in one write": (
        "10,000",
        lambda: exported(pl.DataFrame({"key": range(10_001), "n": 1})),
        lambda: exported(pl.DataFrame({"key": range(2_000_000), "n": 1})),
    ),
    "A folder's name, `key=value`, percent-encoded": (
        "255",
        lambda: exported(pl.DataFrame({"key": ["a" * 252], "n": 1})),
    ),
    "Runs that one command starts": ("10,000", replayed),
    "A key, with its prefix": ("1024", lambda: open_store(os.environ["S3_URL"]).objects.put("a" * 1025, b"")),
    "A line, or a row with quoted line breaks": (
        "16,777,216",
        lambda: delivered("line.csv", b"a\n" + b"x" * (16 * MIB + 1)),
        lambda: delivered("line.csv.gz", gzipped(b"a\n", b"x", 4000)),
        lambda: delivered("row.csv.gz", gzipped(b"a,b\n" + b"1,2\n" * 300 + b'1,"', b"x" * 1023 + b"\n", 4000)),
    ),
    "A gzipped file, decompressed": (
        "268,435,456",
        lambda: delivered("bomb.jsonl.gz", gzipped(b"", b" " * (MIB - 1) + b"\n", 1000)),
    ),
    "Columns of a CSV": ("20,000", lambda: csv_with_columns(20_001), lambda: csv_with_columns(1_000_000)),
    "A `.json` file, which is parsed in memory": (
        "536,870,912",
        lambda: delivered("huge.json.gz", gzipped(b"[", b" " * 1023 + b"\n", 4000), max_bytes=1 << 40),
        lambda: delivered("line.json.gz", gzipped(b"[", "😀   ".encode(), 4000), max_bytes=1 << 40),
        lambda: sparse_json(512 * MIB + 1),
    ),
    "Different keys in JSON rows": ("2,000", lambda: json_with_keys(2001), lambda: json_with_keys(1_000_000)),
    "Nesting of JSON rows": ("32 levels", lambda: deep_json(33), lambda: deep_json(1_000_000)),
    "Nesting of a JSON value": ("200 deep", lambda: stored(nested(201)), lambda: stored(nested(100_000), "json")),
    "Nesting of a column": (
        "30 deep",
        lambda: stored(deep_column(31)),
        lambda: stored(deep_column(200)),
        lambda: stored(deep_column(600)),
        lambda: stored(deep_column(2000)),
        lambda: stored(pd.DataFrame({"deep": pd.arrays.ArrowExtensionArray(deep_column(2000)["deep"])})),
        lambda: stored(pl.DataFrame({"deep": [nested(31)]})),
        lambda: stored(pd.DataFrame({"deep": [nested(31)]})),
        lambda: stored(duckdb.sql(f"select {nested(31)} as deep")),
    ),
    "An integer in a column": (
        "38 digits",
        lambda: stored(pl.DataFrame({"n": pl.Series([10**38], dtype=pl.Int128)})),
        lambda: stored(duckdb.sql(f"select {10**38}::hugeint as n")),
    ),
    "A table's schema, with its categories": (
        "50 MB",
        lambda: stored(pa.table({"n": [1]}, metadata={"note": "a" * 50_000_000})),
    ),
    "Nesting, as Airflow encodes it": ("1,000", lambda: pushed(nested(5000)), lambda: pushed(holding_itself())),
}

# No limit applies to these. They get their ordinary answer, without work that grows with what they span.
UNLIMITED = {
    "Combinations in a selector": ("has no result for", lambda: looked_up(**dict.fromkeys("abc", tuple(range(1000))))),
}


def ending(attempt):
    try:
        attempt()
    except BarcaError as error:
        return str(error)[:2000]
    except Exception as error:
        return f"Not a BarcaError: {type(error).__name__}"
    return "Not refused"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    with open(sys.argv[1], "w", buffering=1) as report:
        for what, (_, *attempts) in (CASES | UNLIMITED).items():
            print(json.dumps([what, list(map(ending, attempts))]), file=report)
