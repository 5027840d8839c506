"""`retract`, and `status --stale`, which says what to retract."""

import io
import shlex
import sys

import pytest
from airflow.models.asset import AssetEvent
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_provider_barca import barca_task, get
from airflow_provider_barca.datasets.events import event_artifact
from airflow_provider_barca.storage.local import LocalObjectStore
from airflow_provider_barca.store.rank import now
from tests.cli.running import Terminal, in_a_pipe, in_a_terminal, refusal, use_database
from tests.gc.past import set_state
from tests.local_airflow import day
from tests.stores import open_catalog, open_store, record
from tests.watchers.consuming import Consuming


class Dataset:
    """One that a Dag is scheduled on. Each result is the number of its run."""

    def __init__(self, local):
        self.consumer = Consuming(local)
        self.name = self.consumer.asset.name
        self.catalog = open_catalog(self.name)

    def put(self, run, **partition):
        return record(self.catalog, run, run_after=day(run), run_id=f"run{run}", partition=partition)

    def command(self, run, *options):
        return "retract", self.name, "--run-id", f"run{run}", *options

    def retract(self, run, *options):
        retracted = in_a_pipe(*self.command(run, *options))["retracted"]
        return [(each["partition"], each["standing_run_id"]) for each in retracted]

    def events(self):
        with create_session() as session:
            query = select(AssetEvent.extra, AssetEvent.partition_key).where(AssetEvent.asset.has(name=self.name))
            return session.execute(query.order_by(AssetEvent.id)).all()


@pytest.fixture
def dataset(local):
    return Dataset(local)


def test_the_result_before_it_stands_and_is_announced_as_newly_published(dataset):
    good = dataset.put(1)
    bad = dataset.put(2)
    began = now()
    assert dataset.retract(2, "--yes") == [({}, "run1")]
    assert get(dataset.name) == 1
    ((extra, partition_key),) = dataset.events()
    announced = event_artifact(extra, open_store())
    assert (announced.key, partition_key) == (good.key, None)
    assert announced.published_at >= began > bad.came_at
    assert len(dataset.consumer.queued()) == 1


def test_each_partition_falls_back_to_its_own_earlier_result(dataset):
    for run, store in [(1, "north"), (1, "south"), (2, "south"), (3, "east"), (3, "north"), (3, "south")]:
        dataset.put(run, store=store)
    assert dataset.retract(3, "--partition", "store=south", "--yes") == [({"store": "south"}, "run2")]
    assert get(dataset.name, partition={"store": "north"}) == 3
    assert dataset.retract(3, "--yes") == [({"store": "east"}, None), ({"store": "north"}, "run1")]
    assert [get(dataset.name, partition={"store": store}) for store in ("north", "south")] == [1, 2]
    announced = [(extra["partition_id"], extra["run_id"], key) for extra, key in dataset.events()]
    assert announced == [("store=south", "run2", None), ("store=north", "run1", None)]


@pytest.mark.parametrize("key", ["2024-01-31", "007"])
def test_the_event_has_airflows_partition_key(dataset, key):
    dataset.put(1, partition_key=key)
    dataset.put(2, partition_key=key)
    dataset.retract(2, "--yes")
    assert [partition_key for _, partition_key in dataset.events()] == [key]


def test_many_partitions_take_one_scan_of_the_history(dataset, monkeypatch):
    for run in (1, 2):
        for number in range(5):
            dataset.put(run, number=number)
    listed = []
    keys = LocalObjectStore.keys
    monkeypatch.setattr(LocalObjectStore, "keys", lambda self, at, *rest: listed.append(at) or keys(self, at, *rest))
    assert [run for _, run in dataset.retract(2, "--yes")] == ["run1"] * 5
    assert listed.count(f"{dataset.catalog.folder}history/") <= 2  # The other proves that the Dataset exists.


def test_with_nothing_before_it_there_is_no_result_and_no_event(dataset):
    dataset.put(1)
    assert dataset.retract(1, "--yes") == [({}, None)]
    assert (dataset.catalog.newest(), dataset.events()) == (None, [])


def test_a_result_that_did_not_stand_goes_without_an_event(dataset):
    dataset.put(1)
    dataset.put(2)
    assert dataset.retract(1, "--yes") == [({}, "run2")]
    assert ([each.producer.run_id for each in dataset.catalog.results()], dataset.events()) == (["run2"], [])


def test_nothing_changes_in_a_dry_run_or_without_consent_or_a_database(dataset, monkeypatch, capsys, tmp_path):
    dataset.put(1)
    dataset.put(2)
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    assert dataset.retract(2, "--dry-run") == [({}, "run1")]
    assert "run run2 stops counting, and that of run run1 stands" in capsys.readouterr().err
    assert "there is no terminal. Add --yes" in refusal(*dataset.command(2))
    monkeypatch.setattr(sys, "stdin", Terminal("\n"))
    assert "Nothing was retracted" in refusal(*dataset.command(2))
    assert dataset.events() == []
    use_database(monkeypatch, tmp_path / "empty.db")
    assert "database cannot be read" in refusal(*dataset.command(2, "--yes"))
    assert get(dataset.name) == 2


def test_a_result_that_comes_while_it_asks_can_be_the_one_that_stands(dataset, monkeypatch):
    class SlowAnswer(Terminal):
        def readline(self):
            dataset.put(2)
            return "y\n"

    dataset.put(1)
    dataset.put(3)
    monkeypatch.setattr(sys, "stdin", SlowAnswer())
    assert dataset.retract(3) == [({}, "run2")]
    assert get(dataset.name) == 2


def test_a_mapped_result_with_an_index_marked_failed_is_stale_until_it_is_retracted(local):
    values = iter(range(4))
    with local.dag() as dag:
        barca_task(task_id="step")(lambda item: next(values)).expand(item=["a", "b"])
    name = f"{dag.dag_id}.step"
    local.run(dag).succeeded()
    bad = local.run(dag).succeeded()
    assert in_a_pipe("status", "--stale") == []

    set_state(TaskInstance, "failed", dag_id=dag.dag_id, run_id=bad.run_id, task_id="step", region_index=1)
    (stale,) = in_a_pipe("status", "--stale")
    assert (stale["dataset"], stale["run_id"]) == (name, bad.run_id)
    assert sorted(get(name)) == [2, 3]
    in_a_pipe(*shlex.split(stale["command"])[2:], "--yes")
    assert sorted(get(name)) == [0, 1]
    assert "No result is stale" in in_a_terminal("status", "--stale")


def test_the_command_for_a_stale_partition_retracts_only_that_one(local, dataset):
    with local.dag() as dag:
        barca_task(task_id="step")(lambda: 1)()
    attempt = local.run(dag).succeeded().row("step")["_barca_artifact"]["producer"]["attempt"]
    dataset.put(1, store="north west")
    dataset.put(2, store="south")
    record(dataset.catalog, 2, run_after=day(2), run_id="run2", partition={"store": "north west"}, attempt=attempt)
    set_state(TaskInstance, "failed", dag_id=dag.dag_id)

    (stale,) = in_a_pipe("status", dataset.name, "--stale")
    assert stale["command"] in in_a_terminal("status", dataset.name, "--stale")
    in_a_pipe(*shlex.split(stale["command"])[2:], "--yes")
    assert [get(dataset.name, partition={"store": store}) for store in ("north west", "south")] == [1, 2]
