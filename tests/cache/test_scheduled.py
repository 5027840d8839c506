"""What only a scheduler shows: a process for each task, clears, retries, and runs at the same time."""

import re
from pathlib import Path

from airflow_provider_barca.testing import run
from tests.testing.examples import assert_same_results, load_example

HERE = Path(__file__).parent
DAGS = HERE / "dags" / "cache_under_a_scheduler.py"


def finish(cluster, dag_id, **fields):
    count = len(cluster.runs(dag_id)) + 1
    run_id = cluster.trigger(dag_id, **fields)
    assert {run["state"] for run in cluster.wait_for_runs(dag_id, count)} == {"success"}
    return run_id


def decisions(cluster, dag_id, run_id, task_id):
    return re.findall(r"Cache (hit|miss)", cluster.task_log(dag_id, run_id, task_id))


def test_a_retry_may_hit_but_a_clear_runs_the_step(cluster):
    dag_id = "cache_attempts"
    cluster.add_dags(DAGS, dag_id)
    first = finish(cluster, dag_id)
    cluster.wait(lambda: "Imported: ['" in cluster.task_log(dag_id, first, "token"), "the success callback", 20)
    second = finish(cluster, dag_id, conf={"fail": True})
    assert decisions(cluster, dag_id, second, "token") == ["hit", "hit"]
    cluster.wait(lambda: "Imported: []" in cluster.task_log(dag_id, second, "token"), "a hit without imports", 20)

    cluster.api(
        "POST",
        f"/dags/{dag_id}/clearTaskInstances",
        json={"dry_run": False, "only_failed": False, "dag_run_id": second},
    )
    cluster.wait_for_runs(dag_id, 2)
    assert decisions(cluster, dag_id, second, "token") == ["hit", "hit", "miss"]
    third = finish(cluster, dag_id)
    assert f"Cache hit: {dag_id}.token in run {second}" in cluster.task_log(dag_id, third, "token")


def test_two_runs_that_miss_at_once_both_end_with_a_whole_result(cluster):
    dag_id = "cache_race"
    cluster.add_dags(DAGS, dag_id)
    both = [cluster.trigger(dag_id), cluster.trigger(dag_id)]
    cluster.wait_for_runs(dag_id, 2)
    runs = [*both, finish(cluster, dag_id)]
    assert [decisions(cluster, dag_id, run_id, "meet") for run_id in runs] == [["miss"], ["miss"], ["hit"]]


def test_the_example_reruns_only_what_a_change_reaches(cluster, tmp_path):
    dag_id = "cached_pipeline"
    cluster.add_dags(HERE.parents[1] / "dags_examples" / "cached_pipeline.py", dag_id)
    finish(cluster, dag_id)
    run_id = finish(cluster, dag_id, conf={"top": 2})
    found = [decisions(cluster, dag_id, run_id, task_id) for task_id in ("orders", "late_share", "worst")]
    assert found == [["hit"], ["hit"], ["miss"]]

    run(load_example(dag_id).cached_pipeline, conf={"top": 2}, store=tmp_path)
    for task_id in ("late_share", "worst"):
        assert_same_results(f"{dag_id}.{task_id}", tmp_path, cluster)
