import polars as pl
import pytest

from tests.cli.running import in_a_pipe, in_a_terminal, refusal

local_only = pytest.mark.parametrize("store_url", ["local"], indirect=True)


def test_newest_results_with_partitions_as_columns(sales):
    query = "select ds, sum(clean.amount) total, max(note) note from sales.clean group by ds order by ds"
    assert in_a_pipe("sql", query) == [
        {"ds": "2024-01-01", "total": 1, "note": "corrected"},
        {"ds": "2024-01-02", "total": 5, "note": None},
    ]
    assert in_a_terminal("sql", query).splitlines()[2].split() == ["2024-01-01", "1", "corrected"]


@local_only
def test_any_name_in_any_place(put):
    names = ["a.b", "A.b", "a.b.good", "a.group.b.good", "main.csv", "my-dag.order", "renamed", "é.ü"]
    for number, name in enumerate(names):
        put(name, pl.DataFrame({"n": [number], "k": [0]}))
    spelled = ["a.b", "A.b", "a . b.good", '"a.group.b.good"', "main.csv", '"my-dag".order', "renamed", "é.ü"]
    query = "select 'ééé' x, " + ", ".join(f"(select n from {name}) n{i}" for i, name in enumerate(spelled))
    assert list(in_a_pipe("sql", query)[0].values()) == ["ééé", *range(len(names))]
    assert in_a_pipe("sql", "select x.n, y.n from a.b x join A.b y using (k)") == [{"n": 0, "n_1": 1}]
    assert in_a_pipe("sql", "with renamed as (select n + 1 n from renamed) from renamed") == [{"n": 7}]
    recursive = "with recursive t(n) as (select n from a.b union all select n + 1 from t where n < 1) from t"
    assert in_a_pipe("sql", recursive) == [{"n": 0}, {"n": 1}]
    assert [row["column_name"] for row in in_a_pipe("sql", "describe a.b")] == ["n", "k"]
    assert in_a_pipe("sql", "summarize a.b")[0]["count"] == 1
    assert in_a_pipe("sql", "pivot a.b on k in (0) using max(n)") == [{"0": 0}]
    assert in_a_pipe("sql", "from a.b where n > 5") == []


@local_only
def test_only_the_named_datasets_are_opened(sales, put):
    broken = put("other.amount", pl.DataFrame({"x": [1]}))
    broken.store.objects.delete([broken.key])
    assert len(in_a_pipe("sql", "select amount, 'other.amount' from clean -- from other.amount")) == 3
    assert "is missing" in refusal("sql", "from other.amount")


def test_a_terminal_gets_a_screenful_and_no_control_characters():
    shown = in_a_terminal("sql", "select range, chr(27) || '[2J' as text from range(1000000000)")
    assert "first 100 rows" in shown and "\x1b" not in shown


@local_only
def test_mistakes_get_one_line(sales, put):
    put("sales.settings", {"a": 1})
    assert "Did you mean sales.clean?" in refusal("sql", "from sales.claen")
    assert '"amount"' in refusal("sql", "select amonut from sales.clean")
    assert "syntax error" in refusal("sql", "select 1 from from")
    assert "not a table" in refusal("sql", "from settings")
    assert "one query" in refusal("sql", "drop table x")
    assert "north" in refusal("sql", "select store::int from sales.clean")


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("uhugeint", str(2**128 - 1)),
        ("bit", "101"),
        ("varint", "123"),
        ("interval", "3 months"),
        ("timetz", "01:00:00+05"),
        ("bit[]", "[101]"),
    ],
)
def test_what_arrow_would_alter_is_given_as_text(kind, text):
    query = f"select '{text}'::{kind} as \"a b\", 1 as n"
    assert in_a_pipe("sql", query) == [{"a b": text, "n": 1}] and text in in_a_terminal("sql", query)


def test_values_that_arrow_would_alter_come_as_text():
    query = "select '24:00:00'::time t, 7::variant v, 0::decimal(18, 10) d"
    assert in_a_pipe("sql", query) == [{"t": "24:00:00", "v": "7", "d": "0.0000000000"}]


def test_show_tables_points_to_status():
    assert "airflow barca status" in refusal("sql", "show tables")
