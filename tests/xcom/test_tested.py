"""`airflow tasks test`."""

import polars as pl
import pytest
from airflow.sdk import task

from airflow_provider_barca import BarcaDataset, BarcaError, barca_task, get
from airflow_provider_barca.datasets.lookup import find_results


def last_test(dag, task_id):
    (artifact,) = find_results(f"{dag.dag_id}.{task_id}", tested=True)
    return artifact


def test_an_input_comes_from_the_upstreams_newest_result_tested_or_real(anywhere, caplog):
    current = {"n": 1}
    with anywhere.dag() as dag:

        @barca_task
        def first():
            return pl.DataFrame({"n": [current["n"]]})

        @barca_task
        def second(table: pl.DataFrame):
            return table["n"].item()

        second(first())

    assert f"Run this first: airflow tasks test {dag.dag_id} first" in anywhere.test_task(dag, "second").error
    assert anywhere.test_task(dag, "first").succeeded().events == []
    assert last_test(dag, "first").path in caplog.text and "1 rows" in caplog.text
    anywhere.test_task(dag, "second").succeeded()
    assert last_test(dag, "second").load() == 1 and "is its result of its test at" in caplog.text
    with pytest.raises(BarcaError, match="has no result"):
        get(f"{dag.dag_id}.first")

    current["n"] = 2
    real = anywhere.run(dag).succeeded()
    anywhere.test_task(dag, "second").succeeded()
    assert last_test(dag, "second").load() == 2 and f"is its result of run {real.run_id}" in caplog.text

    current["n"] = 3
    anywhere.test_task(dag, "first"), anywhere.test_task(dag, "second")
    assert (last_test(dag, "second").load(), get(f"{dag.dag_id}.second")) == (3, 2)


def test_mapped_plain_and_keyed_upstreams(local):
    seen = []
    with local.dag() as dag:

        @task
        def numbers():
            return [1, 2]

        @barca_task
        def square(n):
            return pl.DataFrame({"n": [n * n]})

        @barca_task(outputs=("total", "count"))
        def reduce(squares: pl.DataFrame):
            return {"total": squares["n"].sum(), "count": len(squares)}

        @task
        def plain(total):
            seen.append(total)

        plain(reduce(square.expand(n=numbers()))["total"])

    assert "square --map-index 0" in local.test_task(dag, "reduce").error
    for task_id, index in [("numbers", -1), ("square", 0), ("square", 1), ("reduce", -1), ("plain", -1)]:
        local.test_task(dag, task_id, map_index=index).succeeded()
    assert seen == [5]


def test_a_dataset_gives_its_newest_artifact_and_sets_the_partition(local):
    with local.dag() as producer:
        barca_task(task_id="make", partition_on=("ds", "store"))(lambda: 1)()
    dataset = BarcaDataset(f"{producer.dag_id}.make")
    with local.dag(schedule=[dataset]) as dag:

        @barca_task
        def use(value, label):
            return label

        @barca_task
        def after(label, store=None):
            return [label, store]

        after(use(dataset, "{{ ds }}"))

    assert f"airflow tasks test {producer.dag_id} make" in local.test_task(dag, "use").error
    for ds, store in [("2024-01-09", "north"), ("2024-01-05", "south")]:
        local.run(producer, conf={"partition": {"ds": ds, "store": store}})
    local.test_task(dag, "use").succeeded(), local.test_task(dag, "after").succeeded()

    assert last_test(dag, "after").load() == ["2024-01-05", "south"]
    assert last_test(dag, "after").partition == {"ds": "2024-01-05", "store": "south"}
