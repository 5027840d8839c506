"""`python -m airflow_provider_barca.cli` is `airflow barca`, with even Airflow's start-up logs on standard error."""

import sys

from airflow_provider_barca.cli.console import data_stream

if __name__ == "__main__":
    if not {"-h", "--help"} & set(sys.argv):
        data_stream()
    from airflow_provider_barca.compat.cli import run_airflow_command

    run_airflow_command("barca")
