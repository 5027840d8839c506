"""
What the watchers of `FileDrop` and `when_complete` cost.

    python -m benchmarks.drops [seen] [burst] [large] [days]

No scheduler runs here. Each part is a fresh process that drives the watcher's producer as the triggerer does, confirms
each event at once, and makes the claims as a step does. Files and store are local. `days` runs only when named, because
its Dataset takes minutes to make. For a run under a scheduler, see `benchmarks.drop_chaos`.
"""

import asyncio
import datetime as dt
import gc
import multiprocessing
import os
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

BEAT = 0.005
IDLE_SECONDS = 10


def show(measure, figure, target="", is_met=None):
    verdict = "" if is_met is None else ": ok" if is_met else ": MISSED"
    print(f"{measure:<68}{figure:>14}   {target}{verdict}", flush=True)


@asynccontextmanager
async def watching(asset):
    """Gives the queue of the watcher's events, and the stalls of the loop meanwhile."""
    from airflow.triggers.shared_stream import AdvanceItem, AdvanceOutcome

    gc.freeze()  # As the triggerer does once it has started.
    trigger, seen = asset.watchers[0].trigger, SimpleNamespace(events=asyncio.Queue(), stalls=[])
    producer = trigger.create_shared_stream_producer(trigger.serialize()[1])

    async def listen():
        async for payload, receipt in producer.open_stream():
            seen.events.put_nowait(payload)
            await producer.advance([AdvanceItem(receipt, AdvanceOutcome(acked=1, failed=0))])
            await asyncio.sleep(0)  # The triggerer logs each event, which lets other triggers run.

    async def beat():
        while True:
            before = time.perf_counter()
            await asyncio.sleep(BEAT)
            seen.stalls.append(time.perf_counter() - before - BEAT)

    async with asyncio.TaskGroup() as group:
        listener, seen.beating = group.create_task(listen()), group.create_task(beat())
        yield seen
        listener.cancel()
        seen.beating.cancel()
    await producer.aclose()


async def take(watched, count):
    return [await watched.events.get() for _ in range(count)]


async def idle_share(watched):
    watched.beating.cancel()
    cpu = time.process_time()
    await asyncio.sleep(IDLE_SECONDS)
    return (time.process_time() - cpu) / IDLE_SECONDS


def make_files(folder, count, prefix="file"):
    folder.mkdir(exist_ok=True)
    for number in range(count):
        (folder / f"{prefix}-{number}.csv").write_text(f"id,amount\n{number},1\n")


async def seen(home, count=100_000):
    from airflow_provider_barca import FileDrop
    from airflow_provider_barca.watchers.file_drop import copies

    make_files(home / "in", count)
    drop, started = FileDrop(home / "in/*.csv", name="seen"), time.perf_counter()
    async with watching(drop) as watched:
        await take(watched, count)
        show(f"{count:,} files that are there at the start, all announced in", f"{time.perf_counter() - started:.1f} s")
        show("  longest stall of the loop", f"{max(watched.stalls) * 1000:.0f} ms")
        await asyncio.sleep(7)  # Until the last confirmation is on record.
    with patch.object(copies, "read_still", wraps=copies.read_still) as reads:
        make_files(home / "in", 1, "while-down")
        started = time.perf_counter()
        async with watching(drop) as watched:
            assert (await watched.events.get())["file"]["key"] == "while-down-0.csv"
            show(
                "  from a restart to the event of a new file, 2 s of settling included",
                f"{time.perf_counter() - started:.1f} s",
            )
            show("  longest stall of the loop in that restart", f"{max(watched.stalls) * 1000:.0f} ms")
            share = await idle_share(watched)
        show("  unchanged files read again", f"{reads.call_count - 1}", "must be 0", reads.call_count == 1)
        show("  idle, share of a core", f"{share:.1%}", "at most 10%", share <= 0.1)


async def burst(home):
    from airflow_provider_barca import FileDrop
    from airflow_provider_barca.datasets.context import StepContext
    from airflow_provider_barca.watchers.claims import admit

    def claim_and_take(drop, number, payload):
        event = SimpleNamespace(asset=drop, extra={"payload": payload}, timestamp=0)
        dag_run = SimpleNamespace(dag_id="dag", run_id=f"run {number}", conf=None, consumed_asset_events=[event])
        admit(run := StepContext({"dag_run": dag_run, "dag": SimpleNamespace(timetable=None)}))
        return drop.take(run).items[0].key

    costs = {}
    for count in (500, 5000):
        make_files(home / "ready", count)
        drop = FileDrop(home / f"in-{count}/*.csv", name=f"burst-{count}", settle=0, poke_interval=0.02)
        async with watching(drop) as watched:
            await asyncio.sleep(1)
            (home / "ready").rename(home / f"in-{count}")
            started = time.perf_counter()
            events = await take(watched, count)
        announced = time.perf_counter()
        keys = {claim_and_take(drop, number, payload) for number, payload in enumerate(events)}
        costs[count] = ((announced - started) / count, (time.perf_counter() - announced) / count)
        show(f"{count:,} files at once: announced, claimed and taken", f"{len(keys):,}", "all", len(keys) == count)
        show("  for each file, in the watcher", f"{costs[count][0] * 1000:.2f} ms")
        show("  for each file, in its step", f"{costs[count][1] * 1000:.2f} ms")
    growth = sum(costs[5000]) / sum(costs[500])
    show("  cost for each of 5,000, against each of 500", f"{growth:.2f}x", "does not grow (1.25x)", growth <= 1.25)


async def large(home):
    from airflow_provider_barca import FileDrop

    with (home / "large.ready").open("wb") as file:
        file.writelines([os.urandom(1 << 20)] * 2048)
    async with watching(FileDrop(home / "*.csv", name="large", settle=0, poke_interval=0.05)) as watched:
        await asyncio.sleep(1)
        watched.stalls.clear()
        await asyncio.sleep(2)
        idle, started = max(watched.stalls), time.perf_counter()
        watched.stalls.clear()
        (home / "large.ready").rename(home / "large.csv")
        await watched.events.get()
        show("A 2 GB file is copied and announced in", f"{time.perf_counter() - started:.1f} s")
        show(
            "  longest stall of the loop",
            f"{max(watched.stalls) * 1000:.1f} ms",
            "see benchmarks.waiting for the peer's",
        )
        show("  the same, in 2 s of idling", f"{idle * 1000:.1f} ms")


async def days(home):
    from airflow_provider_barca import when_complete
    from airflow_provider_barca.catalog import changes
    from airflow_provider_barca.compat.stores import open_catalog
    from airflow_provider_barca.storage import local
    from tests.stores import label

    for count in (100, 100_000):
        catalog, stores = open_catalog(f"sales-{count}"), [f"store-{number}" for number in range(50)]
        artifact, first = catalog.store.save(0, label()), dt.datetime(2015, 1, 1, tzinfo=dt.UTC)

        def commit(day, store, digest="0", catalog=catalog, artifact=artifact, first=first):
            then = first + dt.timedelta(day)
            made = label(catalog.dataset, run_after=then, partition={"ds": then.date().isoformat(), "store": store})
            catalog.commit(replace(artifact.relabelled(made), digest=digest))

        for day in range(count // len(stores)):  # As if on its own day, and unflushed to spare the set-up's time.
            then = changes.countdown(first + dt.timedelta(day))
            with patch.object(local, "_flush", id), patch.object(changes, "countdown", lambda _, then=then: then):
                for store in stores:
                    commit(day, store)
        asset = when_complete(catalog.dataset, per="ds", expect={"store": stores}, name=f"days-{count}")
        started = time.perf_counter()
        async with watching(asset) as watched:
            await take(watched, count // len(stores))
            show(
                f"when_complete on {count:,} partitions: its first look ever", f"{time.perf_counter() - started:.1f} s"
            )
            show("  longest stall of the loop", f"{max(watched.stalls) * 1000:.0f} ms")
            await asyncio.sleep(1)
            show("  idle, share of a core", f"{await idle_share(watched):.2%}")
            delays = []
            for turn in range(5):  # At five points of the interval.
                await asyncio.sleep(0.05 + turn / 5)
                commit(0, stores[0], f"correction {turn}")
                started = time.perf_counter()
                assert (await watched.events.get())["partition"] == {"ds": "2015-01-01"}
                delays.append(time.perf_counter() - started)
            show("  longest from a correction of the oldest day to its event", f"{max(delays):.2f} s", "interval: 1 s")


def run_part(name):
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(AIRFLOW_HOME=home, AIRFLOW__BARCA__STORE=f"{home}/store")
        asyncio.run(globals()[name](Path(home)))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["seen", "burst", "large"]:
        process = multiprocessing.get_context("spawn").Process(target=run_part, args=[part])
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(process.exitcode)
