"""The commands and their arguments. Every `airflow` command imports this module, so their code loads on use."""

from __future__ import annotations

import atexit
import gc
import json
from argparse import Namespace
from functools import partial
from importlib import import_module

from airflow_provider_barca.compat.cli import ActionCommand, Arg, CLICommand, GroupCommand, positive_int

NAME = Arg(("name",), help="A Dataset's name, or a bare task name where only one Dag has it")
PARTITION = Arg(("--partition",), action="append", default=[], metavar="K=V", help="Only this partition; repeatable")
YES = Arg(("-y", "--yes"), action="store_true", help="Do not ask first")
JSON = Arg(("--json",), action="store_true", help="Print JSON, as in a pipe")


def _run(name: str, args: Namespace) -> None:
    # Airflow's modules are no garbage, yet Python would search them as each import adds more, and again as it exits.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    import_module(f"{__package__}.console").data_stream()  # Before the command's imports, which may log.
    import_module(f"{__package__}.{name}").run(args)


def _command(name: str, summary: str, example: str, *args: Arg) -> ActionCommand:
    return ActionCommand(
        name=name,
        help=summary,
        description=summary,
        epilog=f"example:\n  airflow barca {name} {example}",
        func=partial(_run, name),
        args=args,
    )


def get_cli_commands() -> list[CLICommand]:
    commands = [
        _command(
            "get",
            "Show the newest result of a Dataset",
            "sales.clean --partition ds=2024-01-31 -o value",
            NAME,
            Arg(("-o", "--output"), choices=("path", "value"), help="Print only the paths, or the value as JSON"),
            PARTITION,
            Arg(("--run-id",), help="Show what this run produced"),
            Arg(("--test",), action="store_true", help="Show the newest result of `airflow tasks test`"),
            JSON,
        ),
        _command(
            "sql",
            "Query the newest results with DuckDB",
            '"select store, sum(amount) from sales.clean group by store"',
            Arg(("query",), help="One query. Each Dataset is a view, with its partitions as columns"),
            JSON,
        ),
        _command(
            "status",
            "Show what Datasets exist, or one in detail",
            "sales.clean --sample 5",
            Arg(("name",), nargs="?", help="A Dataset's name, or a bare task name. By default, all Datasets"),
            Arg(("--sample",), type=positive_int(allow_zero=False), metavar="N", help="Show the first N rows too"),
            Arg(("--stale",), action="store_true", help="List the results whose task was since marked failed"),
            JSON,
        ),
        _command(
            "history",
            "Show the versions of a Dataset, with changes of schema",
            "sales.clean --partition store=north",
            NAME,
            PARTITION,
            Arg(("--limit",), type=positive_int(allow_zero=False), default=50, help="How many to show (default: 50)"),
            JSON,
        ),
        _command(
            "retract",
            "Make a run's result stop counting, so that the one before it stands",
            "sales.clean --run-id scheduled__2024-01-31T00:00:00+00:00 --dry-run",
            NAME,
            Arg(("--run-id",), required=True, help="The run that made it"),
            PARTITION,
            Arg(("--dry-run",), action="store_true", help="Say what would change, and change nothing"),
            YES,
            JSON,
        ),
        _command(
            "gc",
            "Remove old results that nothing needs",
            "--older-than 30d --dry-run",
            Arg(("--older-than",), required=True, metavar="AGE", help="Spare what is younger, such as 30d or 12h"),
            Arg(("--dry-run",), action="store_true", help="List what would go, and remove nothing"),
            YES,
            Arg(
                ("--sole-deployment",),
                action="store_true",
                help="No other Airflow uses this store: recent results that this database lacks are of deleted runs",
            ),
            JSON,
        ),
        _command("doctor", "Check the backend setting, the store, the triggerer and the FileDrops", "--json", JSON),
        _command(
            "files",
            "Show each version that a FileDrop saw, with its runs or why it was passed over",
            "deliveries --path 'north/*'",
            Arg(("name",), help="The FileDrop's name"),
            Arg(("--path",), metavar="GLOB", help="Only the files whose paths end like this"),
            JSON,
        ),
        _command(
            "replay",
            "Run the consumers of a Dataset, FileDrop or when_complete again",
            "sales.clean --partition ds=2024-01-01..2024-01-31 --dry-run",
            Arg(("name",), help="The name of a Dataset, a FileDrop or a when_complete"),
            Arg(
                ("--partition",), action="append", default=[], metavar="K=V", help="A value, or FIRST..LAST; repeatable"
            ),
            Arg(("--path",), metavar="GLOB", help="Only the files whose paths end like this"),
            Arg(("--missed",), action="store_true", help="Only what a Dag was never given, as while it was paused"),
            Arg(("--dag",), metavar="ID", help="Only this Dag"),
            Arg(("--dry-run",), action="store_true", help="List the runs, and start none"),
            JSON,
        ),
        _command(
            "publish",
            "Store a file as a Dataset's result and post its event, with the token in BARCA_API_TOKEN",
            "rates.csv rates --partition ds=2024-01-31",
            Arg(("file",), help="A CSV, TSV, parquet or JSON file is stored as its table, and any other as it is"),
            Arg(("name",), help="The Dataset's full name"),
            Arg(("--partition",), action="append", default=[], metavar="K=V", help="One dimension; repeatable"),
            Arg(("--raw",), action="store_true", help="Store the bytes as they are, whatever the file is"),
            Arg(("--read-options",), type=json.loads, metavar="JSON", help="How to read an ambiguous CSV file"),
            Arg(("--store",), help="Airflow's store, by default [barca] store"),
            Arg(("--api-url",), help="Airflow's address, by default BARCA_API_URL or [api] base_url"),
            JSON,
        ),
    ]
    return [GroupCommand(name="barca", help="Look at and manage barca's artifacts", subcommands=commands)]
