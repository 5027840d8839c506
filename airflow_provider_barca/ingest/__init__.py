"""Files that people and spreadsheets deliver, read as tables. Nothing here imports Airflow."""

from airflow_provider_barca.ingest.options import check_read_options
from airflow_provider_barca.ingest.reading import is_table_file, read_delivered
from airflow_provider_barca.utils.temporary_files import discard_temporary_files

__all__ = ["check_read_options", "discard_temporary_files", "is_table_file", "read_delivered"]
