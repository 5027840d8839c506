import datetime as dt
import decimal

import pyarrow as pa

from airflow_provider_barca.ui.charts import percent
from airflow_provider_barca.ui.pages import dataset_page
from airflow_provider_barca.ui.profile import profile
from tests.stores import label, open_catalog, open_store, record


def test_plots_of_awkward_columns(tmp_path):
    columns = {
        "extreme": [-1.7e308, 1.7e308, float("nan"), float("inf")],
        "huge": pa.array([2**64 - 1] * 4, pa.uint64()),
        "small": [1, 3, 3, None],
        "nothing": pa.array([None] * 4, pa.float64()),
        "untyped": [None] * 4,
        "money": [decimal.Decimal("1.10"), decimal.Decimal("2.20"), None, None],
        "day": [dt.date(2024, 1, 1), dt.date(2024, 1, 2)] * 2,
        "time": [dt.time(1), dt.time(2)] * 2,
        "span": [dt.timedelta(1), dt.timedelta(2)] * 2,
        "category": pa.array(["a", "b", "b", None]).dictionary_encode(),
        "view": pa.array(["a", "b", "b", None], pa.string_view()),
        "nested": [[1], [], None, [2]],
    }
    found = {each.name: each for each in profile(open_store(str(tmp_path)).save(pa.table(columns), label())).columns}
    assert (sum(found["extreme"].bins), found["extreme"].ends) == (2, ("-1.7e+308", "1.7e+308"))
    assert (found["huge"].bins, found["huge"].ends[0]) == ([4], str(2**64 - 1))
    assert (found["small"].bins, found["small"].null_share, found["small"].cells) == ([1, 0, 2], 0.25, [*"133", None])
    assert (found["nothing"].bins, found["untyped"].null_share, found["nested"].top) == ([], 1, [])
    assert (found["money"].ends, found["day"].bins) == (("1.10", "2.20"), [2, 2])
    assert sum(found["time"].bins) == sum(found["span"].bins) == 4
    assert found["category"].top == found["view"].top == [("b", 0.5), ("a", 0.25)]


def test_only_none_and_all_round_to_the_ends():
    assert [percent(share) for share in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "<1%", "50%", ">99%", "100%"]


def test_a_preview_is_read_once_and_a_removed_file_is_still_noticed(proxied_url, s3_proxy, monkeypatch):
    monkeypatch.setenv("AIRFLOW__BARCA__STORE", proxied_url())
    catalog = open_catalog("sales.clean")

    def page():
        return dataset_page("sales.clean", may_read=lambda _: True)

    for value in "ab":
        artifact = record(catalog, pa.table({"x": [value]}))
        assert page().profile.columns[0].cells == [value]
    s3_proxy.requests.clear()
    assert page().profile.columns[0].cells == ["b"]
    assert sum(artifact.key in request.path for request in s3_proxy.requests) == 1
    catalog.objects.delete([artifact.key])
    assert page().profile is None and "is missing" in page().notice
