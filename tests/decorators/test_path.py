"""`step().path`, given to real operators."""

import json
import sys
from pathlib import Path

import polars as pl
import pytest
from airflow.providers.amazon.aws.operators.s3 import S3CopyObjectOperator
from airflow.providers.amazon.aws.transfers.local_to_s3 import LocalFilesystemToS3Operator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import task, task_group
from airflow.sdk.exceptions import AirflowSkipException
from airflow.serialization.serialized_objects import DagSerialization

from airflow_provider_barca import Artifact, BarcaDataset, BarcaError, barca_task, get
from airflow_provider_barca.store.store import Store
from tests.local_airflow import day
from tests.s3_server import CONN_ID

ROWS = pl.DataFrame({"a": [1, 2]})


@barca_task(dataset="path.rows")
def rows():
    return ROWS


@barca_task
def double(n):
    return None if n is None else n * 2


@barca_task(outputs=("good", "bad"))
def split(n=1):
    return {"good": n, "bad": -n}


def contents(paths):
    """What the JSON files hold, in the shape in which their paths came."""
    if isinstance(paths, dict):
        return {key: contents(path) for key, path in paths.items()}
    return list(map(contents, paths)) if isinstance(paths, list) else json.loads(Path(paths).read_text())


@task
def opened(paths):
    return contents(paths)


def test_bash_through_a_template(local):
    with local.dag(user_defined_macros={"program": "cat"}) as dag:
        parts = split()
        parts >> BashOperator(task_id="after", bash_command=f"{{{{ program }}}} '{parts['bad'].path}'")
        BashOperator(task_id="beside", bash_command=f"cat '{parts['bad'].path}'")
    run = local.run(dag)
    assert (run.row("after"), run.states["beside"]) == ("-1", "failed")
    assert "add `split >> beside`" in run.error


def test_another_python(local):
    with local.dag() as dag:

        @task.external_python(python=sys.executable, expect_airflow=False)
        def total(path):
            import polars

            return polars.read_parquet(path)["a"].sum()

        total(rows().path)
    assert local.run(dag).succeeded().row("total") == 3


def test_a_transfer_to_s3_loads_nothing(anywhere, store_url, s3_url, s3_server, monkeypatch):
    bucket = s3_server.make_bucket()
    monkeypatch.setattr(Store, "_checked", lambda *_: pytest.fail("An artifact was read."))
    with anywhere.dag() as dag:
        common, target = {"task_id": "send", "aws_conn_id": CONN_ID}, f"s3://{bucket}/rows.parquet"
        if store_url.startswith("s3://"):
            S3CopyObjectOperator(source_bucket_key=rows().path, dest_bucket_key=target, **common)
        else:
            LocalFilesystemToS3Operator(filename=rows().path, dest_key=target, **common)
    anywhere.run(dag).succeeded()
    assert pl.read_parquet(s3_server.client().get_object(Bucket=bucket, Key="rows.parquet")["Body"].read()).equals(ROWS)


def test_the_scheduler_sees_the_dependency(local):
    with local.dag() as dag:
        BashOperator(task_id="one", bash_command="true", env={"ROWS": rows().path})
        opened.expand(paths=double.expand(n=[1]).path)
    stored = DagSerialization.to_dict(dag)
    back = DagSerialization.from_dict(json.loads(json.dumps(stored)))
    assert [back.get_task(name).upstream_task_ids for name in ("one", "opened")] == [{"rows"}, {"double"}]
    assert " at 0x" not in json.dumps(stored)  # An address would make each parse a new version of the Dag.


def test_outputs_mapped_steps_and_groups(local):
    with local.dag() as dag:

        @task_group
        def group(n):
            opened(result := double(n).path)
            return result

        one, many = split(), double.expand(n=[1, None, 3])
        empty, keyed = double.expand(n=[]), split.expand(n=[1, 2])
        given = [one["good"].path, one.path, many.path, keyed["bad"].path, empty.path]
        opened.override(task_id="all", trigger_rule="none_failed")(given)
        opened.override(task_id="outside")(group.expand(n=[5]))
        BashOperator.partial(task_id="each").expand(bash_command=many.path.map(lambda path: f"cat '{path}'"))
    run = local.run(dag).succeeded()
    assert run.row("all") == [1, {"good": 1, "bad": -1}, [2, 6], [-1, -2], []]
    assert (run.row("group.opened"), run.row("outside")) == (10, [10])
    assert (run.states["each[1]"], "each[2]" in run.states, run.row("each") in ("2", "6")) == ("success", False, True)


def test_a_run_for_several_partitions_gives_a_list(local):
    with local.dag() as producer:
        barca_task(task_id="make", dataset="path.days", partition_on="ds")(lambda ds: int(ds[-1]))()
    with local.dag(schedule=[days := BarcaDataset("path.days")]) as consumer:
        opened([double(days).path, split(days)["bad"].path])
    events = [local.run(producer, logical_date=day(number)).succeeded().events[0] for number in (1, 2)]
    assert local.run(consumer, started_by=events).succeeded().row("opened") == [[2, 4], [-1, -2]]
    assert local.run(consumer, started_by=events[:1]).succeeded().row("opened") == [2, -1]


def test_a_skipped_step_has_no_path(local):
    with local.dag() as dag:

        @barca_task
        def skipped():
            raise AirflowSkipException

        task(task_id="show", trigger_rule="all_done")(lambda path: repr(path))(skipped().path)
    assert local.run(dag).succeeded().row("show") == "None"


def test_tasks_test_takes_the_newest_result(local):
    seen = []
    with local.dag() as dag:
        task(task_id="show")(lambda path: seen.append(path))(rows().path)
    local.run(dag).succeeded()
    local.test_task(dag, "show").succeeded()
    assert seen == [get("path.rows", Artifact).path] * 2


def test_one_path_is_not_a_list(local):
    with local.dag() as dag:
        listed = double([1])
        opened.expand(paths=listed.path)
        task(task_id="fine")(lambda n, path: contents(path)).partial(path=listed.path).expand(n=listed)
        with pytest.raises(BarcaError, match="not mapped"):
            listed.path.map(str)
        with pytest.raises(BarcaError, match="Take the key first"):
            listed.path["good"]
    run = local.run(dag)
    assert (run.row("fine"), run.states["opened[0]"]) == ([1, 1], "failed")
    assert "cannot be mapped over" in str(run.errors["opened[0]"])
