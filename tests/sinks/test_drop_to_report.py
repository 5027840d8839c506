"""dags_examples/drop_to_report.py under a real scheduler, with dbt on DuckDB and then on Postgres."""

import os
import re
import shutil
import zlib
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from airflow_provider_barca.testing import run
from demo.services import has_postgres, running_postgres
from tests.testing.examples import load_example

EXAMPLES = Path(__file__).parents[2] / "dags_examples"
DAG = "drop_to_report"

pytestmark = pytest.mark.skipif(
    not shutil.which(os.environ.get("DBT_EXECUTABLE", "dbt")), reason="dbt, of the extra `examples`, is not installed"
)


@pytest.fixture(scope="module")
def home(cluster):
    shutil.copytree(EXAMPLES / "drop_to_report_dbt", cluster.dags_folder / "drop_to_report_dbt")
    cluster.add_dags(EXAMPLES / "drop_to_report.py", DAG)
    (folder := cluster.home / "examples/drop_to_report").joinpath("inbox").mkdir(parents=True)
    return folder


def text_of(pdf):
    page = zlib.decompress(re.search(rb"stream\n(.*?)\nendstream", pdf.read_bytes(), re.DOTALL)[1])
    return [line.decode("cp1252").replace("\\", "") for line in re.findall(rb"\((.*)\) Tj", page)]


@contextmanager
def reports(cluster, count):
    """Waits until what the block dropped has made exactly so many reports, and no task has failed."""

    def made():
        tasks = cluster.tasks(DAG)
        failed = [cluster.task_log(DAG, ti["dag_run_id"], ti["task_id"]) for ti in tasks if ti["state"] == "failed"]
        assert not failed, failed[0][-3000:]
        return sum(ti["task_id"] == "report" and ti["state"] == "success" for ti in tasks)

    before = made()
    yield
    cluster.wait(lambda: made() >= before + count, f"{count} reports")
    assert {run["state"] for run in cluster.wait_for_runs(DAG)} == {"success"}
    assert made() == before + count


def drop_ten(cluster, home, prefix):
    with reports(cluster, 10):
        for number in range(10):
            (home / f"inbox/{prefix} {number}.txt").write_text(f"  It's  café\n\tnumber {number}; -- ", "utf-8")
    for number in range(10):
        expected = [f"{prefix} {number} (5 words)", f"It's café number {number}; --"]
        assert text_of(home / f"outputs/{prefix} {number}.pdf") == expected


def test_on_duckdb(cluster, home, tmp_path, monkeypatch):
    drop_ten(cluster, home, "duck")
    with reports(cluster, 1):
        (home / "inbox/duck 0.txt").write_bytes((home / "inbox/duck 0.txt").read_bytes())
        (home / "inbox/duck 1.txt").write_text("Second   draft")
    assert text_of(home / "outputs/duck 1.pdf") == ["duck 1 (2 words)", "Second draft"]
    (model,) = cluster.api("GET", "/assets", params={"uri": "warehouse.cleaned_documents"})["assets"]
    assert [model[side][0]["task_id"] for side in ("producing_tasks", "consuming_tasks")] == ["dbt_build", "report"]

    monkeypatch.setenv("BARCA_EXAMPLES", str(tmp_path))
    (example := load_example(DAG)).HOME.mkdir()
    exports = run(example.drop_to_report, inputs={example.inbox: list(home.glob("inbox/duck *"))}).exports
    made, expected = ({pdf.name: text_of(pdf) for pdf in folder.rglob("duck *.pdf")} for folder in (exports, home))
    assert made == expected


@pytest.mark.skipif(not has_postgres(), reason="Postgres is not installed")
def test_on_postgres(cluster, home, tmp_path):
    import psycopg

    with running_postgres(tmp_path / "postgres.log") as url:
        server = urlsplit(url)
        login = {"host": server.hostname, "port": server.port, "password": server.password}
        connection = {"conn_type": "postgres", "login": server.username, "schema": "postgres", **login}
        cluster.api("POST", "/connections", json={"connection_id": "warehouse", **connection})
        try:
            drop_ten(cluster, home, "elephant")
        finally:
            cluster.api("DELETE", "/connections/warehouse")
        with psycopg.connect(user=server.username, dbname="postgres", **login) as database:
            assert database.execute("select count(*), sum(words) from cleaned_documents").fetchall() == [(10, 50)]
