from pathlib import Path

import pytest

from demo.cluster import Cluster
from tests.cli.running import use_database
from tests.gc.past import collect
from tests.stores import open_catalog, open_store


@pytest.mark.cluster
def test_while_dags_write_hit_the_cache_and_read(tmp_path, monkeypatch):
    """`gc` is told that nothing is young, so it has a cluster of its own."""
    removed, root, numbers = set(), tmp_path / "barca", [1, 2, 1, 2, 1, 3]
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", str(root))
    monkeypatch.setattr("airflow_provider_barca.gc.activity._CLOCK_SLACK_SECONDS", 0)
    use_database(monkeypatch, tmp_path / "airflow.db")

    def collect_until(count):
        def are_done():
            removed.update(collect())
            runs = cluster.runs("collected_reader") + cluster.runs("collected")
            assert "failed" not in {run["state"] for run in runs}
            return sum(run["state"] == "success" for run in runs) == 2 * count

        cluster.wait(are_done, "the runs")

    with Cluster(tmp_path) as cluster:
        cluster.kill("triggerer")
        cluster.add_dags(Path(__file__).parents[1] / "dags" / "collected.py", "collected", "collected_reader")
        for number in numbers:
            cluster.trigger("collected", conf={"n": number})
        collect_until(len(numbers))
        states = {task["state"] for dag_id in ("collected", "collected_reader") for task in cluster.tasks(dag_id)}
        logs = "".join(cluster.task_log("collected", run["dag_run_id"], "part") for run in cluster.runs("collected"))
    removed |= collect()

    assert states == {"success"} and "Cache hit" in logs and removed
    names = ("collected.part", "collected.total", "collected_reader.read")
    results = {name: list(open_catalog(name).results()) for name in names}
    values = {name: [[part.load() for part in each.read_parts()] for each in results[name]] for name in names}
    assert values["collected.part"] == [[{3: 1}, {3: 2}]] and values["collected.total"] == [[[4, 5]]]
    assert len(values["collected_reader.read"]) == 1
    assert len(list(open_store().objects.keys("artifacts/"))) == 5  # One lists the two parts.
