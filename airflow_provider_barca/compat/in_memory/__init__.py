"""Airflow with no database: its own task runner, with a scheduler and a supervisor that keep their state in memory."""
