"""Cached steps under Airflow. A run is slow, so each Dag tries many things side by side."""

import logging
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
import pandas as pd
import polars as pl
import pytest
from airflow.sdk import get_current_context, task

from airflow_provider_barca import Artifact, BarcaDataset, BarcaError, Cache, File, barca_task, get, sink
from airflow_provider_barca.storage.schemes import open_object_store
from airflow_provider_barca.store.delivery import Delivery
from tests.cache.project import loaded
from tests.local_airflow import day
from tests.stores import open_catalog, open_store, record_format1

pytestmark = pytest.mark.in_memory

if TYPE_CHECKING:
    import pyarrow as pa

cached = barca_task(cache=True)


def called(name):
    """Through a file, because a list that the steps reach would be part of their keys."""
    with open(os.environ["CALLS"], "a") as calls:
        print(name, file=calls)


def world(name):
    return os.environ.get(f"WORLD_{name}", "")


@pytest.fixture
def run(tmp_path, monkeypatch, local, caplog):
    """One run. Its `calls` are the functions that ran, and its `log` has the cache's decisions."""
    calls = tmp_path / "calls"
    monkeypatch.setenv("CALLS", str(calls))
    decisions = logging.getLogger("airflow_provider_barca.execution.caching")
    monkeypatch.setattr(decisions, "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, decisions.name)

    def run(dag, *, test=None, worlds=(), **options):
        calls.write_text("")
        caplog.clear()
        for name, value in dict(worlds).items():
            monkeypatch.setenv(f"WORLD_{name}", value)
        outcome = local.test_task(dag, test) if test else local.run(dag, **options)
        outcome.calls, outcome.log = set(calls.read_text().split()), "\n".join(caplog.messages)
        return outcome

    return run


def artifact(outcome, task_id, key="return_value"):
    return Artifact.parse(outcome.row(task_id, key)["_barca_artifact"], open_store())


def test_only_what_follows_from_changed_bytes_runs_again(anywhere, run):
    seen = []
    with anywhere.dag() as dag:

        @barca_task
        def source():
            return pl.DataFrame({"n": [1, int(world("n"))]})

        @barca_task(cache=True, outputs=("table", "numbers"))
        def split(frame: "pa.Table"):
            called("split")
            return {"table": frame, "numbers": frame["n"].to_pylist()}

        @cached
        def numbers(items):
            return items

        @cached
        def square(n):
            called(f"square{n}")
            return pd.DataFrame({"n": [n * n]})

        @barca_task(cache=True, multiple_outputs=True)
        def total(squares: pd.DataFrame):
            called("total")
            return {"sum": int(squares["n"].sum())}

        @cached
        def report(totals):
            called("report")
            return totals["sum"]

        @task
        def plain(value):
            seen.append(value)

        plain(report(total(square.expand(n=numbers(split(source())["numbers"])))))

    first = run(dag, worlds={"n": "2"}).succeeded()
    assert first.calls == {"split", "square1", "square2", "total", "report"}
    assert "Cache miss: it has no earlier result." in first.log

    second = run(dag).succeeded()
    assert second.calls == set()
    assert f"Cache hit: {dag.dag_id}.square[1] in run {first.run_id}" in second.log
    assert sorted(event["asset"] for event in second.events) == sorted(event["asset"] for event in first.events)
    hit = open_catalog(f"{dag.dag_id}.split.table").newest()
    assert (hit.producer.run_id, hit.cached_from.run_id) == (second.run_id, first.run_id)
    assert hit.load(pl.DataFrame)["n"].to_list() == [1, 2]
    assert second.row("report")["_barca_artifact"]["value"] == 5

    third = run(dag, worlds={"n": "-2"}).succeeded()
    assert third.calls == {"split", "square-2"}
    assert f"input frame changed (compared with run {second.run_id})" in third.log
    assert "argument n changed" in third.log
    assert seen == [5, 5, 5]


def test_each_part_of_the_key_makes_a_miss_and_is_named(local, run):
    def build(dag_id=None, *, argument=1, captured=1, version=1, serializer=None):
        dag = local.dag(params={"limit": 1})
        dag.dag_id = dag_id or dag.dag_id
        with dag:
            cached(lambda n: called("argument")).override(task_id="argument")(argument)
            cached(lambda: called("closure") or captured).override(task_id="closure")()
            cached(lambda ds=None: called("ds")).override(task_id="ds")()
            cached(lambda params=None: called("params")).override(task_id="params")()
            cached(lambda: called("unchanged")).override(task_id="unchanged")()
            barca_task(lambda: called("partition"), task_id="partition", cache=True, partition_on="ds")()
            barca_task(lambda: called("env"), task_id="env", cache=Cache(env="WORLD_region"))()
            barca_task(lambda: called("version"), task_id="version", cache=Cache(version=version))()
            barca_task(lambda: called("serializer"), task_id="serializer", cache=True, serializer=serializer)()
            barca_task(lambda: called("expired"), task_id="expired", cache=Cache(ttl=0.001))()
            barca_task(lambda: called("fresh"), task_id="fresh", cache=Cache(ttl=3600))()
        return dag

    dag = build()
    everything = run(dag, logical_date=day(1)).succeeded().calls
    assert run(dag, logical_date=day(1)).succeeded().calls == {"expired"}
    edited = build(dag.dag_id, argument=1.0, captured=2, version=2, serializer="pickle")
    outcome = run(edited, logical_date=day(2), conf={"limit": 2}, worlds={"region": "north"}).succeeded()
    assert everything - outcome.calls == {"unchanged", "fresh"}
    for part in (
        "argument n",
        "parameter ds",
        "parameter params",
        "partition",
        "WORLD_region",
        "version=",
        "serializer=",
    ):
        assert f"{part} changed" in outcome.log
    assert "variable captured of function" in outcome.log
    assert "the ttl is 0.001 s" in outcome.log
    assert "north" not in outcome.log


def test_what_cannot_be_fingerprinted_always_runs_and_says_why(local, run):
    with local.dag() as dag:
        cached(lambda n, odd: called("odd")).override(task_id="odd")(1, memoryview(b""))
        cached(lambda: called("current") or get_current_context()["run_id"]).override(task_id="current")()
        cached(lambda **context: called("wildcard")).override(task_id="wildcard")()
        cached(lambda var=None: called("var")).override(task_id="var")()
    run(dag).succeeded()
    again = run(dag).succeeded()
    assert again.calls == {"odd", "current", "wildcard", "var"}
    for reason in ("argument odd cannot be", "`get_current_context`", "**context receives", "parameter var cannot be"):
        assert reason in again.log


def test_a_run_is_forced_by_its_conf_and_by_a_lost_artifact_or_record(local, run):
    with local.dag() as dag:
        for name in ("kept", "named", "removed", "damaged"):
            cached(lambda name: called(name) or time.time()).override(task_id=name)(name)
        barca_task(lambda: called("member") or {"a": 1}, task_id="member", cache=True, multiple_outputs=True)()
    first = run(dag).succeeded()
    objects = open_store().objects
    objects.delete([artifact(first, "removed").key, artifact(first, "member", "a").key])
    objects.put(next(key for key in objects.keys("cache/") if "/damaged-" in key and "/results/" in key), b"{")

    second = run(dag, conf={"barca_refresh": ["named"]}).succeeded()
    assert second.calls == {"named", "removed", "damaged", "member"}
    assert "is missing" in second.log
    third = run(dag).succeeded()
    assert third.calls == set()
    assert artifact(third, "named").key == artifact(second, "named").key != artifact(first, "named").key
    assert run(dag, conf={"barca_refresh": True}).succeeded().calls == first.calls
    assert "a list of task ids" in str(run(dag, conf={"barca_refresh": "named"}).errors["kept"])


def test_only_a_real_task_that_succeeded_leaves_a_result(local, run):
    def fail_late(*_):
        if world("fails"):
            raise RuntimeError("after the result was stored")

    with local.dag() as dag:
        barca_task(lambda: called("step"), task_id="step", cache=True, post_execute=fail_late)()
    assert run(dag, test="step").succeeded().calls == {"step"}
    assert run(dag, worlds={"fails": "yes"}).calls == {"step"}
    assert run(dag, worlds={"fails": ""}).succeeded().calls == {"step"}
    assert run(dag, test="step").succeeded().calls == {"step"}


def test_sql_steps_that_share_a_process_hit_whether_or_not_the_earlier_ones_ran(anywhere, run, renew_duckdb):
    @cached
    def double(rows: duckdb.DuckDBPyRelation):
        called("double")
        return duckdb.sql("select n * 2 as n from rows")

    with anywhere.dag() as dag:
        double(double(cached(lambda: duckdb.sql("select 1 as n")).override(task_id="source")()))
    for calls in ({"double"}, set()):
        renew_duckdb()
        outcome = run(dag).succeeded()
        assert outcome.calls == calls, outcome.log


def test_a_hit_brings_its_sinks_up_to_date(local, run, tmp_path):
    def rows():
        called("rows")
        return pl.DataFrame({"n": [1]})

    dag_id = local.dag().dag_id
    for name, calls in {"first.csv": {"rows"}, "moved.csv": set()}.items():
        with local.dag() as dag:
            dag.dag_id = dag_id
            cached(sink(tmp_path / name)(rows))()
        assert run(dag).succeeded().calls == calls
        assert pl.read_csv(tmp_path / name).rows() == [(1,)]


def test_an_import_that_only_an_annotation_uses_counts(local, run, tmp_path):
    project = """
        from __future__ import annotations
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            from {} import DataFrame
        def step(frame: DataFrame): return type(frame).__module__
    """
    dag_id = local.dag().dag_id
    for library in ("pandas", "polars"):
        with loaded(tmp_path / library, project.format(library)) as step, local.dag() as dag:
            dag.dag_id = dag_id
            cached(step)(barca_task(lambda: pl.DataFrame({"n": [1]}), task_id="source")())
            run(dag).succeeded()
        assert get(f"{dag_id}.step").startswith(library)


def test_a_pickle_of_the_dag_files_own_class_is_no_hit_in_another_folder(local, run, tmp_path):
    dag_id = local.dag().dag_id
    for folder in ("one", "another"):
        with loaded(tmp_path / folder, "class Point: pass\ndef step(): return Point()") as step, local.dag() as dag:
            dag.dag_id = dag_id
            cached(step)()
            outcome = run(dag).succeeded()
            assert type(get(f"{dag_id}.step")) is step.__globals__["Point"]
    assert "in another folder" in outcome.log


class Model:
    def predict(self):
        return 1


def test_a_pickled_input_counts_with_the_code_of_its_class(local, run, monkeypatch):
    with local.dag() as dag:
        model = barca_task(lambda: {"models": [Model()], "seen": {1}}, task_id="train")()
        cached(lambda given: called("predict") or given["models"][0].predict()).override(task_id="predict")(model)
    run(dag).succeeded()
    assert run(dag).succeeded().calls == set()
    monkeypatch.setattr(Model, "predict", lambda self: 2)
    assert f"class {__name__}.Model changed" in run(dag).succeeded().log
    assert get(f"{dag.dag_id}.predict") == 2


def test_deliveries_and_datasets_count_by_content_unless_the_step_looks_at_more(local, run, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    with local.dag() as dag:

        @task
        def deliver():
            found = open_object_store(str(folder)).stat(world("file"))
            return Delivery(str(folder), found.key, found.size, found.version)

        @cached
        def table(rows: pl.DataFrame):
            called("table")

        @cached
        def stem(document: File):
            called("stem")
            return document.stem

        @barca_task
        def publish():
            return pl.read_csv(folder / world("file"))

        @cached
        def rows(given: Artifact):
            called("rows")
            return given.rows

        @cached
        def maker(given: Artifact):
            called("maker")
            return given.producer.run_id

        delivered, dataset = deliver(), BarcaDataset(f"{dag.dag_id}.publish")
        table(delivered), stem(delivered)
        publish() >> [rows(dataset), maker(dataset)]

    def calls_after(name, text):
        Path(folder, name).write_text(text)
        return run(dag, worlds={"file": name}).succeeded().calls

    assert calls_after("a.csv", "n\n1\n") == {"table", "stem", "rows", "maker"}
    assert calls_after("b.csv", "n\n1\n") == {"stem", "maker"}
    assert calls_after("b.csv", "n\n2\n") == {"table", "stem", "rows", "maker"}


@pytest.mark.parametrize("make", [lambda: "yes", lambda: Cache(ttl=0), lambda: Cache(ttl="1h"), lambda: Cache(env=[1])])
def test_a_bad_option_fails_when_the_dag_is_parsed(make):
    with pytest.raises(BarcaError, match="takes"):
        barca_task(cache=make())


def test_a_step_that_looks_at_what_a_merged_result_of_format_1_covers_runs_when_that_changes(local, run):
    with local.dag(params={"first": "", "last": ""}) as dag:

        @cached
        def days(merged: Artifact):
            called("days")
            return [each["ds"] for each in merged.covers]

        days(BarcaDataset("sales").between(ds=("{{ params.first }}", "{{ params.last }}")))

    def run_for(first, last):
        record_format1(open_catalog("sales"), [1], covers=[{"ds": first}, {"ds": last}])
        return run(dag, conf={"first": first, "last": last}).succeeded().calls

    assert [run_for(*"ab"), run_for(*"ab"), run_for(*"cd")] == [{"days"}, set(), {"days"}]
    assert get(f"{dag.dag_id}.days") == ["c", "d"]
