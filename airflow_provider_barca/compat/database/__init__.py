"""Every use of Airflow's database. Tasks and triggers cannot reach it."""
