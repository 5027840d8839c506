"""It is a real provider, and a light one."""

import json
import subprocess
import sys
from importlib.resources import files

import jsonschema
import pytest

import airflow_provider_barca
from airflow_provider_barca.provider_info import OPTIONS, get_provider_info
from demo.cluster import AIRFLOW


def test_the_provider_info_is_valid():
    jsonschema.validate(get_provider_info(), json.loads((files("airflow") / "provider_info.schema.json").read_text()))


def test_airflow_lists_the_provider_and_its_options():
    providers = subprocess.check_output([AIRFLOW, "providers", "list", "-o", "plain"], text=True)
    options = subprocess.check_output([AIRFLOW, "config", "list", "--section", "barca"], text=True)

    assert "airflow-provider-barca" in providers
    assert all(f"{name} =" in options for name in OPTIONS)


@pytest.mark.parametrize(
    "first", ["airflow_provider_barca.xcom", "airflow_provider_barca.datasets.lookup", "airflow.sdk"]
)
def test_no_public_name_imports_a_table_library(first):
    script = f"""
import sys, {first}
from airflow_provider_barca import *
from airflow_provider_barca.sensors import *
print(sorted({{"pandas", "polars", "pyarrow", "duckdb", "numpy", "boto3", "obstore"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1] == "[]"


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(airflow_provider_barca, "nothing")
