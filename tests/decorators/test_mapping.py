"""Whatever TaskFlow allows works, and mapped results are read by annotation."""

import datetime as dt

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from airflow.sdk import get_current_context, task, task_group
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca import Artifact, BarcaError, barca_task, get, sink
from airflow_provider_barca.compat.task_states import AirflowTaskStates
from tests.local_airflow import day

pytestmark = pytest.mark.in_memory


@barca_task
def numbers():
    return [1, 2, 3]


@barca_task
def shard(n):
    return pl.DataFrame({"n": [n]})


def test_mapped_tables_arrive_as_each_annotation_asks(anywhere):
    seen = {}
    with anywhere.dag() as dag:
        shards = shard.expand(n=numbers())

        @barca_task
        def gather(one: duckdb.DuckDBPyRelation, bare, each: list[pa.Table], references: list[Artifact]):
            seen.update(one=duckdb.sql("select n from one").fetchall(), bare=bare, each=each, references=references)

        @task
        def plain(tables):
            seen["plain"] = list(tables)

        @barca_task
        def again(table: pl.LazyFrame):
            assert isinstance(table, pl.LazyFrame)
            return table.select(pl.col("n") * 10)

        gather(shards, shards, shards, shards), plain(shards), again.expand(table=shards)
    anywhere.run(dag).succeeded()

    assert seen["one"] == [(1,), (2,), (3,)]
    assert [(type(frame), frame["n"][0]) for frame in seen["bare"]] == [(pd.DataFrame, n) for n in (1, 2, 3)]
    assert [table.to_pylist() for table in seen["each"]] == [[{"n": n}] for n in (1, 2, 3)]
    assert [each.producer.map_index for each in seen["references"]] == [0, 1, 2]
    assert [frame.to_dicts() for frame in seen["plain"]] == [[{"n": n}] for n in (1, 2, 3)]
    assert get(f"{dag.dag_id}.again")["n"].tolist() == [10, 20, 30]


def test_map_zip_concat_and_expand_kwargs(local):
    seen = []
    with local.dag() as dag:
        listed = numbers()
        shards = shard.expand(n=listed)

        @barca_task
        def height(value):
            seen.append(("map", value))

        @barca_task
        def pair(both: tuple[int, pa.Table]):
            seen.append(("zip", both[0], both[1].to_pylist()))

        @barca_task
        def joined(tables: pa.Table, pairs, doubled):
            seen.append(("whole", tables["n"].to_pylist(), pairs, doubled))

        @barca_task
        def keywords(n):
            return {"a": n, "b": n * 2}

        @barca_task
        def add(a, b):
            return a + b

        height.expand(value=shards.map(lambda frame: (type(frame).__module__[:6], frame["n"].item())))
        pair.expand(both=listed.zip(shards))
        joined(shards.concat(shards), listed.zip(listed), listed.map(lambda n: n * 2))
        add.expand_kwargs(keywords.expand(n=[1, 2]))
        add.override(task_id="literal").expand_kwargs([{"a": listed, "b": [4]}])
    local.run(dag).succeeded()

    assert sorted(each[1] for each in seen if each[0] == "map") == [("polars", n) for n in (1, 2, 3)]
    assert sorted(each[1:] for each in seen if each[0] == "zip") == [(n, [{"n": n}]) for n in (1, 2, 3)]
    assert ("whole", [1, 2, 3, 1, 2, 3], [(1, 1), (2, 2), (3, 3)], [2, 4, 6]) in seen
    assert get(f"{dag.dag_id}.add") == [3, 6]
    assert get(f"{dag.dag_id}.literal") == [1, 2, 3, 4]


def test_mapped_task_groups(local):
    with local.dag() as dag:

        @barca_task
        def first(table: pa.Table):
            assert isinstance(table, pa.Table)
            return table

        @barca_task
        def second(table: pl.DataFrame):
            return table.with_columns(pl.col("n") + 100)

        @task_group
        def group(table):
            return second(first(table))

        @barca_task
        def total(tables: pl.LazyFrame):
            return tables.sum().collect().item()

        total(group.expand(table=shard.expand(n=[1, 2])))
    local.run(dag).succeeded()

    assert get(f"{dag.dag_id}.total") == 203
    assert get(f"{dag.dag_id}.group.second")["n"].tolist() == [101, 102]


@pytest.mark.database
def test_loops(local):
    with local.dag() as dag:

        @task_group
        def grow():
            @barca_task
            def append(*, loop):
                row = pl.DataFrame({"i": [loop.index]})
                return row if loop.index == 1 else pl.concat([loop.previous, row])

            append()

        grow.loop(max_iterations=3)
    local.run(dag).succeeded()

    assert get(f"{dag.dag_id}.grow.append")["i"].tolist() == [1, 2, 3]


def test_plain_tasks_map_over_a_step_and_the_reverse(local):
    with local.dag() as dag:

        @task
        def square(n):
            return pd.DataFrame({"n": [n * n]})

        @barca_task
        def letters():
            return {"a": 1, "b": 2}

        @barca_task
        def item(pair):
            return list(pair)

        @barca_task
        def total(squares: pl.DataFrame):
            return squares["n"].sum()

        total(square.expand(n=numbers())), item.expand(pair=letters())
    local.run(dag).succeeded()

    assert get(f"{dag.dag_id}.total") == 14
    assert get(f"{dag.dag_id}.item") == [["a", 1], ["b", 2]]


def test_a_branch_before_a_mapped_step_skips_it(local):
    with local.dag() as dag:

        @task.branch
        def choose():
            return "numbers"

        @barca_task(trigger_rule="none_failed")
        def after(tables: pl.DataFrame | None, listed):
            return [tables, listed]

        shards, listed = shard.expand(n=[1, 2]), numbers()
        choose() >> [shards, listed]
        after(shards, listed)
    outcome = local.run(dag).succeeded()

    assert {state for name, state in outcome.states.items() if name.startswith("shard")} == {"skipped"}
    assert get(f"{dag.dag_id}.after") == [None, [1, 2, 3]]


def test_ten_shards_count_together_or_not_at_all(local, monkeypatch):
    with local.dag() as dag:

        @barca_task
        def part(n, dag_run):
            if n == dag_run.conf.get("fail"):
                raise ValueError
            if n == dag_run.conf.get("skip"):
                raise AirflowSkipException
            return pl.DataFrame({"n": [n + dag_run.conf["base"]]})

        part.expand(n=list(range(10)))
    name = f"{dag.dag_id}.part"

    assert len(local.run(dag, conf={"base": 0}).succeeded().events) == 1
    assert get(name)["n"].tolist() == list(range(10))
    local.run(dag, conf={"base": 100, "fail": 4})
    assert get(name)["n"].tolist() == list(range(10))
    local.run(dag, conf={"base": 200, "skip": 9}).succeeded()
    monkeypatch.setattr(AirflowTaskStates, "all_indexes_done", lambda *_: False)  # A notebook with no Airflow.
    assert get(name)["n"].tolist() == list(range(200, 209))


@pytest.mark.parametrize("by_keywords", [False, True])
def test_a_failed_index_holds_back_only_its_own_partition(local, by_keywords):
    with local.dag() as dag:

        @barca_task(partition_on="store")
        def load(store, n):
            if (store, n) == ("south", 2):
                raise ValueError
            return pl.DataFrame({"n": [n]})

        if by_keywords:
            load.expand_kwargs([{"store": store, "n": n} for store in ("north", "south") for n in (1, 2)])
        else:
            load.expand(store=["north", "south"], n=[1, 2])
    local.run(dag)

    assert get(f"{dag.dag_id}.load").to_dict("records") == [{"n": 1, "store": "north"}, {"n": 2, "store": "north"}]


def test_context_parameters_retries_overrides_and_async(local):
    with local.dag(default_args={"serializer": "nonsense", "dataset": "not ours"}) as dag:

        @barca_task(retries=1, retry_delay=dt.timedelta(0))
        def flaky(label, ds, ti):
            if ti.try_number == 1:
                raise ValueError
            return [label, ds, get_current_context()["ti"].task_id]

        @task.barca
        async def later(value):
            return [*value, "async"]

        later(flaky.override(task_id="renamed", dataset=f"{dag.dag_id}_custom")("{{ ds_nodash }}"))
    local.run(dag, logical_date=day(5)).succeeded()

    assert get(f"{dag.dag_id}_custom") == ["20240105", "2024-01-05", "renamed"]
    assert get(f"{dag.dag_id}.later")[-1] == "async"


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (pl.DataFrame({"n": [1]}), "a table (polars"),
        (None, "NoneType"),
        ("abc", "str"),
        ({1, 2}, "set"),
        (b"a", "bytes"),
    ],
)
def test_mapping_over_what_is_no_list_says_what_was_returned(local, tmp_path, value, said):
    with local.dag() as dag:

        @barca_task
        @sink(tmp_path / "export")
        def make():
            return value

        shard.expand(n=make())
    outcome = local.run(dag)

    assert isinstance(outcome.errors["make"], BarcaError)
    assert outcome.error.startswith("make returned ") and said in outcome.error
    assert ".expand() of shard needs a list or a dict" in outcome.error
    assert outcome.events == [] and not (tmp_path / "export").exists()
