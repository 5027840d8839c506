import json
from decimal import Decimal

import pytest

from airflow_provider_barca.errors import BarcaError


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '[{"a": 1}, {"a": 2, "b": "2024-01-01"}]'),
        ("a.json", '{"rows": [{"a": 1}, {"a": 2, "b": "2024-01-01"}]}'.encode("utf-16")),
        ("a.json", '{"a": 1}\n{"a": 2, "b": "2024-01-01"}'),
        ("a.NDJSON", '\ufeff{"a": 1}\r\n\r\n{"a": 2, "b": "2024-01-01"}\r\n'),
    ],
)
def test_rows_are_united_by_key(read, name, content):
    assert read(content, name) == {"a": [1, 2], "b": [None, "2024-01-01"]}


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("null", "9007199254740993", [None, 2**53 + 1]),
        ("1", "0.1", [1.0, 0.1]),
        ("9007199254740993", "0.1", [Decimal(2**53 + 1), Decimal("0.1")]),
        ("1", "18446744073709551617", [1, 2**64 + 1]),
        ("0.5", "0.12345678901234567890123", [Decimal("0.5"), Decimal("0.12345678901234567890123")]),
        ("1", "9" * 50, ["1", "9" * 50]),
        ("1", "1e999", ["1", "1E+999"]),
        ("true", "1", ["true", "1"]),
        ("1", "Infinity", ["1", "Infinity"]),
        ("NaN", "1.5", [None, 1.5]),
        ('{"a": [1]}', '{"b": 2}', [{"a": [1], "b": None}, {"a": None, "b": 2}]),
        ("[1, null]", '"x"', ["[1,null]", "x"]),
    ],
)
def test_values_stay_exact_however_far_apart(read, small_blocks, first, last, expected):
    values = read(f'{{"x": {first}}}\n' * 100 + f'{{"x": {last}}}\n', "a.jsonl")["x"]
    assert [values[0], values[-1]] == expected


def test_the_key_of_the_rows_is_asked_for(read):
    content = '{"page": 1, "data": [{"a": 1}]}'
    with pytest.raises(BarcaError, match='"records": "data"'):
        read(content, "a.json")
    assert read(content, "a.json", records="data") == {"a": [1]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"a": 1}\n{"a": \n', "line 2: this is not valid JSON"),
        ("a.jsonl", '{"a": 1}\n3\n', "line 2: this is not a JSON object"),
        ("a.json", '[{"a": 1}, 3]', "item 2"),
        ("a.json", '[{"a": 1, "a": 2}]', "'a' twice"),
        ("a.json", '[{"a": 1, "A": 2}]', "only in case"),
        ("a.json", "", "is empty"),
        ("a.json", '[{"a": ' + "[" * 40 + "]" * 40 + "}]", "limit of 32"),
        ("a.json", "[" * 100_000, "limit of 32"),
        ("a.json", json.dumps([{str(key): 1} for key in range(2001)]), "limit of 2,000"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_table_is_refused(read, name, content, message):
    with pytest.raises(BarcaError, match=f"{name}.*{message}"):
        read(content, name)
