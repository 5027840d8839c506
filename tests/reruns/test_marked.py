"""Tasks whose state is set by hand."""

import json
import shlex

from tests.reruns.operating import at


def test_a_result_whose_step_is_marked_failed_is_stale_and_can_be_retracted(cluster, operate):
    dag = operate("marked_failed")
    dag.run("good")
    bad = dag.run("bad")
    cluster.mark(dag.dag_id, bad, "read", "failed")

    def stale():
        return [each for each in json.loads(dag.barca("status", "--stale")) if each["dataset"] == "marked_failed.read"]

    (listed,) = stale()
    assert (listed["run_id"], listed["partition"]) == (bad, {})
    assert "failed" in listed["reason"]
    command = shlex.split(listed["command"])
    assert command == ["airflow", "barca", "retract", "marked_failed.read", "--run-id", bad]

    cluster.airflow(*command[1:], "--yes")
    assert (dag.get("read"), stale()) == ("good", [])


def test_a_step_that_reads_one_that_was_marked_success_fails_and_names_it(cluster, operate):
    dag = operate("marked_success")
    run_id = dag.run(state="failed")
    cluster.mark(dag.dag_id, run_id, "extract", "success")
    cluster.wait(lambda: dag.states(run_id)["count"] in ("success", "failed"), "the reader")

    assert dag.states(run_id) == {"extract": "success", "count": "failed"}
    assert "extract" in dag.errors(run_id)


def test_a_sensor_whose_producer_was_marked_success_fails_and_says_so(cluster, operate):
    producer, waiter = operate("marked_producer"), operate("marked_waiter")
    marked = producer.run(logical_date=at(5), state="failed")
    cluster.mark(producer.dag_id, marked, "extract", "success")

    error = waiter.errors(waiter.run(state="failed"))
    assert "Timed out" not in error
    assert marked in error and "succe" in error
