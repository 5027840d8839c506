"""
Sinks against the libraries' own writers. `python -m benchmarks.sinks [--rows N] [--rounds N] [--full]`

Each writer runs in a process of its own, from one stored parquet file of TPC-H lineitem to 365 partitions by the day
of the year that it shipped. Its time includes reading that file. Only barca flushes what it writes.
pyarrow takes minutes, so it runs once, and on a quarter of the rows unless --full is given.
"""

import argparse
import filecmp
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import print_row, print_target

WRITERS = ("barca", "polars", "pyarrow")
CACHE = Path(__file__).parent.parent / ".bench"


def stored(rows):
    """A file that holds the reference of the table, which is stored once."""
    reference = CACHE / f"sinks-{rows}.json"
    if not reference.exists():
        import polars as pl

        from benchmarks.data import lineitem_file
        from tests.stores import label

        table = pl.scan_parquet(lineitem_file(3.34)).head(rows)
        table = table.with_columns(pl.selectors.decimal().cast(pl.Float64), day=pl.col("l_shipdate").dt.ordinal_day())
        artifact = open_store().save(table.with_columns(pl.col("day").clip(1, 365)), label())
        reference.write_text(json.dumps(artifact.reference()))
    return reference


def open_store(url=None):
    from airflow_provider_barca.compat import stores

    return stores.open_store(url or str(CACHE / "sinks-store"))


def write(writer, reference, folder):
    """Runs in the child. Prints its seconds, its CPU seconds, and the peak of its memory in MB."""
    record = json.loads(Path(reference).read_text())
    source, target = CACHE / "sinks-store" / record["key"], f"{folder}/out"
    if writer == "polars":
        import polars as pl

        def action():
            pl.scan_parquet(source).sink_parquet(pl.PartitionBy(target, key="day", include_key=False), mkdir=True)
    elif writer == "pyarrow":
        import pyarrow.dataset
        import pyarrow.parquet as pq

        def action():
            pq.write_to_dataset(pyarrow.parquet.read_table(source), target, partition_cols=["day"])
    elif writer == "copy":

        def action():
            shutil.copyfile(source, target)
    else:
        from airflow_provider_barca.compat.task_states import AirflowTaskStates
        from airflow_provider_barca.sinks.export import export
        from airflow_provider_barca.sinks.hive import HiveSink
        from airflow_provider_barca.sinks.records import SinkRecords
        from airflow_provider_barca.sinks.single import FileSink
        from airflow_provider_barca.store.artifact import Artifact

        sink = HiveSink(f"{target}/", partition_by=("day",)) if writer == "barca" else FileSink(f"{target}.parquet")
        artifact = Artifact.parse(record, open_store())

        def action():
            export(sink, sink.path, artifact, SinkRecords(open_store(f"{folder}/records"), AirflowTaskStates()))

    start, cpu = time.perf_counter(), time.process_time()
    action()
    print(time.perf_counter() - start, time.process_time() - cpu)
    print(int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024)
    if writer == "barca file":
        assert filecmp.cmp(source, sink.path, shallow=False), "The exported file is not the artifact's bytes."


def measure(writer, rows):
    """Seconds, CPU seconds, MB of memory, and MB written."""
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        command = [sys.executable, "-m", "benchmarks.sinks", "--child", writer, stored(rows), folder]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()
        if writer in WRITERS:
            import pyarrow.dataset

            assert pyarrow.dataset.dataset(f"{folder}/out").count_rows() == rows
        return *map(float, printed[-3:]), sum(path.stat().st_size for path in Path(folder).rglob("*")) / 2**20


def main(rows, rounds, in_full):
    peers = {"pyarrow": rows if in_full else rows // 4, "polars": rows}
    cases = [("copy", rows), ("barca file", rows), ("barca", rows), ("barca", rows // 4), *peers.items()]
    taken = {case: [] for case in cases}
    for turn in range(rounds):
        for case in cases:
            if not (turn and case[0] == "pyarrow"):
                taken[case].append(measure(*case))
    found = {case: [statistics.median(each) for each in zip(*runs, strict=True)] for case, runs in taken.items()}
    print_row("", "rows", "seconds", "CPU", "peak MB", "MB written")
    for (name, count), (seconds, cpu, memory, size) in found.items():
        print_row(name, f"{count:,}", f"{seconds:.2f}", f"{cpu:.2f}", f"{memory:.0f}", f"{size:.0f}")
    print("\nThe parquet file sink has the artifact's very bytes: ok")
    for (peer, count), times in zip(peers.items(), (3, 1), strict=True):
        speed = found[peer, count][0] / found["barca", count][0]
        print_target(f"Hive sink of {count:,} rows, speed against {peer}", speed, must=times, aim=times)
    growth = found["barca", rows][2] / found["barca", rows // 4][2]
    print_target("Hive sink, peak memory with four times the rows", growth, must=1.25, aim=1.1, at_most=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        write(*options.child)
    else:
        main(options.rows, options.rounds, options.full)
