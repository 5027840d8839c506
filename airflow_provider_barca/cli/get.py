"""`airflow barca get`"""

from __future__ import annotations

from argparse import Namespace

from airflow_provider_barca.cli.console import command, parse_partition, wants_json
from airflow_provider_barca.cli.values import print_references, print_value
from airflow_provider_barca.lookup import find_artifacts
from airflow_provider_barca.preview import describe, printable

_LISTED = 20


@command
def run(args: Namespace) -> None:
    artifacts = find_artifacts(args.name, parse_partition(args.partition), args.run_id, tested=args.test)
    if args.output == "path":
        print(*(artifact.path for artifact in artifacts), sep="\n")
    elif args.output == "value":
        print_value(artifacts)
    elif wants_json(args):
        print_references(artifacts)
    else:
        *others, last = artifacts
        print(describe(last))
        print(f"Stored {last.stored_at:%Y-%m-%d %H:%M:%S} UTC by {printable(str(last.producer))}")
        if others:
            print(f"\nWith {len(others):,} more, ending in:", *others[-_LISTED:], sep="\n  ")
