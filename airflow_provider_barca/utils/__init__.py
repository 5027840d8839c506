"""Small helpers that know nothing of Airflow or of the store."""
