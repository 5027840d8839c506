"""`status` and `history`."""

import pytest

from airflow_provider_barca.catalog.history import schema_changes
from tests.cli.running import in_a_pipe, in_a_terminal, refusal, use_database
from tests.local_airflow import day
from tests.stores import label, open_catalog, record
from tests.watchers.consuming import Consuming, result


def test_status_of_all_and_of_one(sales, put):
    put("sales.model", {1: 2})
    hit = sales[1].relabelled(label(run_after=day(4), run_id="run4", partition=sales[1].partition), sales[1].producer)
    open_catalog("sales.clean").commit(hit)

    clean, model = in_a_pipe("status")
    assert (clean["rows"], clean["size_bytes"], clean["run_id"]) == (2, hit.size_bytes, "run4")
    assert (clean["cache_hit"], clean["recent_cache_hits"], clean["recent_results"]) == (True, 1, 4)
    assert (model["dataset"], model["format"], model["rows"]) == ("sales.model", "pickle", None)
    assert "1 of 4" in in_a_terminal("status")

    assert in_a_pipe("status", "clean", "--sample", "1")["sample"] == [{"store": "north", "amount": 2}]
    shown = in_a_terminal("status", "clean", "--sample", "5")
    assert all(fact in shown for fact in ("ds=2024-01-02", "int64", "south", hit.path))
    assert "sample" not in in_a_pipe("status", "model", "--sample", "1")
    assert "Did you mean sales.clean?" in refusal("status", "claen")


def test_an_empty_store(put):
    assert in_a_pipe("status") == []
    assert "no results yet" in in_a_terminal("status")


def test_history_marks_changes_of_schema(sales):
    versions = in_a_pipe("history", "clean")
    assert [(each["run_id"], each["rows"]) for each in versions] == [("run3", 1), ("run2", 2), ("run1", 1)]
    assert [each["schema_changes"] for each in versions] == [["added note (string)"], [], []]
    assert in_a_pipe("history", "clean", "--limit", "1") == versions[:1]
    assert in_a_pipe("history", "clean", "--partition", "ds=2024-01-01") == [versions[0], versions[2]]
    assert "added note" in in_a_terminal("history", "clean")
    assert "no result for ds=1999" in refusal("history", "clean", "--partition", "ds=1999")


@pytest.mark.parametrize(
    ("after", "changes"),
    [
        ((("a", "int64"), ("b", "bool")), ()),
        ((("b", "bool"), ("a", "int64")), ("columns reordered",)),
        ((("a", "double"),), ("removed b", "a: int64 to double")),
        (None, ("no longer a table",)),
    ],
)
def test_changes_of_schema(after, changes):
    assert schema_changes((("a", "int64"), ("b", "bool")), after) == changes


def test_status_warns_of_what_waits_and_needs_no_database(local, capsys, monkeypatch, tmp_path):
    dag = Consuming(local)
    record(open_catalog(dag.asset.name), 1)
    dag.pause()
    dag.emit(result(1))
    listed = in_a_pipe("status")
    assert f"{dag.dag_id} is paused, and will catch up on 1 event of {dag.asset.name}" in capsys.readouterr().err
    use_database(monkeypatch, tmp_path / "empty.db")
    assert in_a_pipe("status") == listed
    assert dag.dag_id not in capsys.readouterr().err
