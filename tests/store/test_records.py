import re

import pytest

from airflow_provider_barca.errors import BarcaError, MissingObjectError
from airflow_provider_barca.store.records import encode_record, load_record, load_records


@pytest.mark.parametrize("load", [load_record, lambda objects, key, kind: load_records(objects, ["a", key], kind)[1]])
def test_a_record_loads_or_says_where_it_is_damaged(store, load):
    objects = store.objects
    for key, content in {"a": encode_record({"n": 1}), "b": encode_record({"n": 2}), "damaged": b"{"}.items():
        objects.put(key, content)

    assert load(objects, "b", dict) == {"version": 2, "n": 2}
    with pytest.raises(BarcaError, match=re.escape(f"{objects.locate('damaged')} is damaged")):
        load(objects, "damaged", dict)
    with pytest.raises(MissingObjectError):
        load(objects, "absent", dict)
