import pytest

from benchmarks import drop_chaos


@pytest.mark.cluster
def test_each_dag_processes_each_file_once_through_kills_and_a_pause(tmp_path):
    found = drop_chaos.run(tmp_path, files=24, kills=1, patience=240)
    assert (found.lost, found.twice, found.half_written, found.failed_runs) == ([], [], [], [])
    assert found.tasks["success"] >= 2 * 24
    assert found.seen_while_paused
