"""The manual's result type, built as a package and installed; and packages that are missing or broken."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from airflow_provider_barca import Artifact, BarcaError, barca_task, formats, get, sink
from airflow_provider_barca.formats.result_types import installed
from airflow_provider_barca.formats.source import LocalSource
from airflow_provider_barca.store.preview import as_html
from airflow_provider_barca.ui.pages import dataset_page
from tests.cli.running import printed
from tests.docs.blocks import blocks_in
from tests.docs.test_python import runs
from tests.local_airflow import day
from tests.stores import open_catalog, record

RED = Image.new("RGB", (4, 2), "red")
(ENTRY_POINT,) = (
    block.text for block in blocks_in("text") if block.page == "extending" and "result_types" in block.text
)
manuals_type = runs("extending", "class Picture")


def install(folder, module, entry_points=ENTRY_POINT):
    """Builds the package `barca_pillow`, with uv's own backend so that nothing is downloaded."""
    (source := folder / "project/src/barca_pillow").mkdir(parents=True)
    (source / "__init__.py").write_text(module)
    (folder / "project/pyproject.toml").write_text(
        '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
        f'[project]\nname = "barca-pillow"\nversion = "1"\n{entry_points}'
    )
    pip = [
        Path(sys.executable).with_name("uv"),
        "pip",
        "install",
        "--python",
        sys.executable,
        "--offline",
        "--no-cache",
    ]
    subprocess.run([*pip, "--target", folder / "site", folder / "project"], check=True)
    return folder / "site"


@contextmanager
def on_the_path(site):
    def forget():
        installed.entry_points.cache_clear()
        installed.load.cache_clear()
        sys.modules.pop("barca_pillow", None)

    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        forget()
        try:
            yield
        finally:
            forget()


@manuals_type
def test_a_dag_stores_reads_and_exports_the_type(example, anywhere, home):
    seen = []
    with anywhere.dag() as dag:

        @barca_task
        @sink("~/red.png")
        @sink("~/red.jpg")
        def paint():
            return RED

        @barca_task
        def look(image: Image.Image, stored: Artifact):
            seen.extend([image, stored.format, stored.path[-4:]])
            return image.convert("CMYK")

        look(painted := paint(), painted)
    with on_the_path(install(home, example.text)):
        run = anywhere.run(dag).succeeded()
    assert seen == [RED, "pillow", ".png"]
    assert run.row("look")["_barca_artifact"]["format"] == "pickle"
    for name, format in [("red.png", "PNG"), ("red.jpg", "JPEG")]:
        with Image.open(home / name) as exported:
            assert (exported.format, exported.size) == (format, RED.size)


@manuals_type
def test_only_the_value_needs_the_package(example, local, home):
    with local.dag() as dag:
        barca_task(task_id="paint", dataset="red")(lambda: RED)()
    with on_the_path(install(home, example.text)):
        local.run(dag).succeeded()
        old = record(open_catalog("red"), RED, run_after=day(1), attempt=get("red", Artifact).producer.attempt)
    with pytest.raises(BarcaError, match="result type 'pillow' is not installed"):
        get("red")
    standing, page = get("red", Artifact), dataset_page("red", lambda dag_id: True)
    assert (page.items[0].artifact, page.notice, len(page.versions)) == (standing, None, 2)
    assert (
        "pillow" in as_html(standing) and "pillow" in printed("history", "red") and "pillow" in printed("status", "red")
    )
    printed("gc", "--older-than", "0d", "--yes")
    assert (Path(old.path).exists(), Path(standing.path).exists()) == (False, True)


@manuals_type
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Picture", "import absent\nclass Picture", "No module named 'absent'"),
        ("(ResultType)", "", "not a subclass of ResultType"),
        ("def read", "def load", "abstract method '?read"),
        ('"pillow"', '"png"', "must be the entry point's name"),
        ('".png"', '"png"', "extension must be a dot"),
    ],
)
def test_a_broken_package_costs_a_message(example, home, caplog, old, new, message):
    with on_the_path(install(home, example.text.replace(old, new))):
        assert (formats.write([1], home / "a").format, caplog.text) == ("json", "")
        assert formats.write(RED, home / "b").format == "pickle"
        assert "barca_pillow:Picture in the package barca-pillow" in caplog.text
        with pytest.raises(BarcaError, match=f"'pillow'.*barca-pillow.*{message}"):
            formats.read(LocalSource(home / "b"), formats.Content("pillow", "object"))


@manuals_type
def test_a_type_that_raises_in_claims_is_passed_over(example, home, caplog):
    with on_the_path(install(home, example.text.replace("return is_instance(", "return value.mode and is_instance("))):
        assert [formats.write(value, home / "a").format for value in [(1, 2), RED]] == ["pickle", "pillow"]
    assert "asked about a tuple, it raised AttributeError" in caplog.text


@manuals_type
def test_a_type_cannot_take_a_built_in_format(example, home, caplog):
    with on_the_path(
        install(home, example.text.replace('"pillow"', '"npy"'), ENTRY_POINT.replace("\npillow", "\nnpy"))
    ):
        assert formats.write(RED, home / "a").format == "pickle"
    assert "built-in format's name" in caplog.text


@manuals_type
@pytest.mark.parametrize("omitted", ["return self.content()", "value.save(path)"])
def test_a_write_that_leaves_out_a_part_is_named(example, home, omitted):
    with (
        on_the_path(install(home, example.text.replace(omitted, "pass"))),
        pytest.raises(BarcaError, match="must write"),
    ):
        formats.write(RED, home / "a")
    assert list(home.glob("a*")) == []


class Orders(pd.DataFrame):
    pass


ORDERS = f"""
from airflow_provider_barca.formats import ResultType, is_instance

class Picture(ResultType):
    format, extension = "pillow", ".csv"

    def claims(self, value):
        return is_instance(value, "{__name__}.Orders")

    def write(self, value, path):
        value.to_csv(path, index=False)
        return self.content(lines=len(value))

    def read(self, source, content):
        return bytes(source.read()), content.details
"""


def test_a_type_gets_the_subclass_that_a_table_format_refuses(anywhere, home):
    with anywhere.dag() as dag:
        barca_task(task_id="make", dataset="orders")(sink("~/orders.csv")(lambda: Orders({"a": [1]})))()
    with on_the_path(install(home, ORDERS)):
        anywhere.run(dag).succeeded()
        assert get("orders") == ((home / "orders.csv").read_bytes(), {"lines": 1}) == (b"a\n1\n", {"lines": 1})
