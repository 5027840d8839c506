"""
Write a value and read it back: barca beside each library's plain calls and the common-io XCom backend.

    python -m benchmarks.handoff [--full] [--rounds N] [--only TEXT]

barca goes through its XCom backend, with its checks, digest, flush and catalog. The peers flush nothing.
"""

import argparse
import compileall
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import polars as pl

from airflow_provider_barca import formats
from airflow_provider_barca.formats import TableType
from airflow_provider_barca.formats.source import LocalSource
from benchmarks import data, peers
from benchmarks.measure import interleaved, print_row, print_target
from benchmarks.ours import Handoff

SMALL, HUGE = "flights 1k", "lineitem 20M"
IN_FRESH_PROCESSES = (SMALL, "flights")


class Bench:
    def __init__(self, folder, rounds):
        self.folder, self.rounds = folder, rounds
        self.ours = Handoff(str(folder / "store"))
        self.common_io = peers.common_io(folder / "common-io")
        self.plain_file = folder / "plain"
        self.sizes = {}

    def through_barca(self, library, value, serializer=None):
        row = self.ours.write(value, serializer=serializer)
        self.sizes[serializer or "barca"] = row["_barca_artifact"]["size_bytes"]
        return used(library, self.ours.read(row, None if library == "json" else peers.table_class(library)))

    def through_plain_calls(self, library, value):
        peers.plain_write(library, value, str(self.plain_file))
        self.sizes[library] = self.plain_file.stat().st_size
        return used(library, peers.plain_read(library, str(self.plain_file)))

    def clear(self):
        """No contender overwrites a file, or flushes what another has left."""
        self.plain_file.unlink(missing_ok=True)
        shutil.rmtree(self.folder / "common-io", ignore_errors=True)
        for path in (self.folder / "store").rglob("*"):
            if path.suffix in (".parquet", ".arrow"):
                path.unlink()

    def compare(self, name, library, value):
        actions = {
            "barca": partial(self.through_barca, library, value),
            "plain": partial(self.through_plain_calls, library, value),
        }
        if library != "json":
            actions["arrow"] = partial(self.through_barca, library, value, "arrow")
        if library in ("pandas", "json") and name != HUGE:  # at that size its text does not fit in memory
            actions["common-io"] = partial(self.common_io, value)
        times = interleaved(actions, self.rounds, between=self.clear)
        best = min(times["plain"], times.get("common-io", times["plain"]))
        ratios = {"barca": best / times["barca"]}
        if "arrow" in times:
            ratios["arrow"] = best / times["arrow"]
            ratios["size"] = self.sizes["barca"] / self.sizes["pandas"]
        if "common-io" in times:
            ratios["common-io"] = times["common-io"] / times["barca"]
        print_row(
            f"{name}, {library}",
            *(f"{times[key] * 1000:.1f}" if key in times else "-" for key in ("common-io", "plain", "barca", "arrow")),
            *(f"{ratios[key]:.2f}x" if key in ratios else "-" for key in ("barca", "arrow", "size")),
        )
        return ratios

    def compare_fresh(self, name, library):
        """One task that reads its input and writes its result, from before the first table library is imported."""
        value = data.load(name, library)
        peers.plain_write(library, value, str(self.plain_file))
        row = self.ours.write(value)
        command = [sys.executable, "-m", "benchmarks.fresh_task", library, str(self.folder)]
        actions = {"plain": [*command], "barca": [*command, repr(row)]}
        times = interleaved(actions, 3, measure=lambda command: float(subprocess.check_output(command).split()[-1]))
        print_row(
            f"{name}, {library}",
            *(f"{times[key] * 1000:.0f}" for key in actions),
            f"{times['plain'] / times['barca']:.2f}x",
        )


def compare_parts(folder, rounds):
    """A thousand stored parts and their dimension as one lazy table, against polars' scan of the same files."""
    frame, parts = data.load("flights", "polars"), []
    for number in range(1000):
        content = formats.write(frame.slice(number * 300, 300), folder / f"part-{number}")
        parts.append(formats.Part(LocalSource(folder / f"part-{number}"), content, {"ds": f"day {number}"}))
    paths, total = [part.source.location for part in parts], pl.col("distance").sum()
    actions = {
        "plain": lambda: pl.scan_parquet(paths).group_by("carrier").agg(total).collect(),
        "LazyFrame": lambda: formats.read_parts(parts, TableType.POLARS_LAZY).group_by("carrier").agg(total).collect(),
        "relation": lambda: formats.read_parts(parts, TableType.DUCKDB).aggregate("carrier, sum(distance)").fetchall(),
    }
    times = interleaved(actions, rounds)
    for reader in ("LazyFrame", "relation"):
        measure = f"Time of 1,000 parts as one {reader}, against polars' scan"
        print_target(measure, times[reader] / times["plain"], must=1.3, aim=1, at_most=True)


def used(library, table):
    """A relation is lazy, so a query touches each of its values."""
    return table.aggregate("max(hash(*COLUMNS(*)))").fetchall() if library == "duckdb" else table


def summarize(tables, records):
    def among(measure, libraries=data.LIBRARIES):
        return [
            ratios[measure] for (_, library), ratios in tables.items() if library in libraries and measure in ratios
        ]

    eager = ("pandas", "polars", "pyarrow")
    print()
    print_target(
        "Against the best peer: geometric mean, pandas, polars and pyarrow",
        geometric_mean(among("barca", eager)),
        must=2,
        aim=3,
    )
    print(f"{'  with DuckDB':<66}{geometric_mean(among('barca')):6.2f}x")
    print_target("  the worst table and library", min(among("barca")), must=1, aim=1.5)
    print_target("Against the common-io backend: geometric mean", geometric_mean(among("common-io")), must=4, aim=8)
    print_target("300,000 JSON records against the best peer", records["barca"], must=2, aim=3)
    print_target("File size against plain pandas: the worst", max(among("size")), must=1.6, aim=1.2, at_most=True)
    print_target(
        "serializer='arrow': geometric mean, pandas, polars and pyarrow",
        geometric_mean(among("arrow", eager)),
        must=4,
        aim=6,
    )
    print(f"{'  with DuckDB':<66}{geometric_mean(among('arrow')):6.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--full", action="store_true", help="add the table of 20 million rows")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="only the tables whose names hold this text, and no summary")
    options = parser.parse_args()
    names = [name for name in data.TABLES if options.only in name and (options.full or name != HUGE)]
    data.CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data.CACHE) as folder:
        bench = Bench(Path(folder), options.rounds)
        print(
            f"Write and read back: median of {options.rounds}, in ms; speed against the best peer; size against pandas"
        )
        print_row("", "common-io", "plain", "barca", "as arrow", "barca", "as arrow", "size")
        tables = {
            (name, library): bench.compare(name, library, data.load(name, library))
            for name in names
            for library in data.LIBRARIES
        }
        if options.only:
            return
        records = bench.compare("300,000 records", "json", data.records())
        print("\nA whole task in a fresh process, imports included: median of 3, in ms")
        print_row("", "plain", "barca", "speed")
        compileall.compile_dir(Path(formats.__file__).parent.parent, quiet=1)  # as an installer does
        for name in IN_FRESH_PROCESSES:
            for library in data.LIBRARIES:
                bench.compare_fresh(name, library)
        summarize({key: ratios for key, ratios in tables.items() if key[0] != SMALL}, records)
        compare_parts(Path(folder), options.rounds)


if __name__ == "__main__":
    main()
