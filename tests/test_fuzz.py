"""Whatever is fed to the parsers that we wrote, they give a result or a BarcaError."""

import json
from contextlib import suppress

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from airflow_provider_barca import Artifact, BarcaError
from airflow_provider_barca.cli.console import parse_partition
from airflow_provider_barca.compat.xcom_rows import decode_row
from airflow_provider_barca.listing.patterns import Pattern
from airflow_provider_barca.store.partitions import Selector
from tests.stores import open_catalog, open_store, record

QUICK = settings(
    derandomize=True, database=None, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck)
)
TEXT = st.text() | st.sampled_from(
    ["pickle", "json", "file", "csv", "File", "xcom row", "\ud800", "0001-01-01T00:00:00+23:00"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    return open_catalog("fuzzed", open_store(str(tmp_path_factory.mktemp("store"))))


@pytest.fixture(scope="module")
def reference(catalog):
    return record(catalog, pl.DataFrame({"n": [1]}), partition={"ds": "2024-01-01"}).reference()


def altered(data, fields):
    name = data.draw(st.sampled_from(sorted(fields)))
    goes_deeper = isinstance(fields[name], dict) and fields[name] and data.draw(st.booleans())
    return {**fields, name: altered(data, fields[name]) if goes_deeper else data.draw(JSON)}


@QUICK
@given(data=st.data())
def test_references(catalog, reference, data):
    fields = altered(data, reference)
    with suppress(BarcaError):
        artifact = Artifact.parse(fields, catalog.store)
        assert artifact.path.startswith(catalog.objects.locate("artifacts/")) and repr(artifact)
        assert Artifact.parse(artifact.reference(), catalog.store).key == artifact.key


@QUICK
@given(data=st.data())
def test_catalog_records(catalog, reference, data):
    (key,) = catalog.objects.keys(f"{catalog.folder}history/")
    catalog.objects.put(key, data.draw(st.binary() | st.just(json.dumps(altered(data, reference)).encode())))
    with suppress(BarcaError):
        assert all(isinstance(found, Artifact) for found in catalog.select(Selector(last="ds")))


@QUICK
@given(
    tag=st.sampled_from(["artifact", "file", "batch", "nested", "plain"]),
    fields=st.dictionaries(st.sampled_from(["file", "items", "value", "stored"]), JSON),
)
def test_xcom_rows(catalog, tag, fields):
    row = {f"_barca_{tag}": {"version": 1, **fields}}
    with suppress(BarcaError):
        assert decode_row(row, lambda: catalog.store) != row


@QUICK
@given(terms=st.lists(TEXT | st.builds("{}={}".format, st.sampled_from(["ds", "é", "a b", ""]), TEXT), max_size=3))
def test_partition_arguments(terms):
    with suppress(BarcaError):
        selector = Selector.of(parse_partition(terms))
        assert selector.matches({name: values[0] for name, values in selector.among.items()})


@settings(QUICK, max_examples=1000)
@given(
    start=st.sampled_from(["/", "", "~/", "s3://", "s3://aws@bucket/", "ftp://"]),
    pieces=st.lists(
        st.sampled_from([*"/*?[]{}!^-\\.,~a_é\0\n\ud800", "**", "..", "{a}", "{b}", "[a-z]"]) | st.text(max_size=2),
        max_size=12,
    ),
    key=st.text("ab/._-[]é\n", max_size=8),
)
def test_path_patterns(start, pieces, key):
    with suppress(BarcaError):
        pattern = Pattern.parse(start + "".join(pieces))
        if (dimensions := pattern.match(key)) is not None:
            assert sorted(dimensions) == sorted(pattern.dimensions)
            assert list(pattern.candidates([key])) == [key] and pattern.reaches(key)


def test_a_lone_surrogate_in_a_partition(catalog, reference):
    with pytest.raises(BarcaError):
        repr(Artifact.parse(reference | {"partition": {"ds": "\ud800"}}, catalog.store))


def test_a_lone_surrogate_in_a_pattern():
    with pytest.raises(BarcaError, match="lone surrogate"):
        Pattern.parse("~\ud800/*.csv")
