"""What the sample store was given. Its writer and its tests share this, so nothing here may change."""

import datetime as dt
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa

from airflow_provider_barca import FileDrop, when_complete

SAMPLE = Path(__file__).with_name("sample-0.1.0.tar.gz")
BUCKET = "sample"
URL = f"s3://sample_s3@{BUCKET}"
DAY = "2024-01-31"
NOON = dt.datetime(2024, 1, 31, 12, 0, 0, 123456, dt.UTC)
QUERY = """
    select 1::hugeint << 100 as huge, 1.50::decimal(4, 2) as price, interval '1 month 2 days' as span,
        '00000000-0000-0000-0000-000000000007'::uuid as id, 'b'::enum('a', 'b') as grade, map {'k': 1} as pairs
"""


def small(*numbers):
    return pl.DataFrame({"n": numbers})


def results():
    """For each step, its value and its serializer."""
    in_pandas = pd.DataFrame(
        {
            "count": pd.array([1, None], "Int64"),
            "grade": pd.Categorical(["b", None], ["c", "b"], ordered=True),
            "at": pd.to_datetime([NOON, None]).tz_convert("Europe/Paris"),
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "price": [Decimal("1.50"), None],
        },
        index=pd.Index(["é", "007"], name="code"),
    )
    in_polars = pl.DataFrame(
        [
            pl.Series("huge", [1 << 100, None], pl.Int128),
            pl.Series("grade", ["b", None], pl.Enum(["c", "b"])),
            pl.Series("at", [NOON, None]),
            pl.Series("nested", [{"a": [1, None]}, None]),
        ]
    )
    in_arrow = pa.table(
        {
            "at": pa.array([NOON.replace(microsecond=0), None], pa.timestamp("s", "+05:30")),
            "pairs": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
            "word": pa.array(["b", None]).dictionary_encode(),
        }
    )
    return {
        "pandas": (in_pandas, None),
        "polars": (in_polars, None),
        "polars_lazy": (in_polars.drop("huge").lazy(), None),
        "pyarrow": (in_arrow, None),
        "duckdb": (duckdb.sql(QUERY), None),
        "csv": (pl.DataFrame({"code": ["007", "NA", "", None], "at": [NOON, None, NOON, NOON]}), "csv"),
        "arrow": (in_arrow, "arrow"),
        "json": ({"é": [1, 2.5, None, True, 1 << 70]}, None),
        "loose_json": ([float("inf"), "\ud800"], None),
        "pickle": ({1: (Decimal("1.50"), NOON)}, None),
        "pickled_table": (pd.DataFrame({"z": [1j]}), None),
        "bytes": (b"\0\xff", None),
    }


def pushed():
    """What each plain task returned."""
    return {
        "small": {"at": NOON, "pair": (1, 2)},
        "large": ["x" * 70_000, NOON],
        "lookalike": {"_barca_artifact": {"version": 1}},
        "table": small(1),
        "nested": {"tables": [small(2)], "at": NOON},
    }


def deliveries():
    path = f"{URL}/in/{{store}}/{{ds}}.csv"
    return FileDrop(path, name="sample_deliveries", poke_interval=0.02, existing="ignore")


def whole_days():
    return when_complete("sample_sales.clean", per="ds", expect={"store": ["north", "south"]}, name="sample_days")
