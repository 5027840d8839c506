from pathlib import Path

import pyarrow as pa

from airflow_provider_barca import get


def test_a_step_that_imports_duckdb_itself_downloads_no_extension(cluster):
    cluster.add_dags(Path(__file__).parents[1] / "dags/late_duckdb.py", "late_duckdb")
    cluster.trigger("late_duckdb")
    assert cluster.wait_for_runs("late_duckdb")[0]["state"] == "success"
    table = get("late_duckdb.settings", pa.Table, store=str(cluster.home / "barca"))
    assert table.to_pylist() == [{"downloads": False, "total": 7}]
