"""Events, partitions, and which result is the newest."""

import datetime as dt

import polars as pl
import pytest
from airflow.sdk import Asset

from airflow_provider_barca import BarcaDataset, BarcaError, barca_task, get
from airflow_provider_barca.catalog.catalog import Catalog
from tests.local_airflow import day

pytestmark = pytest.mark.in_memory


def producer(airflow, **options):
    """A Dag whose one step returns its run's conf["value"], and the name of that step's Dataset."""
    with airflow.dag() as dag:

        @barca_task(**options)
        def make(dag_run):
            return pl.DataFrame({"value": [dag_run.conf["value"]]})

        make()
    return dag, f"{dag.dag_id}.make"


@pytest.mark.database
def test_an_event_describes_the_artifact_and_holds_no_data(anywhere):
    own = Asset(f"own_{id(anywhere)}")
    dag, name = producer(anywhere, partition_on="ds", outlets=[own])
    outcome = anywhere.run(dag, conf={"value": "a secret cell"}, logical_date=day(3)).succeeded()

    extras = {event["asset"]: event["extra"] for event in outcome.events}
    assert extras.keys() == {name, own.name}
    extra = extras[name]
    assert (extra["rows"], extra["partition"], extra["run_id"]) == (1, {"ds": "2024-01-03"}, outcome.run_id)
    assert [column for column, _ in extra["schema"]] == ["value"]
    assert extra["_barca_artifact"]["key"] == outcome.row("make")["_barca_artifact"]["key"]
    assert "a secret cell" not in outcome.database_text()


@pytest.mark.parametrize("value", [None, pl.DataFrame({"a": []}, schema={"a": pl.Int64}), {"k": "a secret value"}])
def test_none_and_an_empty_table_are_results(local, value):
    with local.dag() as dag:
        barca_task(task_id="make")(lambda: value)()
    outcome = local.run(dag).succeeded()

    assert len(outcome.events) == 1
    assert "a secret value" not in str(outcome.events)
    assert repr(get(f"{dag.dag_id}.make", pl.DataFrame)) == repr(value)


def test_each_output_is_an_artifact_with_a_dataset(anywhere):
    seen = {}
    with anywhere.dag() as dag:

        @barca_task(outputs=("good", "bad"))
        def split():
            return {"good": pl.LazyFrame({"n": [1, 2]}), "bad": {"count": 0}}

        @barca_task(emit="never")
        def use(good: pl.DataFrame, whole: dict[str, pl.DataFrame]):
            seen.update(good=good, whole=whole)

        result = split()
        use(result["good"], result)
        with pytest.raises(BarcaError, match="no output 'ugly'"):
            result["ugly"]
    outcome = anywhere.run(dag).succeeded()

    assert sorted(event["asset"] for event in outcome.events) == [
        f"{dag.dag_id}.split.{key}" for key in ("bad", "good")
    ]
    assert dag.get_task("use").outlets == []
    assert seen["good"].equals(seen["whole"]["good"]) and seen["whole"]["bad"] == {"count": 0}
    keys = {event["extra"]["_barca_artifact"]["key"] for event in outcome.events}
    assert all(key in str(outcome.row("split")) for key in keys)
    assert get(f"{dag.dag_id}.split.good")["n"].tolist() == [1, 2]


def test_outputs_must_match_what_is_returned(local):
    with local.dag() as dag:
        barca_task(task_id="split", outputs=("good", "bad"))(lambda: {"good": 1})()
    assert "declares ['good', 'bad'], but the step returned the keys ['good']" in local.run(dag).error


def test_multiple_outputs_have_one_dataset(local):
    with local.dag() as dag:

        @barca_task(multiple_outputs=True, emit="changed")
        def split():
            return {"table": pl.DataFrame({"n": [1]}), "count": 1}

        @barca_task(emit="never")
        def use(table, count):
            return int(table["n"][0]) + count

        result = split()
        use(result["table"], result["count"])

    assert [event["asset"] for event in local.run(dag).succeeded().events] == [f"{dag.dag_id}.split"]
    assert local.run(dag).succeeded().events == []
    assert get(f"{dag.dag_id}.use") == 2
    whole = get(f"{dag.dag_id}.split", dict[str, pl.DataFrame])
    assert (whole["table"].to_dicts(), whole["count"]) == ([{"n": 1}], 1)


def test_an_old_run_never_displaces_a_newer_result(anywhere):
    dag, name = producer(anywhere)
    today = anywhere.run(dag, conf={"value": "today"}, run_after=day(20))
    backfill = anywhere.run(dag, conf={"value": "backfill"}, run_after=day(1))

    assert get(name)["value"].tolist() == ["today"]
    assert get(name, run_id=backfill.run_id)["value"].tolist() == ["backfill"]
    assert get(name, run_id=today.run_id)["value"].tolist() == ["today"]


def test_a_result_that_does_not_stand_emits_no_event(anywhere, caplog):
    dag, name = producer(anywhere, partition_on="store")

    def run(value, store, when):
        return anywhere.run(dag, conf={"value": value, "partition": {"store": store}}, run_after=day(when))

    assert len((standing := run("new", "north", 20)).events) == 1
    assert run("old", "north", 1).events == []
    assert f"does not stand, and emits no event: that of run {standing.run_id}" in caplog.text
    assert len(run("old", "south", 2).events) == 1
    assert get(name).to_dict("list") == {"value": ["new", "old"], "store": ["north", "south"]}


def fail(*_):
    raise ValueError("after the result was stored")


def test_a_step_that_stores_and_then_fails_is_not_seen(anywhere):
    dag, name = producer(anywhere, post_execute=lambda context, _: context["dag_run"].conf["value"] == 2 and fail())
    anywhere.run(dag, conf={"value": 1}).succeeded()
    failed = anywhere.run(dag, conf={"value": 2})

    assert (failed.states, failed.events) == ({"make": "failed"}, [])
    assert get(name)["value"].tolist() == [1]


@pytest.mark.parametrize("reader", ["task", "notebook"])
@pytest.mark.parametrize("succeeds", [True, False])
@pytest.mark.database
def test_a_worker_that_dies_as_its_task_ends_leaves_the_right_result(local, monkeypatch, reader, succeeds):
    dag, name = producer(
        local, post_execute=lambda context, _: succeeds or context["dag_run"].conf["value"] == 1 or fail()
    )
    local.run(dag, conf={"value": 1})
    with monkeypatch.context() as death:
        death.setattr(Catalog, "commit", fail)
        death.setattr(Catalog, "abort", fail)
        local.run(dag, conf={"value": 2})

    table = get(name) if reader == "notebook" else local.receive(None, BarcaDataset(name))
    assert table["value"].tolist() == [2 if succeeds else 1]


@pytest.mark.database
def test_a_success_that_airflow_did_not_accept_is_not_committed(local, monkeypatch):
    from airflow.sdk.execution_time.supervisor import InProcessSupervisorComms

    send, commits = InProcessSupervisorComms.send, []
    monkeypatch.setattr(Catalog, "commit", lambda _, result: commits.append(result.load()["value"][0]))
    dag, _ = producer(local)
    local.run(dag, conf={"value": 1})
    monkeypatch.setattr(
        InProcessSupervisorComms, "send", lambda self, msg: fail() if msg.type == "SucceedTask" else send(self, msg)
    )
    local.run(dag, conf={"value": 2})

    assert set(commits) == {1}


def test_emit_changed_compares_with_the_partitions_last_event(anywhere):
    def fail_on_request(context, _):
        return context["dag_run"].conf["fail"] and fail()

    dag, _ = producer(anywhere, emit="changed", partition_on="store", post_execute=fail_on_request)

    def events(value, store="north", fail=False):
        return len(anywhere.run(dag, conf={"value": value, "partition": {"store": store}, "fail": fail}).events)

    assert [events(1), events(1), events(1, "south"), events(1)] == [1, 0, 1, 0]
    assert [events(2, fail=True), events(2), events(1)] == [0, 1, 1]


@pytest.mark.parametrize(("partition_on", "changed"), [(None, [{}]), ("n", [{"n": 0}])])
def test_emit_changed_compares_each_result_of_a_mapped_step_with_its_own(local, partition_on, changed):
    with local.dag() as dag:

        @barca_task(emit="changed", partition_on=partition_on)
        def part(n, dag_run):
            return dag_run.conf["values"][n]

        part.expand(n=[0, 1])

    def announced(*values):
        return [event["extra"]["partition"] for event in local.run(dag, conf={"values": values}).succeeded().events]

    assert len(announced(1, 2)) == (2 if partition_on else 1)
    assert [announced(1, 2), announced(2, 2)] == [[], changed]


def test_partition_values_come_from_arguments_then_the_run_then_inputs(local):
    with local.dag() as dag:

        @barca_task(partition_on=("ds", "store", "year"))
        def first(store, year):
            return 1

        @barca_task(partition_on="store")
        def second(value):
            return value

        @barca_task
        def default(value, store=None):
            return store

        @barca_task
        def no_input():
            return 1

        result = first("north", dt.date(2024, 5, 1))
        second(result), default(result), no_input()
    events = local.run(dag, conf={"partition": {"ds": "2024-01-02", "region": "eu", "year": 1}}).succeeded().events

    assert {event["extra"]["task_id"]: event["extra"]["partition"] for event in events} == {
        "first": {"ds": "2024-01-02", "store": "north", "year": "2024-05-01"},
        "second": {"store": "north"},
        "default": {"ds": "2024-01-02"},
        "no_input": {},
    }


def test_a_dimension_without_a_value_is_an_error(local):
    dag, _ = producer(local, partition_on="store")
    assert "partition_on names 'store'" in local.run(dag, conf={"value": 1}).error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"serializer": "yaml"}, "no serializer 'yaml'. Use one of: parquet"),
        ({"emit": "sometimes"}, "always, changed, never"),
        ({"partition_on": "run_id"}, "key of Airflow's context"),
        ({"partition_on": "a b"}, "named like a Python parameter"),
        ({"outputs": ("a", "a")}, "distinct names"),
        ({"dataset": ""}, "takes a name"),
    ],
)
def test_bad_options_fail_when_the_dag_is_parsed(options, message):
    with pytest.raises(BarcaError, match=message):
        barca_task(**options)


def test_a_return_annotation_decides_nothing(local):
    with local.dag():

        @barca_task
        def make() -> dict[str, int]:
            return {"key": 1}

        with pytest.raises(BarcaError, match="outputs="):
            make()["key"]


@pytest.mark.database
def test_a_success_that_airflow_did_not_accept_is_no_cache_hit(local, monkeypatch, caplog):
    from airflow.sdk.execution_time.supervisor import InProcessSupervisorComms as Comms

    with local.dag() as dag:
        barca_task(task_id="make", cache=True)(lambda: 1)()
    send = Comms.send
    with monkeypatch.context() as refusal:
        refusal.setattr(Comms, "send", lambda self, msg: fail() if msg.type == "SucceedTask" else send(self, msg))
        local.run(dag)
    local.run(dag).succeeded()
    assert "Cache hit" not in caplog.text
    local.run(dag).succeeded()
    assert "Cache hit" in caplog.text
