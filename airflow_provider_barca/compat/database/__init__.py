"""Every use of Airflow's database, as functions of plain data. Tasks and triggers cannot reach it."""
