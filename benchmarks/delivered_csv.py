"""Delivered text files against each library's own reader, and the memory of the lazy readers.

python -m benchmarks.delivered_csv [megabytes]
"""

import gzip
import io
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow.csv
import pyarrow.json

from airflow_provider_barca.formats import File, TableType
from airflow_provider_barca.ingest import discard_temporary_files, read_delivered
from benchmarks import data
from benchmarks.measure import interleaved, print_row, print_target

LAZY_SUM = """
import sys
from airflow_provider_barca.ingest import read_delivered
from airflow_provider_barca.formats import File, TableType
table = read_delivered([File(sys.argv[1])], TableType[sys.argv[2]])
if sys.argv[2] == "DUCKDB":
    table.sum("distance").fetchall()
else:
    table.select("distance").sum().collect(engine="streaming")
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
PLAIN_CALLS = {
    TableType.PANDAS: (pd.read_csv, partial(pd.read_json, lines=True)),
    TableType.POLARS: (pl.read_csv, pl.read_ndjson),
    TableType.POLARS_LAZY: (pl.scan_csv, pl.scan_ndjson),
    TableType.ARROW: (pyarrow.csv.read_csv, pyarrow.json.read_json),
    TableType.DUCKDB: (duckdb.read_csv, duckdb.read_json),
}


def write_flights(path, megabytes):
    """The flights of 2013, repeated up to that size, with NA for what is missing."""
    buffer = io.BytesIO()
    pl.DataFrame(data.flights()).write_csv(buffer, null_value="NA", datetime_format="%Y-%m-%dT%H:%M:%SZ")
    header, rows = buffer.getvalue().split(b"\n", 1)
    with path.open("wb") as file:
        file.writelines([header, b"\n", *[rows] * max(1, round(megabytes * 1e6 / len(rows)))])
    return path


def write_lineitem(path, megabytes):
    """Text with commas, quotes and spaces at its ends."""
    pl.scan_parquet(data.lineitem_file(3)).head(int(megabytes * 7800)).sink_csv(path)
    return path


def peak_megabytes(path, reader):
    return int(subprocess.check_output([sys.executable, "-c", LAZY_SUM, path, reader.name])) / 1024


def ours(path, reader=TableType.PANDAS):
    return read_delivered([File(path)], reader)


def against_pandas(path):
    """pandas leaves dates as text, and makes floats of integers with gaps, unless it is told the types."""
    dtypes = ours(path).dtypes
    dates = [name for name, dtype in dtypes.items() if dtype.kind == "M" or dtype.name == "object"]
    with_dates = partial(pd.read_csv, path, parse_dates=dates, date_format="ISO8601")
    peers = {
        "pandas.read_csv": partial(pd.read_csv, path),
        "pandas.read_csv, with dates parsed": with_dates,
        "pandas.read_csv, with barca's types": partial(with_dates, dtype=dtypes.drop(dates).to_dict()),
    }
    alone = {"pyarrow alone, into pandas": lambda: pyarrow.csv.read_csv(path).to_pandas()}
    times = interleaved({"barca": partial(ours, path), **peers, **alone}, rounds=3)
    print_row(f"{path.stat().st_size / 1e6:,.0f} MB of {path.stem}", "seconds", first=42)
    for name, seconds in times.items():
        print_row(name, f"{seconds:.2f}", first=42)
    for name in peers:
        print_target(f"Speed against {name}", times[name] / times["barca"], must=2, aim=2)


def fetched(read, path):
    table = read(str(path))
    if isinstance(table, duckdb.DuckDBPyRelation):
        return table.to_arrow_table()
    return table.collect() if isinstance(table, pl.LazyFrame) else table


def against_each_library(folder):
    """TPC-H orders, in each text format, read to the last row."""
    data.tpch(0.5, ["orders"], folder)
    orders = pl.read_parquet(Path(folder, "orders.parquet")).cast({pl.Decimal: pl.Float64})
    duckdb.execute("SET autoinstall_known_extensions = false")
    print_row("ms: barca / plain call", *(reader.name.lower() for reader in PLAIN_CALLS), first=30, width=16)
    for rows in (orders.head(1000), orders):
        csv, packed, lines = (Path(folder, f"orders.{suffix}") for suffix in ("csv", "csv.gz", "jsonl"))
        rows.write_csv(csv)
        rows.write_ndjson(lines)
        packed.write_bytes(gzip.compress(csv.read_bytes(), 4))
        for path in (csv, packed, lines):
            cells = []
            for reader, calls in PLAIN_CALLS.items():
                reads = {"barca": partial(ours, reader=reader), "plain": calls[path is lines]}
                actions = {name: partial(fetched, read, path) for name, read in reads.items()}
                times = interleaved(actions, rounds=3, between=discard_temporary_files)
                cells.append(" / ".join(f"{seconds * 1000:,.0f}" for seconds in times.values()))
            print_row(f"{len(rows):,} rows, {path.name}", *cells, first=30, width=16)


def main(megabytes=1000):
    with tempfile.TemporaryDirectory() as folder:
        path = write_flights(Path(folder, "flights.csv"), megabytes)
        fifth = write_flights(Path(folder, "fifth.csv"), megabytes / 5)
        against_pandas(path)
        against_pandas(write_lineitem(Path(folder, "lineitem.csv"), megabytes))
        against_each_library(folder)
        for reader in (TableType.POLARS_LAZY, TableType.DUCKDB):
            small, large = peak_megabytes(fifth, reader), peak_megabytes(path, reader)
            measure = f"{reader.value}: {large:.0f} MB at peak, {small:.0f} MB at a fifth"
            print_target(measure, large / small, must=1.5, aim=1.2, at_most=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
