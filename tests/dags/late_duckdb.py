"""Steps that import DuckDB only when they run."""

from airflow.sdk import DAG

from airflow_provider_barca import barca_task

with DAG("late_duckdb", schedule=None):

    @barca_task
    def settings():
        import duckdb

        return duckdb.sql("SELECT current_setting('autoinstall_known_extensions') AS downloads, sum(7) AS total")

    settings()
