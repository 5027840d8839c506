"""
Exactly once, under a real scheduler that is being killed.

    python -m benchmarks.drop_chaos [files] [kills]

Files arrive: some slowly, some edited later, some dropped twice. Meanwhile the triggerer and the scheduler, with its
running tasks, are each killed with SIGKILL `kills` times, and one of two consuming Dags is paused for a while.
A version counts as processed by each run whose task succeeded. Only how soon Airflow notices a death is not default.
"""

import json
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from demo.cluster import FINISHED, Cluster

DAGS = ("steady", "paused_a_while")
QUICK_RECOVERY = {
    "AIRFLOW__SCHEDULER__SCHEDULER_HEARTBEAT_SEC": "1",
    "AIRFLOW__SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": "6",
    "AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "2",
    "AIRFLOW__TRIGGERER__JOB_HEARTBEAT_SEC": "1",
    "AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": "6",
}
SECONDS_BETWEEN_KILLS = 10


@dataclass
class Tally:
    """`lost` lists files whose last version a Dag never processed. An earlier version may rightly be skipped."""

    lost: list
    twice: list
    half_written: list
    failed_runs: list
    tasks: Counter
    retries: int
    seen_while_paused: int


def letter(name, edition):
    return f"{name}, edition {edition}\n" + "Dear reader,\n" * 20 + "The end.\n"


def write(path, text, slowly):
    with path.open("w") as file:
        for start in range(0, len(text), 40):
            file.write(text[start : start + 40])
            file.flush()
            time.sleep(0.4 * slowly)


def plan_writes(files, seconds, chance):
    """When each write starts, to which file, its text and whether it is slow."""
    writes = []
    for number in range(files):
        name, at = f"letter-{number}", chance.uniform(0, seconds - 5)
        writes.append((at, name, letter(name, 1), number % 5 == 0))
        if number % 4 == 0:  # By turns an edit, and the same bytes again.
            writes.append((chance.uniform(at + 5, seconds), name, letter(name, 1 + number % 8 // 4), number % 3 == 0))
    return sorted(writes)


def at_their_times(actions, started):
    for at, action, *arguments in sorted(actions, key=lambda each: each[0]):
        time.sleep(max(0, started + at - time.monotonic()))
        action(*arguments)


def run(home, files, kills, seed=0, patience=600):
    chance, seconds = random.Random(seed), 2 * kills * SECONDS_BETWEEN_KILLS
    (folder := home / "examples/letters").mkdir(parents=True)
    writes = plan_writes(files, seconds, chance)
    with Cluster(home, QUICK_RECOVERY) as cluster, ThreadPoolExecutor(32) as pool:

        def set_paused(is_paused):
            events_at[is_paused] = cluster.api("GET", "/assets/events", params={"name_pattern": "drop:"})[
                "total_entries"
            ]
            cluster.api("PATCH", f"/dags/{DAGS[1]}", json={"is_paused": is_paused})

        def deliver(name, text, slowly=False):
            written.append(pool.submit(write, folder / f"{name}.txt", text, slowly))

        def is_over():
            if any(run["state"] not in FINISHED for dag in DAGS for run in latest_runs(cluster, dag)):
                return False
            return not tally(cluster, expected, 0).lost

        events_at, written, expected = {}, [], {name: text for _, name, text, _ in writes}
        cluster.add_dags(Path(__file__).with_name("drop_chaos_dags.py"), *DAGS)
        deliver("first", expected.setdefault("first", letter("first", 1)))
        cluster.wait_for_runs(DAGS[1])

        upsets = [(0.1 * seconds, set_paused, True), (0.8 * seconds, set_paused, False)]
        for turn in range(2 * kills):
            at = (turn + chance.uniform(0.4, 0.8)) * SECONDS_BETWEEN_KILLS
            upsets.append((at, cluster.restart, ("scheduler", "triggerer")[turn % 2]))
        upsetting = pool.submit(at_their_times, upsets, started := time.monotonic())
        at_their_times([(at, deliver, *rest) for at, *rest in writes], started)
        for work in [upsetting, *written]:
            work.result()
        with suppress(TimeoutError):
            cluster.wait(lambda: time.sleep(1) or is_over(), "every file", patience)
        return tally(cluster, expected, events_at[False] - events_at[True])


def latest_runs(cluster, dag):
    return cluster.api("GET", f"/dags/{dag}/dagRuns", params={"limit": 20, "order_by": "-id"})["dag_runs"]


def tally(cluster, expected, seen_while_paused):
    tasks = [task for dag in DAGS for task in cluster.tasks(dag)]
    lines = (cluster.home / "examples/read.jsonl").read_text().splitlines()
    last_attempts = {(dag, run_id): (dag, name, text) for dag, run_id, name, text in map(json.loads, lines)}
    processed = Counter(
        last_attempts[task["dag_id"], task["dag_run_id"]] for task in tasks if task["state"] == "success"
    )
    return Tally(
        lost=[(dag, name) for dag in DAGS for name, text in expected.items() if not processed[dag, name, text]],
        twice=[(dag, name) for (dag, name, _), count in processed.items() if count > 1],
        half_written=[(dag, name) for dag, name, text in processed if text not in (letter(name, 1), letter(name, 2))],
        failed_runs=[task["dag_run_id"] for task in tasks if task["state"] == "failed"],
        tasks=Counter(task["state"] for task in tasks),
        retries=sum(task["try_number"] > 1 for task in tasks),
        seen_while_paused=seen_while_paused,
    )


def main(files=200, kills=3):
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as home:
        found = run(Path(home), files, kills)
    print(
        f"{files} files, 2 Dags, {kills} SIGKILLs each of scheduler and triggerer: {time.monotonic() - started:.0f} s"
    )
    print(f"Tasks: {dict(found.tasks)}; {found.retries} were retried. Events in the pause: {found.seen_while_paused}.")
    faults = {name: getattr(found, name) for name in ("lost", "twice", "half_written", "failed_runs")}
    for name, which in faults.items():
        print(f"{name.replace('_', ' '):<14}{len(which):>4}   must be 0: {f'MISSED {which[:10]}' if which else 'ok'}")
    return any(faults.values())


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
