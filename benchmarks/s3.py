"""
The store on a real S3 server: bytes fetched by lazy queries, hand-off time, requests, and memory while streaming.

    python -m benchmarks.s3 [--full] [--only MEASURE ...]

The server is Ceph's radosgw on loopback. It shares the machine's cores with its clients, and adds no network latency.
`--only tls` repeats the hand-off over TLS, and `--only distant` over a simulated network. The default run has neither.
"""

import argparse
import datetime as dt
import io
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import geometric_mean

import duckdb
import polars as pl
import pyarrow.parquet as pq
import s3fs

from airflow_provider_barca import formats
from airflow_provider_barca.catalog.entries import Entry
from airflow_provider_barca.compat.stores import open_catalog, open_store
from airflow_provider_barca.store.records import encode_record
from benchmarks import data, peers
from benchmarks.measure import interleaved, print_row
from benchmarks.ours import Handoff
from benchmarks.s3_server import running_radosgw
from tests.fault_proxy import running_proxy
from tests.s3_server import ACCESS_KEY, SECRET_KEY
from tests.stores import label

BUCKET = "bench"
DIRECT, TLS, COUNTED = (f"s3://{conn_id}@{BUCKET}/store" for conn_id in ("direct", "tls", "counted"))
USUAL = ("lazy", "handoff", "requests", "memory")
HANDED_OFF = ("flights x4", "lineitem 1.8M", "floats 1M x 20")
DISTANT_SECONDS, DISTANT_BYTES_PER_SECOND = 0.02, 90e6  # The rate is that of one request in AWS's performance guide.


def lazy_reads(proxy):
    ours = Handoff(COUNTED)
    row = Handoff(DIRECT).write(data.load("lineitem 1.8M", "polars"))
    footer = pq.read_metadata(io.BytesIO(open_store(DIRECT).objects.get(row["_barca_artifact"]["key"])))
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    key, price = map(footer.schema.names.index, ("l_orderkey", "l_extendedprice"))
    last_orders = f"l_orderkey > {groups[-2].column(key).statistics.max}"
    queries = {
        "one column": (None, [group.column(price) for group in groups]),
        f"1 of {len(groups)} row groups": (last_orders, [groups[-1].column(key), groups[-1].column(price)]),
    }

    def polars_sum(condition):
        frame = ours.read(row, pl.LazyFrame)
        return (
            (frame.filter(pl.sql_expr(condition)) if condition else frame).select(pl.sum("l_extendedprice")).collect()
        )

    def duckdb_sum(condition):
        relation = ours.read(row, duckdb.DuckDBPyRelation)
        return (relation.filter(condition) if condition else relation).sum("l_extendedprice").fetchall()

    print(f"\nA lazy sum over {row['_barca_artifact']['size_bytes'] / 1e6:.0f} MB. At most 1.15x; a filter must skip.")
    print_row("", "needed MB", "fetched MB", "requests", "ratio", first=30)
    for engine, total in (("polars", polars_sum), ("DuckDB", duckdb_sum)):
        for name, (condition, chunks) in queries.items():
            proxy.requests.clear()
            total(condition)
            needed, fetched = sum(chunk.total_compressed_size for chunk in chunks), proxy.bytes_fetched
            cells = f"{needed / 1e6:.2f}", f"{fetched / 1e6:.2f}", len(proxy.requests), f"{fetched / needed:.2f}x"
            # Both engines take about 256 kB to find the footer, which is less than any chunk that should be skipped.
            spare = (
                min(group.column(price).total_compressed_size for group in groups[:-1]) if condition else 0.15 * needed
            )
            print_row(f"{engine}, {name}", *cells, _verdict(fetched < needed + spare), first=30)


def hand_offs(url, endpoint, rounds, certificate=None):
    ours, objects = Handoff(url), open_store(url).objects
    everything = open_store(DIRECT.removesuffix("/store")).objects
    files = s3fs.S3FileSystem(
        key=ACCESS_KEY, secret=SECRET_KEY, endpoint_url=endpoint, client_kwargs={"verify": certificate}
    )
    common_io = peers.common_io(folder="")
    os.environ["AIRFLOW__COMMON_IO__XCOM_OBJECTSTORAGE_PATH"] = f"{url}-common-io"

    def through_barca(library, value):
        return ours.read(ours.write(value), peers.table_class(library))

    def through_s3fs(library, value):
        path = f"{BUCKET}/plain/{os.urandom(8).hex()}"
        with files.open(path, "wb") as file:
            peers.plain_write(library, value, file)
        with files.open(path) as file:
            return peers.plain_read(library, file)

    def bytes_alone(path):
        """What no encoding could make quicker: sending barca's finished file, and fetching it."""
        objects.upload(path, "alone")
        return objects.source("alone", path.stat().st_size).read()

    def empty_the_bucket():
        """The server then reuses its memory, which is quicker than being given more."""
        everything.delete(everything.keys(""))

    for warm_up in (partial(through_barca, "pandas"), partial(through_s3fs, "pandas"), common_io):
        warm_up(data.load("flights 1k", "pandas"))
    print(f"\nWrite and read back over {endpoint.partition(':')[0]}: median of {rounds}, in ms")
    print_row("", "common-io", "s3fs", "barca", "its bytes", "common-io", "s3fs")
    gains = {"common-io": [], "s3fs": []}
    for name in HANDED_OFF:
        for library in ("pandas", "polars", "pyarrow"):
            value = data.load(name, library)
            actions = {"barca": partial(through_barca, library, value), "s3fs": partial(through_s3fs, library, value)}
            if library == "pandas":  # The common-io backend takes no other table.
                actions["common-io"] = partial(common_io, value)
            with objects.scratch() as path:
                formats.write(value, path)
                times = interleaved(actions | {"bytes": partial(bytes_alone, path)}, rounds, between=empty_the_bucket)
            for peer in gains.keys() & times.keys():
                gains[peer].append(times[peer] / times["barca"])
            print_row(
                f"{name}, {library}",
                *(f"{times[key] * 1000:.0f}" if key in times else "-" for key in (*gains, "barca", "bytes")),
                *(f"{gains[peer][-1]:.2f}x" if peer in times else "-" for peer in gains),
            )
    for peer, must in (("common-io", 3), ("s3fs", 2)):
        gain = geometric_mean(gains[peer])
        print(f"Against {peer}, geometric mean: {gain:.2f}x. At least {must}x: {_verdict(gain >= must)}")


def distant_hand_offs(proxy, rounds):
    def paced(exchange):
        start = time.perf_counter()
        status, headers, body = exchange.forward()
        due = DISTANT_SECONDS + (exchange.body_size + len(body)) / DISTANT_BYTES_PER_SECOND
        time.sleep(max(0, start + due - time.perf_counter()))
        exchange.reply(status, headers, body)

    print(f"\nSimulated: each request takes {DISTANT_SECONDS} s, and moves {DISTANT_BYTES_PER_SECOND / 1e6:.0f} MB/s")
    proxy.fail(paced, times=sys.maxsize)
    hand_offs(COUNTED, proxy.endpoint, rounds)
    proxy.heal()


def requests(proxy, versions):
    def count(action):
        proxy.requests.clear()
        return action(), len(proxy.requests)

    ours = Handoff(COUNTED)
    row, to_store = count(lambda: ours.write({"small": 1}))
    _, to_load = count(lambda: ours.read(row, dict))
    print(
        f"\nRequests, which must be a small constant\nA small result: {to_store} to store and enter, {to_load} to load"
    )

    catalog, now = open_catalog("history", open_store(DIRECT)), dt.datetime.now(dt.UTC)
    artifact = open_store(DIRECT).save(1, label("history"))

    def add_version(age):
        version = artifact.relabelled(label("history", run_after=now - dt.timedelta(minutes=age)))
        # Only the history, which is all that `newest` reads: whole commits would take the server five times as long.
        key = f"{catalog.folder}history/{Entry.of(version).history_path}"
        catalog.objects.put(key, encode_record(version.reference()))

    for ages in (range(10), range(10, versions)):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(add_version, ages))
        (newest,), to_find = count(open_catalog("history", open_store(COUNTED)).newest)
        assert newest.producer.run_id == "run_0"
        taken = interleaved({"newest": catalog.newest})["newest"]
        print(f"The newest of {ages.stop:,} versions: {to_find}, in {taken * 1000:.0f} ms")


def memory():
    print("\nPeak memory of a process that filters lineitem into the store, in MB. At most 1.5x.")
    print_row("", "1.8M rows", "18M rows", "growth")
    for library in ("polars", "duckdb"):
        command = [sys.executable, "-m", "benchmarks.s3_stream", library, DIRECT]
        outputs = [subprocess.check_output([*command, data.lineitem_file(scale)]) for scale in (0.3, 3)]
        small, large = (int(output.split()[-1]) / 1000 for output in outputs)
        print_row(library, f"{small:.0f}", f"{large:.0f}", f"{large / small:.2f}x", _verdict(large <= 1.5 * small))


def _verdict(is_reached):
    return "ok" if is_reached else "MISSED"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--full", action="store_true", help="find the newest among 100,000 versions, not 3,000")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", nargs="+", choices=(*USUAL, "tls", "distant"), default=USUAL)
    options = parser.parse_args()
    with running_radosgw() as server, running_proxy(server.endpoint) as proxy:
        os.environ.update(server.env("direct") | server.env("counted", endpoint_url=proxy.endpoint))
        os.environ.update(server.env("tls", endpoint_url=server.tls_endpoint, verify=server.certificate))
        # Over TLS, botocore would send its checksum in a trailer, which this Ceph refuses. So the peers make none.
        os.environ.update(AWS_CA_BUNDLE=server.certificate, AWS_REQUEST_CHECKSUM_CALCULATION="when_required")
        server.client().create_bucket(Bucket=BUCKET)
        measures = {
            "lazy": partial(lazy_reads, proxy),
            "handoff": partial(hand_offs, DIRECT, server.endpoint, options.rounds),
            "tls": partial(hand_offs, TLS, server.tls_endpoint, options.rounds, server.certificate),
            "requests": partial(requests, proxy, 100_000 if options.full else 3000),
            "memory": memory,
            "distant": partial(distant_hand_offs, proxy, options.rounds),
        }
        for name in options.only:
            measures[name]()


if __name__ == "__main__":
    main()
