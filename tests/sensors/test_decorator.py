import socket
from pathlib import Path

import duckdb
import httpx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from airflow.sdk import PokeReturnValue

from airflow_provider_barca import BarcaError, NotReady, barca_sensor, barca_task, get

NOT_YET = [
    *(None, False, 0, 0.0, [], {}, "", np.False_, np.int64(0), np.array([]), PokeReturnValue(False)),
    *(pd.DataFrame({"a": []}), pl.DataFrame({"a": []}), pa.table({"a": []}), pl.LazyFrame({"a": [1]}).head(0)),
    pa.table({"a": [1]}).slice(1).to_reader(),
]


@pytest.mark.parametrize(("options", "answers"), [({}, [None]), ({"deferrable": False}, NOT_YET)])
def test_the_first_real_answer_is_stored_emitted_and_read(local, tmp_path, options, answers):
    script, seen = list(answers), []
    with local.dag() as dag:

        @barca_task
        def least():
            return 2

        @barca_sensor(poke_interval=0, **options)
        def rows(least):
            return script.pop(0) if script else duckdb.sql("select * from range(4) where range >= ?", params=[least])

        @barca_task
        def use(rows: pl.DataFrame):
            seen.extend(rows["range"])

        use(rows(least()))

    outcome = local.run(dag).succeeded()
    assert (script, seen) == ([], [2, 3])
    assert [event["extra"]["rows"] for event in outcome.events if event["asset"].endswith(".rows")] == [2]
    assert len(list(Path(tmp_path, "store").rglob("*.parquet"))) == 1


@pytest.mark.parametrize(("soft_fail", "state"), [(False, "failed"), (True, "skipped")])
def test_a_timeout_gives_the_functions_reason_and_emits_nothing(local, soft_fail, state):
    with local.dag() as dag:

        @barca_sensor(poke_interval=60, timeout=0.3, soft_fail=soft_fail)
        def rates():
            raise NotReady("Tuesday is missing")

        rates()

    outcome = local.run(dag)
    assert (outcome.states, outcome.events) == ({"rates": state}, [])
    if not soft_fail:
        assert outcome.error == "Timed out after 0.3 s waiting for rates: Tuesday is missing."


def test_a_refused_connection_is_waited_out_and_a_bug_is_not(local):
    with socket.socket() as not_listening, local.dag() as dag:
        not_listening.bind(("127.0.0.1", 0))

        @barca_sensor(timeout=0, soft_fail=True)
        def down():
            return httpx.get(f"http://127.0.0.1:{not_listening.getsockname()[1]}", trust_env=False)

        @barca_sensor(soft_fail=True)
        def bug():
            return 1 / 0

        down(), bug()
        assert local.run(dag).states == {"down": "skipped", "bug": "failed"}


def test_it_maps_and_partitions_like_a_step(local):
    asked = []
    with local.dag() as dag:

        @barca_sensor(poke_interval=0, partition_on="store")
        def sales(store):
            asked.append(store)
            return asked.count(store) > 1 and [store]

        sales.expand(store=["a", "b"])

    local.run(dag).succeeded()
    assert get(f"{dag.dag_id}.sales", partition={"store": "b"}) == ["b"]


def test_tasks_test_waits_too(local):
    script = [None, "there"]
    with local.dag() as dag:
        barca_sensor(task_id="wait", poke_interval=0)(lambda: script.pop(0))()
    assert (local.test_task(dag, "wait").succeeded().events, script) == ([], [])


def test_it_cannot_be_cached():
    with pytest.raises(BarcaError, match="no cache="):
        barca_sensor(cache=True)
