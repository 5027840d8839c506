"""The example Dags on Celery, Postgres and S3, while their workers, triggerer and scheduler are being killed."""
