"""
    python -m soak [--minutes 20] [--seed N]

The kills fill the first three quarters. The feed goes on a while longer, and the rest of the time is for draining.
The seed fixes what is fed and when a kill is due, but not what the kill hits.
"""

from __future__ import annotations

import argparse
import math
import pickle
import random
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.drop_chaos import at_their_times
from demo.distributed import Deployment, running_deployment
from soak import levels
from soak.check import Check
from soak.evidence import Witness
from soak.feed import DAGS, Feed
from soak.killing import SETTINGS, Killer

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / ".demo" / "soak"

KILLS_A_MINUTE = 5.5
KILLING_SHARE, FEEDING_SHARE = 0.75, 0.9
LONGEST_OVERTIME_SECONDS = 240
LEAST_MINUTES_FOR_LEVELS = 10
PACE = {
    "AIRFLOW__CORE__PARALLELISM": "6",
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "1",
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "3",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "120",
}


def main() -> bool:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    print(f"Soaking for {options.minutes:g} minutes, with seed {options.seed}. The logs are in {HOME}.")
    files = {ROOT / "dags_examples" / name: dag_ids for name, dag_ids in DAGS.items()}
    with running_deployment(HOME, list(files), SETTINGS | PACE) as deployment:
        for file, dag_ids in files.items():
            deployment.cluster.add_dags(file, *dag_ids)
        faults = soak(deployment, options.minutes, options.seed)
    print()
    for kind, found in faults.items():
        print(f"{kind:<24}{len(found):>5}   must be 0: {'FAILED' if found else 'ok'}", *found[:20], sep="\n    ")
    return any(faults.values())


def soak(deployment: Deployment, minutes: float, seed: int) -> dict[str, list[str]]:
    """Prints what was done, and gives the faults of each kind."""
    cluster, seconds = deployment.cluster, minutes * 60
    stop_feeding, is_over = threading.Event(), threading.Event()
    witness, killer = Witness(deployment), Killer(cluster, seed)
    feed = Feed(deployment, witness.query, seed, stop_feeding)
    stories = feed.stories(seconds * FEEDING_SHARE)
    kills = killer.times(math.ceil(minutes * KILLS_A_MINUTE), seconds * KILLING_SHARE)
    samples: list[levels.Sample] = []

    def watch() -> None:
        while not is_over.wait(1):
            witness.look_at_export()
            samples.extend(levels.sample(cluster, time.monotonic() - started))

    def tell(at: float, story: Callable[[], None]) -> None:
        if not is_over.wait(at):
            story()

    with ThreadPoolExecutor(len(stories) + 1) as pool:
        started = time.monotonic()
        threads = [pool.submit(watch), *(pool.submit(tell, *story) for story in stories)]
        try:
            at_their_times([(at, killer.kill_one) for at in kills], started)
            calm_from = time.monotonic() - started
            at_their_times([(seconds * FEEDING_SHARE, stop_feeding.set), (seconds, print, "Time is up.")], started)
            while not witness.is_quiet() and time.monotonic() - started < seconds + LONGEST_OVERTIME_SECONDS:
                time.sleep(1)
        finally:
            stop_feeding.set()
            is_over.set()
    for thread in threads:
        thread.result()

    print(f"\nRan for {time.monotonic() - started:.0f} s, and looked at the export {witness.looks} times.")
    print(f"{killer.kills.total()} SIGKILLs: {dict(killer.kills)}. {killer.aimed} came just after a result was stored.")
    crashes = killer.crashes + [name for name, process in cluster.processes.items() if process.poll() is not None]
    evidence = witness.evidence()
    (HOME / "evidence.pickle").write_bytes(pickle.dumps((feed.fed, evidence, samples)))  # The servers keep nothing.
    check = Check(feed.fed, evidence)
    for what, count in {**check.counts, "files dropped again unchanged": feed.fed.repeats}.items():
        print(f"{what:<52}{count:>6}")
    faults = check.faults | {"exited by itself": crashes}
    if minutes < LEAST_MINUTES_FOR_LEVELS:
        print(f"Memory and open files are not judged in under {LEAST_MINUTES_FOR_LEVELS} minutes.")
        return faults
    comparisons = list(levels.compare(samples, calm_from))
    print("\nMedians, early and late:", *comparisons, sep="\n")
    return faults | {"not level": [str(each) for each in comparisons if not each.is_level]}


if __name__ == "__main__":
    sys.exit(main())
