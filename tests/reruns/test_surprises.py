"""Ordinary Python and ordinary Dags, which must do what their authors expect."""

import polars as pl
import pytest

from airflow_provider_barca import BarcaDataset, BarcaError, barca_sensor, barca_task, get


def test_a_dags_own_text_param_named_partition_is_left_to_it(local):
    with local.dag(params={"partition": "eu"}) as dag:
        barca_task(task_id="read")(lambda params=None: params["partition"])()
    local.run(dag, conf={"partition": "us"}).succeeded()
    assert get(f"{dag.dag_id}.read") == "us"


@pytest.mark.parametrize("final", [True, False])
def test_a_boolean_dimension_matches_through_a_template(anywhere, final):
    with anywhere.dag() as producer:
        barca_task(task_id="read", partition_on="final")(lambda final: f"final is {final}").expand(final=[True, False])
    anywhere.run(producer).succeeded()
    selection = BarcaDataset(f"{producer.dag_id}.read").partition(final="{{ final }}")
    assert anywhere.receive(None, selection, conf={"partition": {"final": final}}) == f"final is {final}"


def test_a_sensor_that_turns_a_connection_error_into_its_own_error_fails(local):
    with local.dag() as dag:

        @barca_sensor(timeout=1, poke_interval=0.1)
        def check():
            try:
                raise ConnectionRefusedError
            except ConnectionError:
                raise ValueError("The host is wrong.") from None

        check()
    error = local.run(dag).errors["check"]
    assert (type(error), str(error)) == (ValueError, "The host is wrong.")


def test_a_generator_of_frames_is_one_table_or_an_error(anywhere):
    with anywhere.dag() as dag:

        @barca_task
        def pages():
            for number in range(3):
                yield pl.DataFrame({"n": [number]})

        pages()
    outcome = anywhere.run(dag)
    if outcome.errors:
        assert isinstance(outcome.errors["pages"], BarcaError)
        assert "generator" in outcome.error
    else:
        table = get(f"{dag.dag_id}.pages", pl.DataFrame)
        assert table is not None and table["n"].to_list() == [0, 1, 2]
