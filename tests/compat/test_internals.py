"""What barca assumes of Airflow's private parts, where no other test would show a change."""

import datetime as dt
import sys
from pathlib import Path

import polars as pl
import pytest
from airflow.sdk import Asset, BaseOperator, task, task_group
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca import BarcaError, get
from airflow_provider_barca.compat import internals
from airflow_provider_barca.compat.internals import keep_tables_out_of_rendered_fields
from tests.local_airflow import day
from tests.stores import open_catalog, open_store, record


def test_pickles_load_in_tasks_but_not_in_the_dag_processor(cluster):
    store = cluster.home / "barca"
    record(open_catalog("pickled.by_the_test", open_store(str(store))), (1, 2))
    cluster.add_dags(Path(__file__).parents[1] / "dags" / "pickles.py", "pickles")
    cluster.trigger("pickles")
    cluster.wait_for_runs("pickles")

    assert "pickles never load in" in cluster.api("GET", "/dags/pickles")["description"]
    assert get("pickles.in_a_task", store=store) == [1, 2]
    seen = cluster.dags_folder / "pickles.seen"
    assert cluster.wait(lambda: seen.exists() and seen.read_text(), "the callback") == "(1, 2)"


@pytest.mark.parametrize("module", ["api_fastapi/main.py", "jobs/scheduler_job_runner.py", "dag_processing/manager.py"])
def test_pickles_do_not_load_where_airflow_marks_a_server(module, monkeypatch, tmp_path):
    source = Path(sys.modules["airflow"].__file__).parent / module
    assert 'os.environ["_AIRFLOW_PROCESS_CONTEXT"] = "server"' in source.read_text()

    artifact = record(open_catalog("pickled", open_store(str(tmp_path))), (1, 2))
    monkeypatch.setenv("_AIRFLOW_PROCESS_CONTEXT", "server")
    with pytest.raises(BarcaError, match="pickles never load in"):
        artifact.load()


def test_rendered_fields_show_a_tables_type_alone():
    from airflow.sdk.execution_time import task_runner

    keep_tables_out_of_rendered_fields()
    shown = task_runner._serialize_template_field({"a": [pl.DataFrame({"n": [1]})], "b": 2}, "op_kwargs")
    assert shown == {"a": ["<DataFrame>"], "b": 2}


@task
def echo(value, other=None):
    return value


def ask_last(dag, question):
    """Add a task that follows all others. The list gets what `question` gives it for the run's id."""
    answers = []
    dag.leaves >> task(task_id="ask", trigger_rule="all_done")(lambda run_id: answers.append(question(run_id)))()
    return answers


def test_task_states_come_by_map_index(local):
    with local.dag() as dag:

        @task
        def part(n):
            if n:
                raise [AirflowSkipException, ValueError][n - 1]

        part.expand(n=[0, 1, 2]), echo.override(task_id="part_1")(0)
        names = ("part", "part_1", "ask", "absent")
        answers = ask_last(dag, lambda run_id: [internals.index_states(dag.dag_id, run_id, name) for name in names])
    local.run(dag)

    assert answers == [[{0: "success", 1: "skipped", 2: "failed"}, {-1: "success"}, {-1: "running"}, {}]]


def test_the_tasks_that_a_task_reads_and_the_lists_that_it_is_mapped_over(local):
    with local.dag() as dag:
        a, b, before = (echo.override(task_id=name)([1]) for name in ("a", "b", "before"))
        before >> echo.override(task_id="plain")({"nested": [a]}, other=b)
        before >> echo.override(task_id="mapped").partial(other=a).expand(value=b)
        echo.override(task_id="product").expand(value=a, other=[1, 2])
        echo.override(task_id="by_keywords").expand_kwargs(b)
        task_group(group_id="group")(lambda value: echo(value)).expand(value=a)

    def seen(task_id):
        read, lists = internals.tasks_read_by(dag.get_task(task_id)), internals.expansion_of(dag.get_task(task_id))
        return sorted(each.task_id for each in read), lists

    assert seen("plain") == (["a", "b"], [])
    assert seen("mapped") == (["a", "b"], [b])
    assert seen("product") == (["a"], [a, [1, 2]])
    assert seen("by_keywords") == (["b"], [b])
    assert seen("group.echo")[1] == [a]


@pytest.mark.parametrize(
    ("decorator", "decision", "skipped"),
    [
        ("branch", "left", ["right"]),
        ("branch", None, ["left", "right"]),
        ("short_circuit", False, ["left", "right"]),
        ("short_circuit", True, []),
        ("python", None, []),
    ],
)
def test_a_branch_or_a_short_circuit_says_which_tasks_it_ruled_out(local, decorator, decision, skipped):
    options = {"ignore_downstream_trigger_rules": False} if decorator == "short_circuit" else {}
    with local.dag() as dag:
        decide = getattr(task, decorator)(task_id="decide", **options)(lambda: decision)()
        sides = [echo.override(task_id=name)(0).operator for name in ("left", "right")]
        decide >> sides
        answers = ask_last(
            dag, lambda run_id: [s.task_id for s in sides if internals.is_skipped_by(decide.operator, s, run_id)]
        )
    local.run(dag).succeeded()

    assert answers == [skipped]


def test_the_previous_run_is_the_last_with_an_earlier_logical_date(local):
    with local.dag() as dag:
        answers = ask_last(dag, lambda _: [internals.previous_run(dag.dag_id, day(number)) for number in (1, 3, 9)])
    for number in (3, 1):
        local.run(dag, logical_date=day(number), run_after=day(10 + number)).succeeded()

    none, first, third = answers[-1]
    assert (none, first.logical_date, third.logical_date) == (None, day(1), day(3))
    assert (third.run_type, third.run_after, third.partition_date) == ("manual", day(13), None)
    assert third.data_interval_end == day(3)


@pytest.mark.parametrize(
    ("expression", "zone", "moment", "tick"),
    [
        ("0 6 * * *", "UTC", "2024-01-02T06:00Z", "2024-01-02T06:00Z"),
        ("0 6 * * *", "UTC", "2024-01-02T05:59:59Z", "2024-01-01T06:00Z"),
        ("@daily", "Europe/Lisbon", "2024-07-02T12:00Z", "2024-07-01T23:00Z"),
        ("0 6 * * *", "Europe/Lisbon", "2024-03-31T04:59Z", "2024-03-30T06:00Z"),  # The clocks went forward.
        ("0 6 * * *", "Europe/Lisbon", "2024-03-31T05:01Z", "2024-03-31T05:00Z"),
    ],
)
def test_a_cron_tick_is_at_or_before_the_moment_in_the_schedules_zone(expression, zone, moment, tick):
    assert internals.cron_tick(expression, zone, dt.datetime.fromisoformat(moment)) == dt.datetime.fromisoformat(tick)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_task_emits_any_number_of_events_for_one_asset(local, count):
    class Emit(BaseOperator):
        def execute(self, context):
            context["outlet_events"][ours].extra["the user's"] = True
            internals.set_events(self, context, ours, [{"n": n} for n in range(count)])

    with local.dag() as dag:
        ours, other = Asset(f"{dag.dag_id}.ours"), Asset(f"{dag.dag_id}.other")
        Emit(task_id="emit", outlets=[other, ours])
    events = local.run(dag).succeeded().events

    assert [event["extra"] for event in events if event["asset"] == ours.name] == [
        {"the user's": True, "n": n} for n in range(count)
    ]
    assert [event["asset"] for event in events].count(other.name) == 1
