"""What `gc` makes of the store's own records."""

import io
import os
import random
import sys
import uuid
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from airflow_provider_barca import Artifact, BarcaError, get
from airflow_provider_barca.catalog.entries import task_run_hash
from airflow_provider_barca.compat.xcom_rows import row_of
from airflow_provider_barca.gc import plan
from airflow_provider_barca.storage.local import LocalObjectStore
from airflow_provider_barca.store.artifact import parts_of
from airflow_provider_barca.store.lineage import InputRecord, Lineage
from airflow_provider_barca.store.partitions import Selector
from tests.cli.running import Terminal, in_a_pipe, in_a_terminal, refusal, use_database
from tests.gc.past import collect, local_only
from tests.stores import label, open_catalog


def paths(*artifacts):
    return {artifact.path for artifact in artifacts}


def sizes(objects):
    return {objects.locate(info.key): info.size for info in objects.scan("")}


def test_a_dry_run_lists_exactly_what_then_goes(past):
    old = [past.result(1, {1: "pickled"}, partition={"ds": "a"}), past.result(2, partition={"ds": "b"})]
    kept = [past.result(3, {3: "pickled"}, partition={"ds": "a"}), past.result(4, partition={"ds": "b"})]
    kept += [past.result(1, partition={"ds": "c"}), past.result(1, dataset="other")]
    before = sizes(past.store.objects)
    assert collect(older_than="1h") == set()
    listed = in_a_pipe("gc", "--older-than", "0s", "--dry-run")
    assert old[0].path in in_a_terminal("gc", "--older-than", "0s", "--dry-run")
    assert sizes(past.store.objects) == before

    assert collect() == paths(*old)
    gone = dict(before.items() - sizes(past.store.objects).items())
    assert gone == {each["path"]: each["size_bytes"] for each in listed["artifacts"] + listed["records"]}
    assert listed["size_bytes"] == sum(gone.values())
    assert [artifact.load() for artifact in kept] == [{3: "pickled"}, [4], [1], [1]]
    assert [each["run_id"] for each in in_a_pipe("history", "sales.clean")] == ["run4", "run3", "run1"]
    assert collect() == set()

    for artifact in old:
        with pytest.raises(BarcaError, match=r"removed by `airflow barca gc`.*sales.clean in run run\d.*Clear"):
            artifact.load()
    with pytest.raises(BarcaError, match="removed by `airflow barca gc`"):
        get("sales.clean", run_id="run2")


def test_a_merged_result_of_format_1_stays_while_it_stands_for_any_partition(past):
    def merged(number, days):
        return past.format1(number, covers=[{"ds": ds} for ds in days])

    old = [past.result(1, partition={"ds": "a"}), merged(2, "ef")]
    merged(3, "ab"), merged(4, "cd"), merged(5, "de"), past.result(6, partition={"ds": "f"})

    assert collect() == paths(*old)
    assert get("sales.clean", partition={"ds": ["a", "b"]}) == [3]


@pytest.mark.parametrize("folder", [plan.HITS_FOLDER, plan.TESTED_ROWS_FOLDER])
def test_a_note_of_a_later_release_stops_it(past, folder):
    old, _ = past.result(1), past.result(2)
    past.store.objects.put(note := f"{folder}dag/task/0.json", b'{"version": 3}')

    assert "format version 3" in refusal("gc", "--older-than", "0s", "--yes")
    assert past.exists(old) and past.store.objects.stat(note)


def test_a_file_stays_while_any_result_that_stays_has_it(past):
    computed, other = past.result(1), past.result(2)
    past.hit(3, computed)
    member, dropped = past.save(1, dataset="many"), past.save(1, dataset="many")
    inner = past.store.save_row(row_of({"member": member}, None), label(None))
    rows = []
    for number, listed in ((1, dropped), (2, inner)):
        its_label = label("many", run_id=f"run{number}", attempt=past.attempt)
        rows.append(past.store.save_row(row_of({"value": listed}, None), its_label))
        open_catalog("many").commit(rows[-1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "UNKNOWN_WRITER_SECONDS", 0)
        assert collect("--yes", "--sole-deployment") == paths(other, dropped, rows[0])
    assert (get("sales.clean"), get("many")) == ([1], {"value": {"member": [1]}})


def test_the_parts_of_a_mapped_result_stay_and_go_with_it(past, monkeypatch):
    def parts(number, *indexes):
        return [past.save(number, [number, index], map_index=index, map_count=3) for index in indexes]

    monkeypatch.setattr(plan, "UNKNOWN_WRITER_SECONDS", 0)
    older = past.whole(1, old := parts(1, 0, 1, 2))
    before_the_clear = past.whole(2, first := parts(2, 0, 1, 2))
    past.whole(2, [first[0], *parts(2, 1), first[2]])
    never_whole = parts(3, 0, 2)

    assert collect("--yes", "--sole-deployment") == paths(older, *old, before_the_clear, first[1], *never_whole)
    assert get("sales.clean") == get("sales.clean", run_id="run2") == [[2, 0], [2, 1], [2, 2]]
    with pytest.raises(BarcaError, match="removed by `airflow barca gc`"):
        older.read_parts()


def test_only_a_whole_mapped_result_of_format_1_supersedes(past):
    def parts(number, *indexes):
        return [past.format1(number, map_index=index, map_count=3, parts=3) for index in indexes]

    older, whole, partial = parts(1, 0, 1, 2), parts(2, 0, 1, 2), parts(3, 0, 2)
    retried = parts(2, 1)
    assert collect() == paths(*older, whole[1])
    assert open_catalog("sales.clean").newest().read_parts() == [whole[0], *retried, whole[2]]
    completed = parts(3, 1)
    assert open_catalog("sales.clean").newest().read_parts() == [partial[0], *completed, partial[1]]


def large(past, number, **labelled):
    """An artifact whose schema and inputs are both too long for its reference."""
    table = pl.DataFrame({f"column {each} of run {number}": [number] for each in range(300)})
    inputs = [InputRecord("source", {"n": each}, f"digest {number}") for each in range(100)]
    return past.store.save(table, replace(past.label(number, **labelled), lineage=Lineage(inputs)))


def side_files(past):
    return {key for key in past.store.objects.keys("artifacts/") if key.endswith(".meta")}


def described(artifact):
    return len(artifact.schema), len(artifact.inputs)


def test_side_files_stay_and_go_with_their_result(past, monkeypatch):
    monkeypatch.setattr(plan, "UNKNOWN_WRITER_SECONDS", 0)
    old, new = past.commit(large(past, 1)), past.commit(large(past, 2))
    assert side_files(past) == {old.schema_key, old.lineage, new.schema_key, new.lineage}
    collect("--yes", "--sole-deployment")

    assert side_files(past) == {new.schema_key, new.lineage}
    assert described(get("sales.clean", Artifact)) == (300, 100)
    removed = Artifact.parse(old.reference(), past.store)
    for read in (removed.load, removed.read_lineage):
        with pytest.raises(BarcaError, match="removed by `airflow barca gc`"):
            read()


def test_side_files_stay_while_another_partition_or_a_cache_hit_has_them(past, monkeypatch):
    monkeypatch.setattr(plan, "UNKNOWN_WRITER_SECONDS", 0)
    replaced, sibling = (past.commit(large(past, 1, partition={"ds": ds})) for ds in "ab")
    past.result(2, partition={"ds": "a"})
    computed = past.commit(large(past, 3, dataset="cached"))
    past.hit(4, computed)

    assert collect("--yes", "--sole-deployment") == paths(replaced)
    assert side_files(past) == {sibling.schema_key, sibling.lineage, computed.schema_key, computed.lineage}
    assert described(get("sales.clean", Artifact, {"ds": "b"})) == (300, 100)
    assert len(get("cached", Artifact).schema) == 300


def test_the_side_files_of_parts_stay_and_go_with_their_whole(past, monkeypatch):
    monkeypatch.setattr(plan, "UNKNOWN_WRITER_SECONDS", 0)
    _, new = (past.whole(n, [large(past, n, map_index=index, map_count=2) for index in (0, 1)]) for n in (1, 2))
    collect("--yes", "--sole-deployment")

    parts = get("sales.clean", list[Artifact])
    assert side_files(past) == {new.schema_key, parts[0].schema_key, parts[0].lineage}
    assert [described(part) for part in parts] == [(300, 100)] * 2


@local_only
def test_what_is_left_of_a_mapped_run_does_not_pass_for_all_of_it(past):
    for index, ds in enumerate("ab"):
        past.result(1, partition={"ds": ds}, map_index=index, map_count=2)
    past.result(2, partition={"ds": "a"})
    collect()
    assert get("sales.clean", run_id="run1", partition={"ds": "b"}) == [1]
    with pytest.raises(BarcaError, match="removed some partitions"):
        get("sales.clean", run_id="run1")


@local_only
def test_proposals_stay_unless_they_can_never_count(past, monkeypatch):
    past.result(1)
    succeeded, forgotten = past.save(2), past.save(3, attempt=str(uuid.uuid4()))
    for artifact in (succeeded, forgotten):
        open_catalog("sales.clean").stage(artifact)
    assert collect("--yes", "--sole-deployment") == set()
    monkeypatch.setattr(plan, "UNKNOWN_WRITER_SECONDS", 0)
    assert collect("--yes", "--sole-deployment") == paths(forgotten)
    assert get("sales.clean") == [2]


@local_only
def test_scratch_files_and_empty_folders_go_and_strangers_stay(past):
    old, _ = past.result(1), past.result(2)
    root = Path(past.store.objects.locate(""))
    strangers = [root / "artifacts" / "notes.txt", root / "catalog" / "v1" / ".DS_Store", root / "mine.csv"]
    for path in [*strangers, root / ".scratch" / "killed"]:
        path.write_text("x")
    past.age()
    (root / ".scratch" / "being written").write_text("x")
    collect()
    assert os.listdir(root / ".scratch") == ["being written"]
    assert all(path.exists() for path in strangers) and not Path(old.path).parent.exists()


@pytest.mark.parametrize("store_url", ["s3"], indirect=True)
def test_unfinished_uploads_go(past, s3_server, s3_bucket, monkeypatch):
    client, prefix = s3_server.client(), past.result(1).path.split("/")[3]
    for key in (f"{prefix}/artifacts/a/b/killed", f"{prefix}-other/artifacts/a/b/theirs"):
        upload = client.create_multipart_upload(Bucket=s3_bucket, Key=key)["UploadId"]
        client.upload_part(Bucket=s3_bucket, Key=key, UploadId=upload, PartNumber=1, Body=b"12345")
    assert in_a_pipe("gc", "--older-than", "0s", "--yes")["leftovers"] == []
    monkeypatch.setattr(plan, "UNKNOWN_WRITER_SECONDS", 0)
    assert [each["size_bytes"] for each in in_a_pipe("gc", "--older-than", "0s", "--yes")["leftovers"]] == [5]
    left = client.list_multipart_uploads(Bucket=s3_bucket, Prefix=prefix)["Uploads"]
    assert [upload["Key"] for upload in left] == [f"{prefix}-other/artifacts/a/b/theirs"]


@local_only
def test_it_asks_first_and_removes_no_more_than_it_said(past, monkeypatch, capsys):
    class Answer(Terminal):
        def readline(self):
            past.hit(5, first)
            past.result(6, dataset="other")
            return super().readline()

    first, second, _ = past.result(1), past.result(2), past.result(3)
    other = past.result(1, dataset="other")
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    assert "--yes" in refusal("gc", "--older-than", "0s")
    monkeypatch.setattr(sys, "stdin", Terminal("\n"))
    assert "Nothing was removed" in refusal("gc", "--older-than", "0s")
    assert "Remove 2 artifacts" in capsys.readouterr().err and past.exists(second)
    monkeypatch.setattr(sys, "stdin", Answer("y\n"))
    assert collect("--json") == paths(second)
    assert past.exists(first) and past.exists(other)


@local_only
def test_it_refuses_when_it_cannot_tell(past, monkeypatch, tmp_path):
    def refused(*options):
        message = refusal("gc", "--older-than", "0s", "--yes", *options)
        assert past.exists(old)
        return message

    old = past.result(1, attempt=str(uuid.uuid4()))
    past.result(2, attempt=str(uuid.uuid4()))
    assert "another deployment's" in refused("--sole-deployment")
    past.result(3)
    assert "sales.clean in run run2" in refused()
    for age in ("30", "1m", "-1d"):
        assert "such as 30d" in refusal("gc", f"--older-than={age}", "--yes")
    for key, content, words in (
        ("catalog/v2/a/b", b"", "Upgrade"),
        (next(past.store.objects.keys(open_catalog("sales.clean").folder + "history/")), b"{", "damaged"),
    ):
        original = past.store.objects.get(key) if content else None
        past.store.objects.put(key, content)
        assert words in refused("--sole-deployment")
        past.store.objects.put(key, original) if original else os.rename(tmp_path / "store/catalog/v2", tmp_path / "v2")
    with monkeypatch.context() as patch:
        use_database(patch, tmp_path / "empty.db")
        assert "database cannot be read" in refused("--sole-deployment")
    assert old.path in collect("--yes", "--sole-deployment")


class Killed(BaseException):
    pass


@local_only
@pytest.mark.parametrize("seed", range(3))
def test_a_kill_at_any_step_leaves_a_sound_store(past, monkeypatch, seed):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(plan, "UNKNOWN_WRITER_SECONDS", 0)
    draw, catalog, made = random.Random(seed), open_catalog("sales.clean"), []
    for number in [*range(1, 8), *draw.sample(range(1, 8), 2)]:
        partition = {"ds": "ab"[number % 2], "store": "north"}
        plain = [each for each in made if each.partition == partition]
        if number % 4 == seed:
            options = {"partition": partition, "map_count": 3}
            parts = [past.save(number, map_index=index, **options) for index in (0, 2)]  # The other was skipped.
            past.whole(number, parts, partition=partition)
        elif number % 4 == seed + 1:
            options = {"partition": partition, "map_count": 3, "parts": 3}
            part, _ = (past.format1(number, map_index=index, **options) for index in (0, 2))
            past.store.objects.put(f"{catalog.folder}sealed/{task_run_hash(part.producer)}-3-0", b"")
        elif earlier := plain[: draw.randrange(2)]:
            made.append(past.hit(number, earlier[0]))
        else:
            made.append(past.result(number, {number: "pickled"}, partition=partition))
    newest, results = catalog.select(Selector()), list(catalog.results())
    delete = LocalObjectStore.delete

    def delete_one_and_die(objects, keys):
        for key in keys:
            delete(objects, [key])
            raise Killed

    monkeypatch.setattr(LocalObjectStore, "delete", delete_one_and_die)
    kills = 0
    while kills < 200:
        try:
            collect("--yes", "--sole-deployment")
            break
        except Killed:
            kills += 1
            assert catalog.select(Selector()) == newest and all(part.load() for part in parts_of(newest))
            by_run = [result for number in range(1, 8) for result in catalog.of_run(f"run{number}")]
            for result in [*catalog.results(), *by_run]:
                assert result in results and all(part.load() for part in result.read_parts())
    assert 10 < kills < 200
    assert set(past.store.objects.keys("artifacts/")) == {each.key for each in [*newest, *parts_of(newest)]}
