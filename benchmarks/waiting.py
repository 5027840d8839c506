"""
What many waits cost a triggerer, beside `FileTrigger` and `S3KeyTrigger`, and how soon a complete file is noticed.

    python -m benchmarks.waiting [folder] [large] [s3] [latency]

Each run is a fresh process that starts its triggers as the triggerer does, one for each turn of the event loop.
It counts from the first start until some intervals after the last. Each wait has its own pattern, and no match.
"""

import asyncio
import gc
import logging
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.measure import print_row
from tests.fault_proxy import running_proxy
from tests.s3_server import CONN_ID, S3Server, running_s3_server

SETTLE = 2
BEAT = 0.02


def barca(path, interval):
    from airflow_provider_barca.triggers.files import BarcaFileTrigger

    timing = {"deadline": time.time() + 3600, "poke_interval": interval, "missing": "no file matches"}
    return BarcaFileTrigger(path=path, min_files=1, marker=None, settle=SETTLE, **timing)


def peer(path, interval):
    if not path.startswith("s3://"):
        from airflow.providers.standard.triggers.file import FileTrigger

        return FileTrigger(path, poke_interval=interval)
    from airflow.providers.amazon.aws.triggers.s3 import S3KeyTrigger

    bucket, _, key = path.partition("@")[2].partition("/")
    return S3KeyTrigger(bucket, key, wildcard_match=True, aws_conn_id=CONN_ID, poke_interval=interval)


async def event_time(trigger):
    async for event in trigger.run():
        assert event.payload.get("hint"), event
        return time.monotonic()
    raise AssertionError("The trigger ended without an event.")


async def idle_cost(make_trigger, root, waits, interval, intervals):
    # One wait on another folder first, so that imports are not counted.
    warm_up = asyncio.create_task(event_time(make_trigger(f"{root}-other/*.csv", 3600)))
    await asyncio.sleep(2)
    gc.freeze()  # As the triggerer does once it has started.
    scans, stall = [], 0.0
    sys.addaudithook(lambda event, args: event == "os.scandir" and scans.append(None))

    async def heartbeat():
        nonlocal stall
        while True:
            before = time.monotonic()
            await asyncio.sleep(BEAT)
            stall = max(stall, time.monotonic() - before - BEAT)

    memory, cpu, started = psutil.Process().memory_info().rss, time.process_time(), time.monotonic()
    tasks = [warm_up]
    beating = asyncio.create_task(heartbeat())
    for number in range(waits):
        tasks.append(asyncio.create_task(event_time(make_trigger(f"{root}/report-{number}-*.csv", interval))))
        await asyncio.sleep(0)
    await asyncio.sleep(interval * intervals)
    await asyncio.sleep(2 * BEAT)
    beating.cancel()
    assert not any(task.done() for task in tasks), [task.exception() for task in tasks if task.done()][:1]
    return {
        "seconds": time.monotonic() - started,
        "listings": len(scans),
        "CPU s": time.process_time() - cpu,
        "added MB": (psutil.Process().memory_info().rss - memory) / 1e6,
        "stall ms": stall * 1000,
    }


async def latencies(root, interval):
    from airflow_provider_barca.storage.schemes import open_object_store

    objects, chance = open_object_store(root), random.Random(0)

    async def one(number):
        event = asyncio.create_task(event_time(barca(f"{root}/late-{number}.csv", interval)))
        await asyncio.sleep(interval * (1 + chance.random()))
        await asyncio.to_thread(objects.put, f"late-{number}.csv", b"a,b\n")
        complete = time.monotonic() + SETTLE * objects.is_local
        return await event - complete

    return await asyncio.gather(*map(one, range(40)))


def in_this_process(scenario, *arguments):
    import airflow.sdk  # noqa: F401
    import structlog

    # A triggerer sends logs to another process. Neither side is charged for them.
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    logging.disable(logging.WARNING)
    return asyncio.new_event_loop().run_until_complete(scenario(*arguments))


def in_fresh_process(*call):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(in_this_process, call)


def compare(title, root, waits, interval, intervals, proxy=None):
    print(f"\n{title}: {waits:,} waits, every {interval} s")
    costs = {}
    for make_trigger in (barca, peer):
        cost = costs[make_trigger] = in_fresh_process(idle_cost, make_trigger, root, waits, interval, intervals)
        if proxy:
            cost["listings"] = sum("-other" not in request.path for request in proxy.requests)
            proxy.requests.clear()
    ours, theirs = costs[barca], costs[peer]
    print_row("", "barca", "peer", "peer/barca", "must")
    print_row("seconds measured", f"{ours['seconds']:.1f}", f"{theirs['seconds']:.1f}")
    for measure, must in [("listings", 10), ("CPU s", 10), ("added MB", 10), ("stall ms", 20)]:
        ratio = theirs[measure] / max(ours[measure], 1e-3)
        cells = f"{ours[measure]:.5g}", f"{theirs[measure]:.5g}", f"{ratio:.1f}x", f"{must}x"
        print_row(measure, *cells, "ok" if ratio >= must else "MISSED")


def report_latency(title, root, interval):
    taken = in_fresh_process(latencies, root, interval)
    print(
        f"{title}, from complete to event: median {statistics.median(taken):.2f} s, "
        f"longest {max(taken):.2f} s of {len(taken)} files; the interval is {interval} s"
    )


def folder_of(scratch, count):
    folder = Path(scratch, str(count))
    folder.mkdir()
    for number in range(count):
        (folder / f"old-{number}.csv").touch()
    return str(folder)


def main(parts):
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_s3_server() as server,
        running_proxy(server.endpoint) as proxy,
    ):
        os.environ.update(S3Server(proxy.endpoint).env(), AIRFLOW_HOME=scratch)
        bucket = f"s3://{CONN_ID}@{server.make_bucket()}"
        if "folder" in parts:
            compare("A folder of 1,000 files", folder_of(scratch, 1000), 1000, interval=1, intervals=10)
        if "large" in parts:
            compare("A folder of 100,000 files", folder_of(scratch, 100_000), 50, interval=1, intervals=3)
        if "s3" in parts:
            compare("An S3 prefix", f"{bucket}/in", 1000, interval=5, intervals=6, proxy=proxy)
        if "latency" in parts:
            print()
            report_latency("A folder", f"{scratch}/late", 1)
            report_latency("An S3 prefix", f"{bucket}/late", 5)


if __name__ == "__main__":
    main(sys.argv[1:] or ["folder", "large", "s3", "latency"])
