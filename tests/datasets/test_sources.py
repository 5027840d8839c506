"""No result replaces one that was made from other files, however Airflow batches them."""

import polars as pl
import pytest

from airflow_provider_barca import Artifact, BarcaDataset, FileDrop, barca_task, get
from tests.watchers.driving import watching
from tests.watchers.fixtures import no_pauses  # noqa: F401

pytestmark = pytest.mark.in_memory

MANY = [f"{number}/a" for number in range(10, 35)]
IN_ONE = [f"1/{number}" for number in range(25)]


class Files:
    """A drop of files named `<store>/<anything>`."""

    def __init__(self, airflow, folder, names):
        for name in names:
            (folder / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "in" / f"{name}.csv").write_text("a\n1\n")
        self.airflow, path = airflow, f"{folder}/in/{{store}}/*.csv"
        self.drop = FileDrop(path, name=airflow.dag().dag_id, poke_interval=0.02, settle=0)
        with watching(self.drop) as watched:
            self.events = {event["extra"]["file"]["key"][:-4]: event for event in watched.take(len(set(names)))}

    def run(self, dag, names, **options):
        return self.airflow.run(dag, started_by=[self.events[name] for name in names], **options)


def read(table: pl.DataFrame):
    return table


@pytest.mark.parametrize(
    ("first", "second", "lost"),
    [
        ([*MANY, "1/a"], [*MANY[1:], "1/b"], "1/a"),
        (["20/b"], MANY, "20/b"),
        (MANY, ["20/b"], "20/a"),
        (["1/a", "2/a", "3/a"], ["2/a", "3/b", "4/a"], "3/a"),
        (["1/a", "2/a", "2/b"], ["2/a"], "2/b"),
        (MANY, [*MANY[1:], "1/b"], None),
        (IN_ONE[:-1], IN_ONE, None),
    ],
)
def test_a_batch_must_have_all_the_files_of_each_partition_that_it_replaces(local, tmp_path, first, second, lost):
    files = Files(local, tmp_path, first + second)
    with local.dag(schedule=[files.drop]) as dag:
        barca_task(read)(files.drop)
    files.run(dag, first).succeeded()
    outcome = files.run(dag, second)

    assert f"made from {lost}.csv of drop:" in outcome.error if lost else outcome.succeeded()


def test_the_files_of_a_batch_are_known_in_later_dags(local, tmp_path):
    files = Files(local, tmp_path, ["1/a", "2/a"])
    with local.dag(schedule=[files.drop]) as first:
        barca_task(read)(files.drop)
    with local.dag() as later:
        barca_task(read)(BarcaDataset(f"{first.dag_id}.read"))
    for batch in (["1/a", "2/a"], ["2/a"]):
        local.run(later, started_by=files.run(first, batch).events).succeeded()

    sources = get(f"{later.dag_id}.read", Artifact, {"store": 2}).read_lineage().sources
    assert [source.file for source in sources if source.asset == files.drop.name] == ["2/a.csv"]


def test_it_is_the_result_that_stands_that_must_have_them_all(local, tmp_path):
    files = Files(local, tmp_path, ["1/a", "1/b", "1/c", "1/d"])
    first, second, third, last = sorted(files.events, key=lambda name: files.events[name]["extra"]["came_at"])
    with local.dag(schedule=[files.drop]) as dag:
        barca_task(read)(files.drop)
    files.run(dag, [first, last]).succeeded()

    files.run(dag, [first]).succeeded()
    assert f"made from {second}.csv" in files.run(dag, [first, second, third]).error


def test_a_dimension_of_the_steps_own_does_not_hide_the_files(local, tmp_path):
    files = Files(local, tmp_path, ["1/a", "2/a", "3/a"])
    with local.dag(schedule=[files.drop]) as dag:
        barca_task(task_id="pick", partition_on="product")(lambda product, table: len(table))("tea", files.drop)
    files.run(dag, ["1/a", "2/a"]).succeeded()

    assert "made from 1/a.csv" in files.run(dag, ["2/a", "3/a"]).error


def test_map_indexes_with_a_file_each_are_judged_together(local, tmp_path):
    files = Files(local, tmp_path, ["1/a", "2/a", "2/b"])
    with local.dag(schedule=[files.drop]) as dag:
        pick = barca_task(task_id="pick", partition_on="store")(lambda store, table: store).partial(table=files.drop)
        unite = barca_task(task_id="unite", partition_on="product")(lambda product, part: part)
        unite.partial(product="tea").expand(part=pick.expand(store=["1", "2"]))
    for _ in range(2):
        files.run(dag, ["1/a", "2/a"]).succeeded()

    assert "made from 2/a.csv" in str(files.run(dag, ["1/a", "2/b"]).errors["pick[1]"])
