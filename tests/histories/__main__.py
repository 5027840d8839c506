"""Long runs: `python -m tests.histories --count 2000 --seed 0 --jobs 2`, or `--count 20 --scheduler --jobs 4`."""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from demo.cluster import Cluster, airflow_env


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.histories", description="Play random histories.")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the first history; the others count up from it")
    parser.add_argument("--scheduler", action="store_true", help="under a real scheduler, not in process")
    parser.add_argument("--jobs", type=int, default=1, help="how many histories to play at once")
    parser.add_argument("--moves", type=int, help="how many moves to draw for each")
    parser.add_argument(
        "--shrink", action="store_true", help="in process, leave out each move that a failure can spare"
    )
    args = parser.parse_args()
    seeds = range(args.seed, args.seed + args.count)
    with tempfile.TemporaryDirectory(prefix="barca-histories-") as home:
        # Airflow reads its settings as it is imported, so the modules that import it come later.
        env = airflow_env(Path(home, "client")) | {"AIRFLOW__LOGGING__LOGGING_LEVEL": "CRITICAL"}
        os.environ.clear()
        os.environ.update(env)
        if not args.scheduler:
            with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("fork")) as pool:
                return report(pool.map(partial(in_process, args), seeds))
        slots = {"AIRFLOW__CORE__PARALLELISM": str(3 + args.jobs)}  # Each history may be holding a task.
        with Cluster(Path(home, "cluster"), slots) as cluster, ThreadPoolExecutor(args.jobs) as pool:
            from tests.histories.history import SCHEDULER_MOVES, draw
            from tests.histories.playing import play_on_cluster

            length = args.moves or SCHEDULER_MOVES
            return report(pool.map(lambda seed: play_on_cluster(seed, draw(seed, length), cluster), seeds))


def in_process(args, seed):
    from tests.histories.history import IN_PROCESS_MOVES, draw, shrink
    from tests.histories.playing import play_in_process

    history = draw(seed, args.moves or IN_PROCESS_MOVES)
    outcome = play_in_process(seed, history)
    return shrink(seed, history, play_in_process) if args.shrink and outcome.differences else outcome


def report(outcomes):
    started, played = time.monotonic(), []
    for outcome in outcomes:
        played.append(outcome)
        if outcome.differences:
            print(outcome, end="\n\n", flush=True)
    failed = [each.seed for each in played if each.differences]
    moves = sum((each.moves for each in played), Counter())
    checked = sum(each.checked for each in played)
    excused = [each.excused for each in played]
    print(f"{len(played):,} histories in {time.monotonic() - started:.0f} s. {len(failed):,} failed: {failed}")
    print("Moves:", ", ".join(f"{name} {count:,}" for name, count in moves.most_common()))
    print(
        f"Values: {checked:,} checked in full, and {sum(excused):,} "
        f"excused by a red task, in {sum(map(bool, excused)):,} histories."
    )
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
