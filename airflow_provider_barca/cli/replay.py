"""`airflow barca replay`"""

from __future__ import annotations

import datetime as dt
import sys
from argparse import Namespace

from airflow_provider_barca.cli.console import command, parse_partition, print_table, progress, wants_json
from airflow_provider_barca.cli.replayable import Replay, ReplayPlanner
from airflow_provider_barca.cli.values import to_json
from airflow_provider_barca.compat.database.dags import paused_among
from airflow_provider_barca.compat.database.new_runs import start_run
from airflow_provider_barca.datasets.context import REPLAYED_EVENTS
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.store.partitions import Selector, sort_key

MAX_RUNS = 10_000


@command
def run(args: Namespace) -> None:
    # For steps that take no input: the runs are dated before the plan, so that what comes meanwhile wins.
    began = dt.datetime.now(dt.UTC)
    replays = ReplayPlanner(parse_selector(args.partition), args.path, args.missed, args.dag).plan(args.name)
    paused = paused_among({replay.dag_id for replay in replays})
    if not (replays or args.missed):
        raise BarcaError(f"Nothing of {args.name} matches. See what there is with `airflow barca files` or `history`.")
    if len(replays) > MAX_RUNS:
        raise BarcaError(
            f"That would start {len(replays):,} runs, and one replay starts at most {MAX_RUNS:,}. "
            "Narrow it with --partition, --path or --dag."
        )
    runs = []
    try:
        for number, replay in enumerate(progress(replays, "Starting runs")):
            run_id = None if args.dry_run else _start(replay, began + dt.timedelta(microseconds=number))
            runs.append({"dag_id": replay.dag_id, "subject": replay.subject, "run_id": run_id})
    finally:
        _report(runs, args)
    for dag_id in sorted(paused):
        print(f"{dag_id} is paused. Its runs wait for: airflow dags unpause {dag_id}", file=sys.stderr)


def parse_selector(terms: list[str]) -> Selector:
    """Parse `--partition` arguments, where a value may be a range, `first..last`."""
    among = {}
    between = {}
    for name, values in parse_partition(terms).items():
        if not any(".." in value for value in values):
            among[name] = values
            continue
        first, _, last = values[0].partition("..")
        if len(values) > 1 or not (first and last) or sort_key(first) > sort_key(last):
            raise BarcaError(f"Give {name} one range, with both ends and the lesser first: {name}=FIRST..LAST.")
        between[name] = (first, last)
    return Selector(Selector.of(among).among, between)


def _start(replay: Replay, run_after: dt.datetime) -> str:
    run_id = f"replay__{run_after.isoformat(timespec='microseconds')}"
    try:
        start_run(replay.dag_id, run_id, run_after, {REPLAYED_EVENTS: replay.events})
    except ValueError as error:
        raise BarcaError(
            f"Airflow refused a run of {replay.dag_id} for {replay.subject}: {error}. Only the runs that are listed "
            "were started. Mend that Dag, or leave it out by naming another with --dag."
        ) from error
    return run_id


def _report(runs: list[dict[str, str | None]], args: Namespace) -> None:
    if wants_json(args):
        print(to_json({"dry_run": args.dry_run, "runs": runs}))
        return
    if runs:
        print_table(["Dag", "For", "Run"], ([cell or "" for cell in each.values()] for each in runs))
    print(f"{'Would start' if args.dry_run else 'Started'} {len(runs):,} run{'s' * (len(runs) != 1)}.")
