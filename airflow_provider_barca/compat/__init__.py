"""All that is private to Airflow, its database, its REST API and its connections."""
