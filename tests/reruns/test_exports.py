"""Exports follow the results."""

import json

import pytest

from airflow_provider_barca import barca_task, get, sink
from tests.local_airflow import day
from tests.reruns.operating import at

pytestmark = pytest.mark.in_memory


@pytest.mark.parametrize("dag_id", ["filled_days", "filled_plain"])
def test_a_backfill_fills_its_days_file_and_leaves_latest_alone(operate, dag_id):
    daily = operate(dag_id)
    daily.run_today(100)
    daily.backfill(5, at(5))
    assert (daily.export("out/2024-01-05.csv"), daily.export("latest.csv")) == (5, 100)

    daily.run(6, logical_date=at(5, hour=9))
    assert (daily.export("out/2024-01-05.csv"), daily.export("latest.csv")) == (6, 100)


def test_rows_that_post_execute_rejects_are_never_exported(operate):
    dag = operate("rejected")
    good = dag.run(1)
    dag.run(-1, state="failed")
    assert dag.export("latest.csv") == 1

    dag.set_source(2)
    dag.clear(good)
    assert dag.export("latest.csv") == 2


def test_between_partitions_the_later_period_outranks(anywhere, tmp_path):
    with anywhere.dag(schedule="@daily", start_date=day(1)) as dag:
        barca_task(task_id="read", partition_on="ds")(sink(f"{tmp_path}/latest.json")(lambda ds=None: ds))()
    exported = []
    for number in (5, 4, 6):
        anywhere.run(dag, logical_date=day(number)).succeeded()
        exported.append(json.loads((tmp_path / "latest.json").read_text()))
    assert exported == ["2024-01-05", "2024-01-05", "2024-01-06"]


def test_a_writer_whose_task_failed_has_no_hold_on_a_target(anywhere, tmp_path):
    with anywhere.dag(schedule="@daily", start_date=day(1)) as dag:

        @barca_task
        @sink(f"{tmp_path}/latest.json")
        @sink(f"{tmp_path}/{{{{ ds }}}}/copy.json")
        def read(ds=None):
            return ds

        read()
    (tmp_path / "2024-01-05").write_text("A file where the second sink needs a folder.")
    assert anywhere.run(dag, logical_date=day(5), run_after=day(5)).states == {"read": "failed"}
    anywhere.run(dag, logical_date=day(4), run_after=day(4)).succeeded()
    assert json.loads((tmp_path / "latest.json").read_text()) == get(f"{dag.dag_id}.read") == "2024-01-04"
