"""Values to bytes and back. Nothing here imports Airflow, and a table library is imported only when it is used."""

from airflow_provider_barca.formats.detect import reader_for, table_type
from airflow_provider_barca.formats.duckdb_session import add_connection_note, duckdb_connection, input_views
from airflow_provider_barca.formats.file import File
from airflow_provider_barca.formats.model import EXTENSIONS, SERIALIZERS, Content, Part, TableType
from airflow_provider_barca.formats.table_reading import from_arrow, read_foreign, read_parts, to_batches
from airflow_provider_barca.formats.values import first_format, read, write

__all__ = [
    "EXTENSIONS",
    "SERIALIZERS",
    "Content",
    "File",
    "Part",
    "TableType",
    "add_connection_note",
    "duckdb_connection",
    "first_format",
    "from_arrow",
    "input_views",
    "read",
    "read_foreign",
    "read_parts",
    "reader_for",
    "table_type",
    "to_batches",
    "write",
]
