"""The parts of Airflow's command line that a provider's commands are built from."""

from __future__ import annotations

import sys

from airflow.cli.cli_config import ActionCommand, Arg, CLICommand, GroupCommand, positive_int

__all__ = ["ActionCommand", "Arg", "CLICommand", "GroupCommand", "positive_int", "run_airflow_command"]


def run_airflow_command(group: str) -> None:
    """Run `airflow GROUP` with this process's arguments."""
    from airflow.__main__ import main

    sys.argv.insert(1, group)
    main()
