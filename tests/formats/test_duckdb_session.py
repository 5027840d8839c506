import duckdb
import pytest

from airflow_provider_barca.formats import TableType, add_connection_note, duckdb_connection, input_views
from tests.formats.compare import read


@pytest.fixture(autouse=True)
def new_default_connection():
    before = duckdb.default_connection()
    duckdb.set_default_connection(duckdb.connect())
    yield
    duckdb.set_default_connection(before)


def test_the_connection_is_the_default_one_and_downloads_nothing():
    duckdb_connection().execute("CREATE MACRO twice(x) AS 2 * x")
    assert duckdb.sql("SELECT twice(2), current_setting('autoinstall_known_extensions')").fetchall() == [(4, False)]


@pytest.mark.parametrize("kind", ["TABLE", "VIEW", "TEMP TABLE", "TEMP VIEW"])
def test_a_view_hides_what_has_its_name_and_leaves_it_unharmed(store, kind):
    duckdb.execute(f'CREATE {kind} "Order" AS SELECT 1 AS x')
    with pytest.raises(ZeroDivisionError), input_views({"order": read(store(duckdb.sql("SELECT 2 AS x")))}):
        assert read(store(duckdb.sql('FROM "order"'))).fetchall() == [(2,)]
        raise ZeroDivisionError
    assert duckdb.sql('FROM "order"').fetchall() == [(1,)]


def test_a_view_goes_when_the_step_ends():
    with input_views({"orders": duckdb.sql("SELECT 1")}):
        assert duckdb.sql("FROM orders").fetchall() == [(1,)]
    with pytest.raises(duckdb.CatalogException):
        duckdb.sql("FROM orders")


def test_a_relation_of_another_connection_can_be_stored(store):
    own = duckdb.connect()
    own.execute("CREATE TABLE t AS SELECT 1::UHUGEINT AS x")
    assert read(store(own.table("t")), TableType.POLARS).rows() == [(1,)]


@pytest.mark.parametrize(
    "mix",
    [
        lambda own, orders: own.sql("FROM orders"),
        lambda own, orders: own.register("theirs", orders),
        lambda own, orders: own.sql("SELECT 1 AS x").join(orders, "x"),
        lambda own, orders: own.sql("SELECT 1 AS x").union(orders),
    ],
)
def test_mixing_connections_gains_one_note(mix):
    with pytest.raises(duckdb.Error) as raised:
        mix(duckdb.connect(), duckdb.sql("SELECT 1 AS x"))
    add_connection_note(raised.value)
    add_connection_note(raised.value)
    assert [note[:6] for note in raised.value.__notes__] == ["barca:"]


def test_an_input_that_another_connection_cannot_see_gains_a_note():
    with pytest.raises(duckdb.CatalogException) as raised, input_views({"orders": duckdb.sql("SELECT 1")}):
        duckdb.connect().sql("FROM orders")
    assert raised.value.__notes__[0].startswith("barca:")


def test_other_errors_gain_none():
    with pytest.raises(duckdb.Error) as raised, input_views({"orders": duckdb.sql("SELECT 1")}):
        duckdb.sql("FROM misspelt")
    add_connection_note(raised.value)
    assert not hasattr(raised.value, "__notes__")
