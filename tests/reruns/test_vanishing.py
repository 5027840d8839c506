"""Partitions that a rerun of a day no longer makes."""

import polars as pl
import pytest
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_barca import barca_task, get, sink
from tests.reruns.feeding import FIRST, add, double, parts, sites_in, visits

pytestmark = pytest.mark.in_memory


def test_a_site_that_vanishes_from_a_day_leaves_the_dataset_and_the_hive_export(feed, tmp_path):
    with feed.consumer() as dag:
        exported = sink(f"{tmp_path}/out/")(visits)
        barca_task(exported, partition_on=("ds", "site")).expand(site=feed.listed())
    feed.run(dag, ["a", "bb"], ["ccc", "dddd"]).succeeded()
    feed.run(dag, ["a"], []).succeeded()
    assert get(f"{dag.dag_id}.visits", pl.DataFrame).rows() == [(1, FIRST, "a")]
    assert sites_in(tmp_path / "out") == ["site=a"]


def test_a_site_that_a_correction_lacks_does_not_come_back_with_the_version_before(feed):
    with feed.consumer() as dag:
        barca_task(visits, partition_on=("ds", "site")).expand(site=feed.listed())
    original, correction = feed.event(FIRST, ["a", "bb"]), feed.event(FIRST, ["a"])
    for event in (correction, original):
        feed.local.run(dag, started_by=[event]).succeeded()
    assert get(f"{dag.dag_id}.visits", pl.DataFrame)["site"].to_list() == ["a"]


def test_a_site_whose_index_is_skipped_keeps_its_result_while_one_that_vanishes_does_not(feed):
    def counted(site, items):
        if site == "bb" and len(items) < 3:
            raise AirflowSkipException
        return visits(site)

    with feed.consumer() as dag:
        barca_task(counted, partition_on=("ds", "site")).partial(items=feed.days).expand(site=feed.listed())
    for sites in (["a", "bb", "ccc"], ["a", "bb"]):
        feed.local.run(dag, started_by=[feed.event(FIRST, sites)]).succeeded()
    assert get(f"{dag.dag_id}.counted", pl.DataFrame)["site"].to_list() == ["a", "bb"]


def test_the_total_of_an_empty_mapping_has_the_day_and_the_rank_of_its_list(feed):
    with feed.consumer() as dag:
        barca_task(add, trigger_rule="none_failed")(barca_task(double).expand(n=feed.listed()))
    original, correction, emptied = feed.event(FIRST, []), feed.event(FIRST, [7]), feed.event(FIRST, [])
    for event, total in ((correction, 14), (original, 14), (emptied, 0)):
        feed.local.run(dag, started_by=[event]).succeeded()
        assert parts(dag, "add") == {FIRST: [total]}
