"""Each command of the docs runs as it is written, in this process, through Airflow's own parser."""

import io
import json
import os
import re
import shlex
import tomllib
from contextlib import redirect_stdout
from pathlib import Path

import polars as pl
import pytest
from airflow.cli.cli_parser import get_parser
from airflow.models.connection import Connection
from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session
from sqlalchemy import delete, select

from airflow_provider_barca import BarcaDataset, barca_task
from airflow_provider_barca.cli.commands import get_cli_commands
from tests.cli.running import Terminal
from tests.docs.blocks import ROOT, blocks_in, dags_in, execute, python_block
from tests.stores import open_catalog, record
from tests.watchers.driving import watching


def _commands(block):
    # A line that is indented goes on from the one before.
    for line in re.split(r"\n(?! )", block.text.strip()):
        if block.language == "crontab":
            line = re.fullmatch(r"(?:\S+ +){5}(?:\w+=\S+ )*(.*?) > \S+", line)[1]
        yield shlex.split(line, comments=True)


COMMANDS = [(block.page, words) for block in blocks_in("sh", "crontab") for words in _commands(block)]
RUN = []


def runs(*starts, page=None):
    """Gives a test, as `commands`, all that begin in one of these ways."""
    chosen = [words for its, words in COMMANDS if " ".join(words).startswith(starts) and page in (None, its)]
    RUN.extend(chosen)
    return pytest.mark.parametrize("commands", [chosen], ids=[page or "all"])


def test_every_command_has_a_test():
    assert [words for _, words in COMMANDS if words not in RUN] == []


def airflow(words):
    """What it prints; as data, if it is one of barca's commands."""
    args = get_parser().parse_args(words[1:])
    with redirect_stdout(io.StringIO()) as output:
        args.func(args)
    return json.loads(output.getvalue()) if words[1] == "barca" else output.getvalue()


@pytest.fixture
def save_dag(airflow_db, home, monkeypatch):
    """Puts the Dag of that name, from that page, in the Dags folder."""
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", str(home / "store"))
    files = []

    def save(page, name):
        files.append(Path(os.environ["AIRFLOW_HOME"], f"dags/{name}.py"))
        files[-1].write_text(python_block(page, f"def {name}").text)

    yield save
    for file in files:
        file.unlink()


@pytest.fixture
def sales(local, home, deliver):
    """The Dag of File drops has run for two stores' files, on three days."""
    days = ["2023-12-31", "2024-01-31", "2025-01-15"]
    for amount, ds in enumerate(days, 1):
        deliver(f"deliveries/north/{ds}.csv", f"amount\n{amount}\n-1\n")
    deliver(f"deliveries/south/{days[1]}.csv", "amount\n10\n")
    example = python_block("file-drops", "def sales")
    dag = dags_in(example, home)["sales"]
    with watching(execute(example, home)["deliveries"]) as events:
        *processed, _missed = sorted(events.take(4), key=lambda event: event["extra"]["file"]["key"])
    for event in processed:
        local.run(dag, started_by=[event]).succeeded()
    yield dag
    with create_session() as session:
        session.execute(delete(DagRun).filter_by(dag_id="sales", state="queued"))


@runs("airflow", page="getting-started")
def test_getting_started(commands, save_dag, deliver, home):
    save_dag("getting-started", "first"), save_dag("README", "shop")
    (csv,) = (block for block in blocks_in("text") if block.page == "getting-started")
    deliver("deliveries/north/2024-01-31.csv", csv.text)
    _, _, best_sellers, total, _, totals = map(airflow, commands)
    assert (best_sellers["dataset"], total, totals["dataset"]) == (
        "first.best_sellers",
        [{"sum(amount)": 12}],
        "shop.totals",
    )
    assert pl.read_parquet(home / "exports/totals/ds=2024-01-31/store=north/part-0.parquet").rows() == [("tea", 5)]


@runs("airflow", page="local-work")
def test_testing_steps(commands, save_dag, monkeypatch):
    save_dag("steps", "orders")
    monkeypatch.setenv("AIRFLOW_TEST_MODE", "True")  # The command sets it too, but would not unset it.
    *_, shown = map(airflow, commands)
    assert (shown["dataset"], shown["final_output"]["_barca_artifact"]["rows"]) == ("orders.split.good", 2)


@runs("airflow barca", page="cli")
def test_looking_at_results(commands, local):
    for amount, ds in enumerate(["2023-12-31", "2024-01-31", "2024-02-01"], 1):
        made = {"partition": {"ds": ds, "store": "north"}, "run_id": f"scheduled__{ds}T00:00:00+00:00"}
        record(open_catalog("sales.clean"), pl.DataFrame({"amount": [amount]}), **made)
    value, sums, datasets, described, retraction, history = map(airflow, commands)
    assert value == [{"amount": 2, "ds": "2024-01-31", "store": "north"}]
    assert sums == [{"store": "north", "sum(amount)": 5}]
    assert [each["dataset"] for each in datasets] == ["sales.clean"]
    assert [row["amount"] for row in described["sample"]] == [3]
    assert [each["partition"]["ds"] for each in retraction["retracted"]] == ["2024-02-01"]
    assert [each["partition"]["ds"] for each in history] == ["2024-02-01", "2024-01-31", "2023-12-31"]


@runs("airflow barca replay")
def test_replaying(commands, sales, local, home):
    with local.dag(schedule=[BarcaDataset("sales.clean")]) as consumer:
        barca_task(task_id="step")(lambda: 1)()
    local.run(consumer).succeeded()
    ours = (sales.dag_id, consumer.dag_id)
    january, north, missed = (
        [run["subject"] for run in airflow(words)["runs"] if run["dag_id"] in ours] for words in commands
    )
    assert january == ["ds=2025-01-15/store=north"]
    assert [Path(path).stem for path in sorted(north)] == ["2023-12-31", "2024-01-31", "2025-01-15"]
    assert missed == [str(home / "deliveries/south/2024-01-31.csv")]


@runs("airflow barca gc")
def test_cleaning_up(commands, local, home, monkeypatch):
    with local.dag() as dag:
        barca_task(task_id="step")(lambda: 1)()
    local.run(dag).succeeded()
    monkeypatch.setattr("sys.stdin", Terminal("y\n"))
    for words in commands:
        (left_by_a_kill := home / "store/.scratch" / ("0" * 32)).touch()
        os.utime(left_by_a_kill, (0, 0))
        report = airflow(words)
        assert (report["artifacts"], [each["path"] for each in report["leftovers"]]) == ([], [str(left_by_a_kill)])
        assert left_by_a_kill.exists() == ("--dry-run" in words)


@runs("airflow barca publish")
def test_publishing(commands, publisher, deliver, home, monkeypatch):
    deliver("rates.csv", "currency,rate\nUSD,1.04\n")
    monkeypatch.chdir(home)
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", str(home / "store"))
    assert [airflow(words)["dataset"] for words in commands] == ["rates"]
    assert publisher() == (1, {"ds": "2025-01-31"})


@runs("airflow connections add")
def test_adding_a_connection(commands, airflow_db):
    (words,) = commands
    airflow(words)
    with create_session() as session:
        connection = session.scalar(select(Connection).filter_by(conn_id="barca_s3"))
        assert (connection.conn_type, connection.extra_dejson) == ("aws", {"region_name": "eu-west-1"})
        session.delete(connection)


@runs("aws s3api put-bucket-lifecycle-configuration")
def test_the_lifecycle_rule(commands, s3_server):
    """AWS's command is not installed, so boto3 makes the request that it would."""
    ((*_, rules),), client, bucket = commands, s3_server.client(), s3_server.make_bucket()
    client.put_bucket_lifecycle_configuration(Bucket=bucket, LifecycleConfiguration=json.loads(rules))
    (rule,) = client.get_bucket_lifecycle_configuration(Bucket=bucket)["Rules"]
    assert rule["AbortIncompleteMultipartUpload"] == {"DaysAfterInitiation": 1}


@runs("make", "pip install")
def test_targets_and_extras_exist(commands):
    """CI runs these itself: `make test-install` does the installing."""
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    known = [*(["make", each] for each in targets), *(["pip", "install", f".[{each}]"] for each in extras)]
    assert [words for words in commands if words not in [*known, ["pip", "install", "."]]] == []


@pytest.mark.parametrize("command", get_cli_commands()[0].subcommands, ids=lambda command: command.name)
def test_the_example_in_a_commands_help_parses(command):
    _, *words = shlex.split(command.epilog.removeprefix("example:"))
    assert get_parser().parse_args(words).func.args == (command.name,)
