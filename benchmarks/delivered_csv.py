"""A delivered CSV into pandas, against `pandas.read_csv`, and the memory of the lazy readers.

python -m benchmarks.delivered_csv [megabytes]
"""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow.csv

from airflow_provider_barca.delivered import read_delivered
from airflow_provider_barca.formats import File, Reader
from benchmarks import data
from benchmarks.measure import interleaved, print_row, print_target

LAZY_SUM = """
import sys
from airflow_provider_barca.delivered import read_delivered
from airflow_provider_barca.formats import File, Reader
table = read_delivered([File(sys.argv[1])], Reader[sys.argv[2]])
if sys.argv[2] == "DUCKDB":
    table.sum("distance").fetchall()
else:
    table.select("distance").sum().collect(engine="streaming")
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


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


def main(megabytes=1000):
    with tempfile.TemporaryDirectory() as folder:
        path = write_flights(Path(folder, "flights.csv"), megabytes)
        fifth = write_flights(Path(folder, "fifth.csv"), megabytes / 5)
        times = interleaved(
            {
                "barca": lambda: read_delivered([File(path)], Reader.PANDAS),
                "pandas.read_csv": lambda: pd.read_csv(path),
                "pandas.read_csv, with the times parsed": lambda: pd.read_csv(path, parse_dates=["time_hour"]),
                "pyarrow alone, into pandas": lambda: pyarrow.csv.read_csv(path).to_pandas(),
                "polars alone, into pandas": lambda: pl.read_csv(path, null_values="NA").to_pandas(),
            },
            rounds=3,
        )
        print_row(f"{path.stat().st_size / 1e6:,.0f} MB of flights", "seconds", first=42)
        for name, seconds in times.items():
            print_row(name, f"{seconds:.2f}", first=42)
        print_target("Speed against pandas.read_csv", times["pandas.read_csv"] / times["barca"], must=2, aim=2)
        lines = write_lineitem(Path(folder, "lineitem.csv"), megabytes)
        ours, theirs = interleaved(
            {"barca": lambda: read_delivered([File(lines)], Reader.PANDAS), "pandas": lambda: pd.read_csv(lines)}, 1
        ).values()
        measure = f"{lines.stat().st_size / 1e6:,.0f} MB of TPC-H lineitem: {ours:.1f} s against {theirs:.1f} s"
        print_target(measure, theirs / ours, must=2, aim=2)
        for reader in (Reader.POLARS_LAZY, Reader.DUCKDB):
            small, large = peak_megabytes(fifth, reader), peak_megabytes(path, reader)
            measure = f"{reader.value}: {large:.0f} MB at peak, {small:.0f} MB at a fifth"
            print_target(measure, large / small, must=1.5, aim=1.2, at_most=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
