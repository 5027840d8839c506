"""`airflow barca get`"""

from __future__ import annotations

from argparse import Namespace

from airflow_provider_barca.cli.console import command, parse_partition, wants_json
from airflow_provider_barca.cli.values import print_references, print_value
from airflow_provider_barca.datasets.lookup import find_results
from airflow_provider_barca.store.artifact import parts_of
from airflow_provider_barca.store.preview import describe, printable

_LISTED = 20


@command
def run(args: Namespace) -> None:
    results = find_results(args.name, parse_partition(args.partition), args.run_id, tested=args.test)
    artifacts = parts_of(results)
    if args.output == "path":
        print(*(f"{artifact.path}\n" for artifact in artifacts), sep="", end="")
    elif args.output == "value":
        print_value(artifacts)
    elif wants_json(args):
        print_references(results[0].dataset or "", artifacts)
    elif not artifacts:
        print(f"{printable(str(results[-1].producer))} made an empty result: its step mapped over nothing.")
    else:
        *others, last = artifacts
        print(describe(last))
        print(f"Stored {last.stored_at:%Y-%m-%d %H:%M:%S} UTC by {printable(str(last.producer))}")
        if others:
            print(f"\nWith {len(others):,} more, ending in:", *others[-_LISTED:], sep="\n  ")
