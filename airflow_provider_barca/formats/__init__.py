"""Values to bytes and back. Nothing here imports Airflow, and a table library is imported only when it is used."""

from airflow_provider_barca.formats.detect import is_instance, reader_for, table_type
from airflow_provider_barca.formats.duckdb_session import add_connection_note, duckdb_connection, input_views
from airflow_provider_barca.formats.faults import InexactError
from airflow_provider_barca.formats.file import File
from airflow_provider_barca.formats.model import SERIALIZERS, TABLE_FORMATS, Content, Part, TableType
from airflow_provider_barca.formats.result_types.base import ResultType
from airflow_provider_barca.formats.result_types.registry import exporters
from airflow_provider_barca.formats.source import Source
from airflow_provider_barca.formats.table_reading import from_arrow, read_foreign, read_parts, to_batches
from airflow_provider_barca.formats.values import extension_of, read, write

__all__ = [
    "SERIALIZERS",
    "TABLE_FORMATS",
    "Content",
    "File",
    "InexactError",
    "Part",
    "ResultType",
    "Source",
    "TableType",
    "add_connection_note",
    "duckdb_connection",
    "exporters",
    "extension_of",
    "from_arrow",
    "input_views",
    "is_instance",
    "read",
    "read_foreign",
    "read_parts",
    "reader_for",
    "table_type",
    "to_batches",
    "write",
]
