"""Input past each limit in docs/limits.md is refused, in a process that has little memory."""

import json
import os
import re
import subprocess
import sys

import pytest
from airflow.sdk import Asset

from airflow_provider_barca import barca_task
from airflow_provider_barca.watchers.ledger import Ledger, LedgerEntry
from tests.docs.blocks import ROOT
from tests.limits.excess import CASES, UNLIMITED
from tests.local_airflow import LocalAirflow
from tests.s3_server import CONN_ID
from tests.stores import open_store

_TABLE = (ROOT / "docs/limits.md").read_text().split("|---|---|---|\n")[1].split("\n\n")[0]
LIMITS = dict(re.findall(r"(?m)\| ([^|]+) \| ([^|]+) \|$", _TABLE))


@pytest.fixture(scope="module")
def endings(airflow_db, s3_server, s3_bucket, tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW__BARCA__STORE", str(folder / "store"))
        with (airflow := LocalAirflow(patch)).dag(schedule=[Asset("too_many_days")]) as dag:
            barca_task(task_id="step")(lambda: 1)()
        airflow.run(dag).succeeded()
        days = [LedgerEntry(f"n={number}", "whole", payload={"partition": {"n": number}}) for number in range(10_001)]
        Ledger(open_store().objects, "too_many_days").append(days)
        env = os.environ | s3_server.env()
    env |= {"AIRFLOW__BARCA__ALLOW_PICKLE": "False", "S3_URL": f"s3://{CONN_ID}@{s3_bucket}", "PYTHONPATH": str(ROOT)}
    # The cap counts each thread's stack, so it must not depend on the number of cores.
    env |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "2")
    subprocess.run([sys.executable, "-m", "tests.limits.excess", "report"], cwd=folder, env=env, timeout=300)
    return dict(map(json.loads, (folder / "report").read_text().splitlines()))


def test_each_limit_has_cases():
    assert list(LIMITS) == list(CASES)


@pytest.mark.parametrize("what", CASES)
def test_the_page_gives_the_number_that_a_refusal_does(what):
    stated, unit = re.match(r"([\d,]+)( MiB)?", LIMITS[what]).groups()
    number = int(stated.replace(",", "")) << (20 if unit else 0)
    assert re.findall(r"\d+", CASES[what][0].replace(",", "")) == [str(number)]


@pytest.mark.parametrize("what", CASES | UNLIMITED)
def test_input_past_a_limit_is_refused(what, endings):
    assert what in endings, "The process died."
    assert [ending for ending in endings[what] if (CASES | UNLIMITED)[what][0] not in ending] == []
