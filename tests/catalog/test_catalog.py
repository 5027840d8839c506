import datetime as dt
import random
from dataclasses import replace
from types import SimpleNamespace

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_provider_barca import BarcaError, get
from airflow_provider_barca.catalog.catalog import Catalog, results_in
from airflow_provider_barca.catalog.entries import countdown, partition_hash, task_run_hash, value_path
from airflow_provider_barca.store.partitions import Selector, make_partition, partition_id, sort_key
from airflow_provider_barca.store.rank import Rank
from tests.stores import label, open_store, record, record_format1

START = dt.datetime(2024, 1, 1, tzinfo=dt.UTC)


class Told:
    """Outcomes that the test dictates."""

    verdict = None
    done = False

    def succeeded(self, producer):
        return self.verdict

    def all_indexes_done(self, producer):
        return self.done


@pytest.fixture
def catalog(store):
    return Catalog(store, "sales.clean", Told())


def at(hours):
    return START + dt.timedelta(hours=hours)


def loaded(artifacts):
    return [artifact.load() for artifact in artifacts]


def selected(catalog, selector):
    """Unlike `select`, it may find nothing."""
    return results_in(catalog.find(selector))


def test_the_greatest_position_stands_then_the_greatest_read_time_then_the_last_stored(catalog):
    assert catalog.newest() is None
    for value, position, read in [("first try", 5, 7), ("second try", 5, 7), ("slow", 5, 6), ("backfill", -600_000, 9)]:
        catalog.commit(catalog.store.save(value, replace(label(), rank=Rank(at(position), at(read), "tick"))))

    assert catalog.newest().load() == "second try"
    assert loaded(catalog.results()) == ["second try", "first try", "slow", "backfill"]


@pytest.mark.parametrize(("verdict", "seen", "left"), [(None, [], 1), (False, [], 0), (True, [1], 0)])
def test_a_proposal_counts_only_once_its_task_has_succeeded(catalog, verdict, seen, left):
    catalog.stage(catalog.store.save(1, label(partition={"ds": "2024-01-01"})))
    catalog.task_states.verdict = verdict

    assert loaded(selected(catalog, Selector())) == seen
    assert len(catalog.pending()) == left


def test_parts_of_format_1_count_when_all_are_there_or_the_task_is_done(catalog):
    def part(value, index, count, hours):
        record_format1(catalog, value, run_after=at(hours), map_index=index, map_count=count, parts=count)

    part("old", 0, 1, 1), part("c", 2, 3, 2), part("a", 0, 3, 2)
    assert loaded(catalog.newest().read_parts()) == ["old"]
    part("b", 1, 3, 2)
    assert loaded(catalog.newest().read_parts()) == ["a", "b", "c"]
    part("A", 0, 2, 2), part("B", 1, 2, 2)  # Cleared, and expanded to fewer.
    assert loaded(catalog.newest().read_parts()) == ["A", "B"]

    part("the other skipped", 0, 2, 3)
    catalog.task_states.done = True
    assert loaded(catalog.newest().read_parts()) == ["the other skipped"]
    catalog.task_states.done = False
    assert loaded(catalog.newest().read_parts()) == ["the other skipped"]


def test_a_cleared_task_of_format_1_never_gives_a_mix_of_old_and_new_parts(catalog):
    def of(index, clears):
        return {"run_after": at(2), "map_index": index, "map_count": 3, "parts": 3, "clears": clears}

    record(catalog, "previous run", run_after=at(1))
    for index, value in enumerate("abc"):
        record_format1(catalog, value, **of(index, 0))
    record_format1(catalog, "C", **of(0, 1))
    assert loaded(catalog.newest().read_parts()) == ["previous run"]
    task_run = task_run_hash(record_format1(catalog, "B", **of(1, 1)).producer)
    catalog.objects.put(f"{catalog.folder}skipped/{task_run}-3-{partition_hash({})}/2-1", b"")
    assert loaded(catalog.newest().read_parts()) == ["C", "B"]

    record_format1(catalog, "this index alone", **of(2, 2))
    catalog.task_states.done = True
    assert loaded(catalog.newest().read_parts()) == ["C", "B", "this index alone"]


@pytest.mark.parametrize("first", ["2024-01-01T00:00:00", "2024-01-01 00:00:00+00:00", "2024-01-01"])
def test_a_range_that_starts_at_midnight_has_that_day(catalog, first):
    for number in (1, 2, 3):
        record(catalog, number, partition={"ds": f"2024-01-0{number}"})
    assert loaded(catalog.select(Selector(between={"ds": (first, "2024-01-02T00:00:00")}))) == [1, 2]


@pytest.mark.parametrize("seed", range(3))
def test_selections_agree_with_a_plain_model(tmp_path, seed):
    chance, catalog = random.Random(seed), Catalog(open_store(str(tmp_path)), "sales.clean", Told())
    choices = {"n": [-12, -3, 0, 9, 10, 100], "code": ["007", "7", "a/b", "é", "A", "a", "", "x" * 90, "x" * 90 + "y"]}
    model = {}
    for value, hours in enumerate(chance.sample(range(2000), 120)):
        partition = {name: chance.choice(among[: 2 + value % 9]) for name, among in choices.items()}
        record(catalog, value, run_after=at(hours), partition=partition)
        model[partition_id(partition)] = max(model.get(partition_id(partition), (-1,)), (hours, value, partition))

    for _ in range(40):
        low, high = sorted(chance.choices(choices["n"], k=2))
        codes = tuple(chance.sample(choices["code"], 2))
        selector = Selector(
            among=chance.choice([{}, {"code": codes}, {"code": codes, "n": (low,)}]),
            between=chance.choice([{}, {"n": (low, high)}]),
            last=chance.choice([None, "n"]),
        )
        expected = [
            (partition["n"], value)
            for _, value, partition in model.values()
            if all(partition[name] in among for name, among in selector.among.items())
            and (not selector.between or low <= partition["n"] <= high)
        ]
        greatest = max(expected, default=(None,))[0]
        expected = [value for n, value in expected if not selector.last or n == greatest]
        assert sorted(loaded(selected(catalog, selector))) == sorted(expected), selector


@pytest.mark.parametrize("seed", range(4))
def test_with_merged_results_of_format_1_a_selection_is_exact_or_refused(tmp_path, seed):
    chance, catalog = random.Random(seed), Catalog(open_store(str(tmp_path)), "sales.clean", Told())
    newest, held, endings = {}, {}, set()
    for hours in chance.sample(range(100), 30):
        first = chance.randrange(8)
        days = held[hours] = {*range(first, first + chance.choice([1, 1, 2, 3]))}
        labelled = {"covers": [{"n": n} for n in sorted(days)]} if len(days) > 1 else {"partition": {"n": first}}
        record_format1(catalog, pl.DataFrame({"n": sorted(days), "hours": hours}), run_after=at(hours), **labelled)
        newest |= {n: max(hours, newest.get(n, hours)) for n in days}

        low, high = sorted(chance.choices(range(10), k=2))
        for selector in Selector(), Selector(between={"n": (low, high)}), Selector.of({"n": low}), Selector(last="n"):
            wanted = [max(newest)] if selector.last else [n for n in sorted(newest) if selector.matches({"n": n})]
            expected = [(n, newest[n]) for n in wanted]
            endings.add(is_exact := all((other, by) in expected for _, by in expected for other in held[by]))
            if is_exact:
                found = selected(catalog, selector)
                assert [row for each in found for row in each.load(pl.DataFrame).rows()] == expected
            else:
                with pytest.raises(BarcaError, match="airflow barca replay"):
                    catalog.select(selector)
    assert endings == {True, False}


@pytest.mark.parametrize(("values", "most_listings"), [(100, 100), (5000, 1)])
def test_the_combinations_of_many_values_are_not_looked_up_one_by_one(catalog, monkeypatch, values, most_listings):
    for number in (-1, 0, 7, values - 1, values):
        record(catalog, number, partition=dict.fromkeys("abc", number))
    record(catalog, "other", partition={"a": 7, "b": 7, "c": -1})
    listed, objects = [], catalog.objects
    counting = SimpleNamespace(keys=lambda folder, **after: listed.append(folder) or objects.keys(folder, **after))
    monkeypatch.setattr(catalog._index, "_objects", counting)

    assert loaded(catalog.select(Selector.of(dict.fromkeys("abc", tuple(range(values)))))) == [0, 7, values - 1]
    assert len(listed) <= most_listings


def test_a_partitions_index_stays_short_and_its_history_whole(catalog):
    for hours in range(12):
        record(catalog, hours, run_after=at(hours), partition={"store": "north"}, map_index=1, map_count=2)

    assert len(list(catalog.objects.keys(f"{catalog.folder}partitions/"))) <= 5
    assert loaded(catalog.select(Selector())) == [11]
    assert len(list(catalog.results())) == 12


def test_earlier_dimensions_are_not_mixed_in_but_can_be_named(catalog):
    record(catalog, "by day", run_after=at(1), partition={"ds": "2024-01-01"})
    record(catalog, "by store", run_after=at(2), partition={"store": "north"})

    assert loaded(catalog.select(Selector())) == ["by store"]
    assert loaded(catalog.select(Selector.of({"ds": "2024-01-01"}))) == ["by day"]


@pytest.mark.parametrize("name", ["a:b+c d", "é.ü", "..", "../../x", "x" * 250, ".hidden", "a\nb"])
def test_any_id_makes_a_path_inside_the_store(store, store_url, name):
    catalog = Catalog(store, name, Told())
    artifact = record(catalog, 1, run_id=name, dag_id=name, task_id=name, partition={"key": name})

    assert artifact.path.startswith(store.objects.locate("artifacts/")) and "/../" not in artifact.path
    assert get(name, run_id=name, store=store_url) == 1


def test_a_bare_task_name_will_do_where_only_one_dag_has_it(store, store_url):
    for name in ["sales.clean", "sales.report", "stock.report", "stock.unclean", "Sales.Clean"]:
        record(Catalog(store, name, Told()), name)

    assert get("clean", store=store_url) == "sales.clean"
    with pytest.raises(BarcaError, match=r"any of sales\.report, stock\.report"):
        get("report", store=store_url)
    with pytest.raises(BarcaError, match=r"Did you mean .*stock\.unclean"):
        get("stock.unclear", store=store_url)


@pytest.mark.parametrize("value", [None, 1.5, "a\0", "x" * 1001, 2**63, ["a"]])
def test_a_value_that_cannot_label_a_partition_is_refused(value):
    with pytest.raises(BarcaError, match="'key' cannot have the value"):
        make_partition({"key": value})


@settings(derandomize=True, database=None)
@given(st.lists(st.integers(-(2**63), 2**63 - 1)) | st.lists(st.dates().map(str)))
def test_values_sort_as_people_expect_and_their_paths_the_other_way(values):
    assert sorted(values, key=sort_key) == sorted(values)
    assert sorted(values, key=lambda value: value_path(value) + "/") == sorted(values, reverse=True)


@settings(derandomize=True, database=None)
@given(st.lists(st.datetimes(timezones=st.just(dt.UTC))))
def test_later_moments_sort_first(moments):
    assert sorted(moments, key=countdown) == sorted(moments, reverse=True)


def test_partitions_that_share_a_file_and_a_moment_are_each_selected(catalog):
    first = record(catalog, 1, partition={"n": 1})
    catalog.commit(replace(first, partition={"n": 2}))
    assert [result.partition for result in catalog.select(Selector())] == [{"n": 1}, {"n": 2}]
