"""Text, arrays and figures in sinks."""

import io
import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from airflow.sdk import task
from markupsafe import Markup
from matplotlib import pyplot
from matplotlib.figure import Figure

from airflow_provider_barca import BarcaError, barca_task, sink
from airflow_provider_barca.sinks import single

pytestmark = pytest.mark.in_memory

TEXT = '# "Café"\r\n\\n\n'


def drawn():
    (figure := Figure(figsize=(2, 1))).subplots().plot([1, 3, 2])
    return figure


def test_text_is_written_as_it_is(exports):
    for name in ("a.txt", "a.md", "a.HTML", "a.sql"):
        exports.write(TEXT, name)
        assert exports.objects.get(name) == TEXT.encode()
    exports.write(Markup("<b>"), "b.html")
    assert exports.objects.get("b.html") == b"<b>"


def test_what_stays_json(folder):
    folder.write("a", "a.json")
    folder.write("a", "a.txt", serializer="json")
    folder.write(["a"], "b.txt")
    assert list(map(folder.objects.get, ["a.json", "a.txt", "b.txt"])) == [b'"a"', b'"a"', b'["a"]']


def test_text_that_was_exported_in_quotes_is_not_up_to_date(folder, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(single, "_exporters", lambda *_: [])
        folder.write("a", "a.txt", day=1)
    assert folder.objects.get("a.txt") == b'"a"'
    folder.write("a", "a.txt", day=2)
    versions = folder.versions()
    folder.write("a", "a.txt", day=3)
    assert (folder.objects.get("a.txt"), folder.versions()) == (b"a", versions)


def test_an_array(exports):
    exports.write(np.arange(3), "a.npy")
    exports.write(np.arange(3), "b.npy", stored_as="pickle")
    exports.write(np.arange(3), "a.pkl")
    assert [np.load(io.BytesIO(exports.objects.get(name))).tolist() for name in ("a.npy", "b.npy")] == [[0, 1, 2]] * 2
    assert pickle.loads(exports.objects.get("a.pkl")).tolist() == [0, 1, 2]


def test_a_figure_is_the_picture_that_it_would_save(exports):
    drawn().savefig(expected := io.BytesIO(), format="png")
    for name in ("a.png", "a.svg", "a.pdf"):
        exports.write(drawn(), name)
    assert exports.objects.get("a.png") == expected.getvalue()
    assert b"<svg" in exports.objects.get("a.svg") and exports.objects.get("a.pdf").startswith(b"%PDF")


def test_an_export_leaves_no_figure_open(folder):
    figure = pyplot.figure()
    folder.write(figure, "a.png")
    assert pyplot.get_fignums() == [figure.number]
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("value", "name", "message"),
    [
        ("a\ud800", "a.txt", "surrogate"),
        (drawn().axes[0], "a.png", r"Axes, cannot be written as \.png.*\.figure"),
        (drawn(), "a.html", r"cannot be written as \.html"),
        (np.ones((2, 2)), "a.png", r"cannot be written as \.png"),
        (np.ma.array([1]), "a.npy", "subclass"),
        (np.ones(2), "a.json", "ndarray"),
    ],
)
def test_what_does_not_fit_the_extension_is_refused(folder, value, name, message):
    with pytest.raises(BarcaError, match=message):
        folder.write(value, name)
    assert folder.listed() == []


def test_each_reaches_its_sink_and_the_next_task(anywhere, tmp_path):
    seen = []
    with anywhere.dag() as dag:

        @barca_task
        @sink(tmp_path / "plot.png")
        def plot():
            return drawn()

        @barca_task(outputs=("text", "array", "rows"))
        def others():
            return {"text": TEXT, "array": np.arange(500_000), "rows": pa.table({"a": [1]}).to_reader()}

        @barca_task
        def step(figure: Figure, text: str, array: np.ndarray, rows: pl.LazyFrame):
            seen.extend([figure.axes[0].lines[0].get_ydata().tolist(), text, array[-1], rows.collect().rows()])

        @task
        def plain(array, rows):
            seen.extend([type(array), type(rows)])

        made = others()
        step(plot(), made["text"], made["array"], made["rows"]) >> plain(made["array"], made["rows"])
    run = anywhere.run(dag).succeeded()
    assert seen == [[1, 3, 2], TEXT, 499_999, [(1,)], np.ndarray, pa.Table]
    assert run.row("others", "array")["_barca_artifact"]["path"].endswith(".npy")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
