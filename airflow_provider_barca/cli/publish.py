"""`airflow barca publish`"""

from __future__ import annotations

from argparse import Namespace

from airflow_provider_barca.cli.console import command, parse_partition, wants_json
from airflow_provider_barca.cli.values import print_references
from airflow_provider_barca.datasets.publishing import publish
from airflow_provider_barca.errors import BarcaError
from airflow_provider_barca.formats import File


@command
def run(args: Namespace) -> None:
    partition = parse_partition(args.partition)
    if repeated := [name for name, values in partition.items() if len(values) > 1]:
        raise BarcaError(f"A result has one value for each dimension. Give --partition {repeated[0]}=... once.")
    artifact = publish(
        File(args.file) if args.raw else args.file,
        args.name,
        {name: value for name, (value,) in partition.items()},
        read_options=args.read_options,
        store=args.store,
        api_url=args.api_url,
    )
    if wants_json(args):
        print_references(args.name, [artifact])
    else:
        print(f"Published {artifact}")
